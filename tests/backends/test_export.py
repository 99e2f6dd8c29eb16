"""Exported files, as other programs read them."""

import highspy
import numpy as np
import pytest
from scipy.io import loadmat
from sklearn.metrics.pairwise import rbf_kernel
from solver_cases import FORMULATIONS, data, qp_of

import qpsvm
from qpsvm import export


def read_by_highs(qp, folder):
    export.write(qp, folder / "svm.qps")
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    # HiGHS chooses its reader by the suffix, and calls this format .mps.
    assert highs.readModel(str((folder / "svm.qps").rename(folder / "svm.mps"))) == highspy.HighsStatus.kOk
    return highs


@pytest.mark.parametrize(
    "options",
    [
        *({"formulation": formulation, "gamma": 0.1} for formulation in FORMULATIONS),
        {"C": np.inf, "apart": 2, "kernel": "linear"},
        {"sample_weight": np.arange(40) % 3, "kernel": "linear"},
    ],
)
def test_highs_reads_a_qps_file_and_reaches_the_same_objective(options, tmp_path):
    qp = qp_of(**options)
    highs = read_by_highs(qp, tmp_path)
    highs.run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    assert highs.getObjectiveValue() == pytest.approx(qpsvm.solve(qp, "cvxopt").certificate.objective, rel=1e-7)


@pytest.mark.parametrize("C", [1 / 3, np.inf])
def test_a_qps_file_loses_no_digit(C, tmp_path):
    qp = qp_of(C=C, gamma=0.1)
    model = read_by_highs(qp, tmp_path).getModel()
    assert (model.lp_.col_lower_, model.lp_.col_upper_) == ([0] * 40, [C] * 40)
    assert sorted(model.hessian_.value_) == sorted(qp.Q()[np.triu_indices(40)])


@pytest.mark.parametrize("C", [2.0, np.inf])
def test_npz_and_mat_files_hold_the_textbook_dual(C, tmp_path):
    X, y = data()
    for name in ("svm.NPZ", "svm.mat"):
        export.write(qpsvm.dual(X, y, C=C, gamma=0.5), tmp_path / name)
    assert {path.name for path in tmp_path.iterdir()} == {"svm.NPZ", "svm.mat"}
    ones = np.ones(40)
    dual = np.outer(y, y) * rbf_kernel(X, gamma=0.5), -ones, y[None], np.zeros(1), 0 * ones, C * ones
    mat = loadmat(tmp_path / "svm.mat")
    with np.load(tmp_path / "svm.NPZ") as npz:
        for ours, matlabs, value in zip(npz, ["H", "f", "Aeq", "beq", "lb", "ub"], dual, strict=True):
            assert npz[ours] == pytest.approx(value)
            assert mat[matlabs] == pytest.approx(value.reshape(len(value), -1))
        assert list(npz) == ["P", "q", "A", "b", "lb", "ub"]
    assert mat["A"].size == mat["b"].size == 0
    assert np.array_equal(mat["H"], mat["H"].T)  # quadprog warns otherwise.


def test_an_unknown_suffix_gets_a_list_of_the_formats(tmp_path):
    with pytest.raises(qpsvm.InputError, match=r"\.qps, .*\.npz, \.mat"):
        export.write(qp_of(), tmp_path / "svm.txt")


@pytest.mark.parametrize("suffix", export.FORMATS)
def test_a_failure_leaves_the_old_file_and_no_other(suffix, tmp_path, monkeypatch):
    def interrupted(qp):
        raise KeyboardInterrupt

    (path := tmp_path / f"svm{suffix}").write_text("old")
    monkeypatch.setattr(qpsvm.QP, "Q", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export.write(qp_of(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_qp_beyond_the_memory_budget_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("QPSVM_MEMORY_GIB", "0.1")
    with pytest.raises(qpsvm.TooLargeError, match="5,000 x 5,000"):
        export.write(qp_of(n=5000), tmp_path / "svm.qps")
    assert not list(tmp_path.iterdir())
