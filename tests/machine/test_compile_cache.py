"""The cache of machine code, on a package of a few lines that is imported anew after each change."""

import importlib
import os
import sys
from collections import namedtuple
from pathlib import Path
from time import perf_counter

import grimp
import numba
import pytest
from numba.core import event

from qpsvm._util import jit, machine_code
from qpsvm._util.deadline import Deadline
from support import write_files

LOOP = """
from qpsvm._util.jit import compiled
from tiny import limits as renamed
from tiny.helpers import (
    plain,
    shifted,
)

@compiled
def total(x):
    return shifted(x) + renamed.STEP + plain(x)

@compiled
def first(pair):
    return pair.a
"""
HELPERS = """
from numba.extending import register_jitable
from qpsvm._util.jit import inline
from .deep.vector import one
from .deep.sizes import FACTOR

@inline
def shifted(x):
    return FACTOR * x + one(x)

@register_jitable
def plain(x):
    return 1000
"""
VECTOR = """
from numba.extending import intrinsic

@intrinsic
def one(typing, x):
    return x(x), lambda context, builder, signature, values: values[0].type(1)
"""
FILES = {"loop": LOOP, "helpers": HELPERS, "limits": "STEP = 100", "deep/vector": VECTOR, "deep/sizes": "FACTOR = 10"}
FILES |= {"__init__": "", "deep/__init__": "", "unrelated": "WORD = 1"}


class Tiny:
    def __init__(self, folder):
        self.folder = folder
        write_files(folder, {f"{name}.py": text for name, text in FILES.items()})

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
            del sys.modules[name]
        machine_code._source.cache_clear()
        machine_code._stamp.cache_clear()

    def start(self):
        self.forget()
        return importlib.import_module("tiny.loop")

    def run(self):
        """The result, and whether the code came from the cache."""
        total = self.start().total
        return total(2), bool(total.stats.cache_hits)

    def edit(self, name, old, new):
        """It keeps the time, as an installer may."""
        file = self.folder / f"{name}.py"
        before = file.stat()
        file.write_text(file.read_text().replace(old, new))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def stored(self):
        return list(self.folder.glob("__pycache__/*"))


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    package = Tiny(tmp_path / "tiny")
    yield package
    package.forget()


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("helpers", "+ one", "- one", 1119),
        ("helpers", "1000", "2000", 2121),
        ("deep/vector", "type(1)", "type(5)", 1125),
        ("deep/sizes", "10", "20", 1141),
        ("limits", "100", "300", 1321),
    ],
    ids=["compiled helper", "plain helper", "intrinsic", "constant at two removes", "attribute of a module"],
)
def test_a_change_in_another_file_gives_new_code_in_place_of_the_old(tiny, name, old, new, expected):
    assert tiny.run() == (1121, False)
    tiny.edit(name, old, new)
    assert [tiny.run(), tiny.run()] == [(expected, False), (expected, True)]
    assert len(tiny.stored()) == 1


def test_a_change_of_unrelated_source_compiles_nothing(tiny):
    tiny.run()
    tiny.edit("unrelated", "1", "2")
    assert tiny.run() == (1121, True)


def test_each_order_of_a_named_tuples_fields_has_its_own_code(tiny, monkeypatch):
    for fields, expected in (("a b", 1), ("b a", 2)):
        monkeypatch.setitem(globals(), "Pair", pair := namedtuple("Pair", fields))
        assert tiny.start().first(pair(1, 2)) == expected


@pytest.mark.parametrize(
    "damage",
    [lambda code: b"", lambda code: code[:-100], lambda code: code[:999] + bytes(2000) + code[2999:]],
    ids=["empty", "cut short", "overwritten"],
)
def test_a_damaged_entry_is_compiled_again_and_repaired(tiny, damage):
    tiny.run()
    (entry,) = tiny.stored()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [tiny.run(), tiny.run()] == [(1121, False), (1121, True)]


def test_what_numbas_own_cache_left_is_ignored_and_removed(tiny):
    python = "py{}{}".format(*sys.version_info)
    write_files(tiny.folder / "__pycache__", {f"loop.total-9.{python}{end}": "" for end in (".nbi", ".1.nbc")})
    assert tiny.run() == (1121, False)
    assert len(tiny.stored()) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_costs_only_time_and_revives_no_old_code(tiny):
    import resource

    tiny.run()
    tiny.edit("limits", "100", "300")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        results = [tiny.run(), tiny.run()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert results == [(1321, False)] * 2
    assert not tiny.stored()


def test_a_folder_that_is_lost_after_the_import_costs_only_time(tiny):
    total = tiny.start().total
    (tiny.folder / "__pycache__").rmdir()
    (tiny.folder / "__pycache__").touch()
    assert total(2) == 1121


def test_each_compiled_module_is_keyed_on_all_that_it_imports_and_on_no_command_or_reader():
    graph = grimp.build_graph("qpsvm", "qpsvm_backends", cache_dir=None)
    for module in graph.find_modules_that_directly_import("qpsvm._util.jit"):
        assert "cache=" not in Path(importlib.import_module(module).__file__).read_text()
        found = machine_code.sources(module)
        assert graph.find_upstream_modules(module) | {module} <= found.keys()
        assert not [
            name for name in found.keys() - {module} if name.startswith(("qpsvm.cli", "qpsvm.files", "qpsvm.models"))
        ]


def test_compiling_does_not_use_up_a_time_limit():
    began, deadline = perf_counter(), Deadline(60)
    with event.install_timer("numba:compile", (spent := []).append):
        jit.nested(lambda x: x + 1).compile("int64(int64)")
    assert deadline.elapsed < perf_counter() - began - spent[0] / 2
