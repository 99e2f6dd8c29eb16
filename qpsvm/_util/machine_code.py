"""The cache of compiled functions on disk.

Numba's own is keyed on the function's file alone, though helpers and constants from other files are compiled in. It
also trusts what it reads, and fails if it cannot write. This one keeps Numba's folders and its form of machine code.
"""

import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from qpsvm._util.atomic import replacing

CHECKSUM_BYTES = sha256().digest_size
_IMPORT = re.compile(r"\n *(?:from (\S+) )?import (\([^)]*\)|.*)")
"""Parsing the files with `ast` would add a tenth of a second to each start."""


class Cache(FunctionCache):
    """One file for each signature, named after all that went into it, and starting with its own checksum."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._stamp = _stamp(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            stored = self._path(signature, context.codegen()).read_bytes()
            checksum, code = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
            if sha256(code).digest() == checksum:
                return self._impl.rebuild(context, pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        code, path = dumps(self._impl.reduce(result)), self._path(signature, result.codegen)
        module, *_, python = self._impl.filename_base.split(".")
        for other in path.parent.glob(f"{module}.*.{python}.*"):
            if self._stamp not in other.name:
                with suppress(OSError):
                    other.unlink()
        with suppress(OSError), replacing(path) as scratch:
            scratch.write_bytes(sha256(code).digest() + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = _digest(self._index_key(_described(signature), codegen))
        return Path(self.cache_path, f"{self._impl.filename_base}.{self._stamp}.{key}.nbc")


def sources(module: str) -> dict[str, str]:
    """The digest of a module's source, and of each that it imports at any remove from qpsvm or its own package."""
    packages = {"qpsvm", module.partition(".")[0]}
    found, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in found and name.partition(".")[0] in packages and (source := _source(name)):
            found[name], imported = source
            waiting += imported
    return found


@cache
def _stamp(module: str) -> str:
    if module not in (found := sources(module)):
        raise FileNotFoundError(f"{module} has no source file to key its machine code on.")
    return _digest((numba.__version__, sorted(found.items())))


@cache
def _source(name: str) -> tuple[str, list[str]] | None:
    """A module's digest, and the dotted names that it imports. None for a name that is not a module's."""
    top, *parts = name.split(".")
    root = Path(sys.modules[top].__file__ or "")
    stem = root.parent.joinpath(*parts)
    files = [stem / "__init__.py", stem.with_suffix(".py")] if parts else [root]
    if not (file := next(filter(Path.is_file, files), None)):
        return None
    text, imported = file.read_text("utf-8"), []
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    for origin, names in _IMPORT.findall("\n" + text):
        origin = resolve_name(origin, package)
        imported += [origin, *(f"{origin}.{each}".lstrip(".") for each in re.findall(r"[\w.]+", names))]
    return sha256(text.encode()).hexdigest(), imported


def _described(kind: Any) -> Any:
    """Numba's types in words. A type's own name leaves out the order of a named tuple's fields."""
    parts = kind if isinstance(kind, tuple) else getattr(kind, "types", ())
    return str(kind), getattr(kind, "fields", ()), [_described(part) for part in parts]


def _digest(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]
