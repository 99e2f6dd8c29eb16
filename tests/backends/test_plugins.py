"""The four ways to plug in a solver, and what happens when a plug-in is faulty."""

import sys
import traceback
from importlib import import_module

import numpy as np
import pytest

import qpsvm

XOR = qpsvm.dual([[-2, 2], [2, -2], [-2, -2], [2, 2]], [1, 1, -1, -1], kernel="poly", degree=2, gamma=1, coef0=1)
PLUGIN = """
from dataclasses import dataclass
import numpy as np
import qpsvm

def unconstrained(qp, request):
    form = qp.standard_form()
    return np.linalg.solve(form.P, -form.q)

@dataclass(frozen=True)
class Scaled:
    factor: float = 1.0
    name = "scaled"
    capabilities = qpsvm.Capabilities(max_groups=1)

    def solve(self, qp, request):
        return qpsvm.Answer(self.factor * unconstrained(qp, request), iterations=1)

def faulty(qp, request):
    return _the_authors_helper()

def _the_authors_helper():
    raise ZeroDivisionError("the author's own")
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A distribution on the path, with entry points to a good module and to one that fails to import."""
    (tmp_path / "good_plugin.py").write_text(PLUGIN)
    (tmp_path / "broken_plugin.py").write_text("raise RuntimeError('no licence file')")
    (metadata := tmp_path / "plugins-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: plugins\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[qpsvm.backends]\nscaled = good_plugin:Scaled\nplain = good_plugin:unconstrained\n"
        "faulty = good_plugin:faulty\nbroken = broken_plugin:solve\ncvxopt = broken_plugin:solve\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("good_plugin")
    del sys.modules["good_plugin"]


def test_a_function_an_instance_an_import_string_and_an_entry_point_are_backends(plugin):
    ways = [
        (plugin.unconstrained, "unconstrained"),
        (plugin.Scaled(), "scaled"),
        ("good_plugin:unconstrained", "good_plugin:unconstrained"),
        ("good_plugin:Scaled", "scaled"),
        ("plain", "plain"),
        ("scaled", "scaled"),
        ("decomposed/scaled", "decomposed/scaled"),
    ]
    for backend, name in ways:
        solution = qpsvm.solve(XOR, backend, refine=False)
        assert (solution.backend, solution.status) == (name, "optimal")
        assert solution.alpha == pytest.approx([1 / 128] * 4)


def test_an_entry_point_takes_native_options(plugin):
    solution = qpsvm.solve(XOR, qpsvm.get_backend("scaled", factor=2), refine=False)
    assert solution.status == "inaccurate"
    assert solution.alpha == pytest.approx([1 / 64] * 4)


def test_declared_capabilities_are_checked_before_the_call(plugin):
    with pytest.raises(qpsvm.InputError, match="scaled takes 1 equality"):
        qpsvm.fit(np.eye(4), [0, 0, 1, 1], formulation="nu_svc", backend="scaled")


@pytest.mark.parametrize("backend", ["faulty", "good_plugin:faulty", "decomposed/faulty"])
def test_a_plugins_exception_arrives_with_its_traceback(plugin, backend):
    with pytest.raises(ZeroDivisionError, match="the author's own") as caught:
        qpsvm.fit(np.eye(4), [0, 0, 1, 1], backend=backend)
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][-2:] == ["faulty", "_the_authors_helper"]


def test_a_plugin_that_fails_to_import_breaks_nothing_else(plugin):
    available = qpsvm.available_backends()
    assert {"cvxopt", "scaled"} <= set(available)
    assert "broken" not in available
    assert qpsvm.solve(XOR, "cvxopt").status == "optimal"
    with pytest.raises(qpsvm.BackendUnavailableError, match="no licence file") as caught:
        qpsvm.solve(XOR, "broken")
    assert isinstance(caught.value.__cause__, RuntimeError)
