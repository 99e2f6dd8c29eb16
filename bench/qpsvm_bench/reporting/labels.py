"""Short names for a report, which stay distinct and hold no paths."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable

from qpsvm_bench.study.fields import split_label
from qpsvm_bench.study.problems import spelled
from qpsvm_bench.study.results import ResultRow

FILES = ("data", "qp", "test")
"""Settings that may name a file."""
_PATH = re.compile(r"[^\s=(),']*[/\\][^\s=(),']*")


def backends(rows: list[ResultRow]) -> dict[str, str]:
    """A solver's name, with the options that set one of its variants apart from another."""
    parts = {row["backend"]: split_label(row["backend"]) for row in rows}
    variants = defaultdict(list)
    for solver, options in parts.values():
        variants[solver].append(set(options))

    def label(name: str, depth: int) -> str:
        solver, options = parts[name]
        shared = set.intersection(*variants[solver]) if len(variants[solver]) > 1 else set()
        shown = [_without_folders(option, depth) for option in options if option not in shared]
        module, colon, attribute = solver.rpartition(":")
        is_import = all(part.isidentifier() for part in module.split("."))
        solver = ".".join(module.split(".")[-depth:]) + colon + attribute if is_import else solver
        return solver + (f"({', '.join(shown)})" if shown else "")

    return _distinct(list(parts), label)


def problems(rows: list[ResultRow]) -> dict[str, str]:
    """A data set's name, with the settings that vary among its problems."""
    first = {row["problem"]: row for row in reversed(rows)}
    alike = defaultdict(list)
    for row in first.values():
        alike[row["dataset"]].append(row["settings"])

    def label(name: str, depth: int) -> str:
        dataset, settings = first[name]["dataset"], first[name]["settings"]
        if depth > 1:
            return _without_folders(name, depth - 1)
        varying = {key: v for key, v in settings.items() if any(each.get(key) != v for each in alike[dataset])}
        shown = {key: v for key, v in varying.items() if not (key in FILES and isinstance(v, str))}
        return " ".join([dataset, *spelled(shown)])

    return _distinct(list(first), label)


def _distinct(names: list[str], label: Callable[[str, int], str]) -> dict[str, str]:
    """Labels that clash say more, and at last are the names themselves."""
    labels = {name: label(name, 1) for name in names}
    for depth in (2, 3):
        uses = Counter(labels.values())
        labels = {name: label(name, depth) if uses[text] > 1 else text for name, text in labels.items()}
    return labels if len(set(labels.values())) == len(names) else {name: name for name in names}


def _without_folders(text: str, depth: int) -> str:
    return _PATH.sub(lambda path: " ".join(re.split(r"[/\\]+", path[0].strip("/\\"))[-depth:]), text)


def without_option(label: str, option: str) -> str:
    """What the variants that differ in just this option have in common."""
    solver, options = split_label(label)
    others = [each for each in options if not each.startswith(f"{option.removeprefix('options.')}=")]
    return solver + (f"({', '.join(others)})" if others else "")
