"""The version of everything that a solve has loaded, whether or not the backend declares it."""

import hashlib
import platform
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata, util
from pathlib import Path

import cloudpickle

SOURCE_SUFFIXES = (".py", ".so", ".pyd", ".dylib", ".dll")
PLUMBING = {"qpsvm_bench", "joblib", "cloudpickle", "filelock", "psutil", "threadpoolctl", "rich", "setuptools"}
"""Loaded in every worker, and with no bearing on an answer."""

_distributions = cache(metadata.packages_distributions)


def identity(value: object) -> str:
    """A digest of an object as a worker receives it: its fields, and its code if no module holds that."""
    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()


def loaded(declared: Iterable[str] = ()) -> dict[str, str | None]:
    names = {"python", *declared}
    for module in {name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names - PLUMBING:
        if not module.startswith("__"):
            names.update([module] if _sources(module) else _distributions().get(module, ()))
    return {name: version(name) for name in sorted(names - PLUMBING)}


@cache
def version(name: str) -> str | None:
    """A distribution's version. Code that is edited in place changes under one version, so it adds its own digest."""
    if name == "python":
        return platform.python_version()
    try:
        number = metadata.version(name)
    except metadata.PackageNotFoundError:
        number = None
    if not (files := _sources(name)):
        return number
    digest = hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:12]
    return f"{number}+source.{digest}" if number else f"source.{digest}"


@cache
def _sources(module: str) -> list[Path]:
    """The files of a top-level module or package, unless pip or Python itself put them there."""
    try:
        spec = util.find_spec(module) if module.isidentifier() else None
    except ValueError:  # A module made at run time has no spec.
        return []
    if spec is None or module.startswith("_sysconfigdata"):
        return []
    roots = [Path(root) for root in spec.submodule_search_locations or [spec.origin or ""]]
    roots = [root for root in roots if not {"site-packages", "dist-packages"} & set(root.parts)]
    return sorted(file for root in roots for file in (root, *root.rglob("*")) if file.suffix in SOURCE_SUFFIXES)
