"""LIBSVM's model files that were written by hand, damaged, or cannot be written."""

import pickle
from collections import Counter
from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import qpsvm
from cases import problem
from fuzzing import SCALE, ending, with_odd_bytes
from support import peak_of

TEXT = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 2
rho 0.25
label 5 9
probA -2
probB 0.5
nr_sv 1 1
SV
1.5 1:1 3:2
-1.5 2:-1
"""
ROWS = np.array([[1.0, 0, 2], [0, -1, 0], [0.5, 0.5, 0.5]])


def for_label_5(X):
    """TEXT's decision function, for rows of three features or more."""
    first, second = (np.exp(-0.5 * ((X - np.pad(v, (0, X.shape[1] - 3))) ** 2).sum(axis=1)) for v in ROWS[:2])
    return 1.5 * first - 1.5 * second - 0.25


@pytest.fixture
def load(tmp_path):
    def loaded(text, encoding="ascii"):
        (tmp_path / "model").write_bytes(text.encode(encoding))
        return qpsvm.load(tmp_path / "model")

    return loaded


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "ascii"),
        (TEXT.replace("\n", " \r\n"), "utf-8-sig"),
        (TEXT.replace("\n", "\r\n"), "utf-16"),
        ("\n" + TEXT.replace(" ", "\t").replace("\n", "\n\n"), "ascii"),
        (TEXT.replace("0.25", "2.5E-1").replace("label 5", "label +5"), "ascii"),
    ],
)
def test_a_file_gives_its_formula_however_it_was_saved(text, encoding, load):
    model, f = load(text, encoding), for_label_5(ROWS)
    assert model.classes.tolist() == [5, 9]
    assert model.predict(ROWS).tolist() == [5, 9, 9]
    np.testing.assert_allclose(model.decision_function(ROWS), -f)
    np.testing.assert_allclose(model.predict_proba(ROWS)[:, 0], 1 / (1 + np.exp(-2 * f + 0.5)))
    assert model.support_vectors.toarray().tolist() == ROWS[:2].tolist()


def test_a_linear_model_has_w_and_b(load):
    model = load(TEXT.replace("rbf", "linear").replace("3:2", "5:2"))
    assert model.w.tolist() == [-1.5, -1.5, 0, 0, -3]
    assert model.b == pytest.approx(0.25)


def test_index_0_is_the_first_column(load):
    model = load(TEXT.replace("1:1 3:2", "0:1 2:2").replace("2:-1", "1:-1"))
    np.testing.assert_allclose(model.decision_function(ROWS), -for_label_5(ROWS))


def test_a_huge_index_takes_no_memory(load, tmp_path):
    small = csr_array(ROWS)
    X = csr_array((small.data, np.array([0, 1, 2**31 - 2])[small.indices], small.indptr), shape=(3, 2**31 - 1))

    def work():
        load(TEXT.replace("3:2", f"{2**31 - 1}:2")).save(tmp_path / "ours")
        qpsvm.load(tmp_path / "ours").save(tmp_path / "again", format="libsvm")
        np.testing.assert_allclose(qpsvm.load(tmp_path / "again").decision_function(X), -for_label_5(ROWS))

    assert peak_of(work) < 50e6


def test_a_point_on_the_boundary_of_one_class_is_an_outlier_as_in_libsvm(load):
    model = load("svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 2\nSV\n1 1:1\n")
    assert model.predict([[1.0], [2.0], [3.0]]).tolist() == [-1, -1, 1]


def test_the_number_of_features_survives_a_last_column_of_zeros(tmp_path):
    X, y = problem("c_svc")
    qpsvm.fit(X * [1, 1, 1, 0], y).save(tmp_path / "model", format="libsvm")
    assert qpsvm.load(tmp_path / "model").n_features == 4


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_nan_is_refused_even_in_a_column_that_the_model_lacks(form, load):
    with pytest.raises(qpsvm.InputError, match="NaN at row 1, column 4"):
        load(TEXT.replace("rbf", "linear")).predict(form(np.array([[0.0] * 5, [0, 0, 0, 0, np.nan]])))


def test_a_precomputed_kernel_needs_the_columns_of_its_support_vectors(load):
    model = load(TEXT.replace("rbf", "precomputed").replace("1:1 3:2", "0:4").replace("2:-1", "0:2"))
    assert model.decision_function([[9, 1, 9, 2, 9]]) == pytest.approx([-1.25])
    with pytest.raises(qpsvm.InputError, match="training row 4"):
        model.predict(ROWS)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("5 1:1 3:2\n9 2:-1 4:1\n", {}),
        ("1,0,2,0,5\n0,-1,0,1,9\n", {"label": 5}),
    ],
)
def test_a_file_to_predict_may_have_more_features(text, options, load, tmp_path):
    (tmp_path / "data").write_text(text)
    result = qpsvm.files.predict(load(TEXT), tmp_path / "data", decisions=True, probabilities=True, **options)
    f = for_label_5(np.array([[1, 0, 2, 0], [0, -1, 0, 1]]))
    assert result.lines == ["5", "9"]
    assert result.scores["accuracy"] == 1
    np.testing.assert_allclose(result.decisions, -f)
    np.testing.assert_allclose(result.probabilities[:, 0], 1 / (1 + np.exp(-2 * f + 0.5)))


def test_a_model_that_was_read_says_that_it_is_not_certified(load, tmp_path):
    load(TEXT).save(tmp_path / "ours")
    for model in (load(TEXT), qpsvm.load(tmp_path / "ours"), pickle.loads(pickle.dumps(load(TEXT)))):
        assert model.status == "not_certified"
        assert not model.status.certified
        assert "not certified" in repr(model)
        assert "C=" not in repr(model)
        for name in ("alpha", "solution", "solutions", "objective", "settings", "support"):
            with pytest.raises(AttributeError, match="read from a LIBSVM file"):
                getattr(model, name)
        with pytest.raises(AttributeError, match="only for the linear kernel"):
            model.w  # noqa: B018


@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_that_was_read_is_refused_as_a_start(classes, load):
    with pytest.raises(qpsvm.InputError, match="read from a LIBSVM file"):
        qpsvm.fit(*problem("c_svc", classes=classes), start=load(TEXT))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c_svc", "svc", "Line 1: svm_type must be one of"),
        ("rbf", "laplacian", "Line 2: kernel_type must be one of"),
        ("gamma 0.5\n", "", "Line 10: .* without gamma"),
        ("gamma 0.5", "gamma 0,5", "Line 3: gamma is not valid"),
        ("gamma 0.5", "gamma -1", "Line 3: gamma is not valid"),
        ("gamma 0.5", "gamma 0.5\ngamma 1", "Line 4: .*'gamma'"),
        ("nr_class 2", "nr_class 2000000000", "Line 7: label needs 2,000,000,000 values"),
        ("total_sv 2", "total_sv 3", "Line 10: nr_sv adds up to 2"),
        ("rho 0.25", "rho nan", "Line 6: rho is not valid"),
        ("label 5 9", "label 5 5", "Line 7: a label is repeated"),
        ("probB 0.5\n", "", "without probB"),
        ("nr_sv 1 1", "nr_sv 3 -1", "Line 10: nr_sv is not valid"),
        ("1.5 1:1", "1:1", "Line 12: expected 1 coefficient"),
        ("1.5 1:1", "1.5 2 1:1", "Line 12: expected 1 coefficient"),
        ("3:2", "1:2", "Line 12: the feature indices must ascend"),
        ("3:2", "2147483648:2", "Line 12: a feature index is beyond"),
        ("2:-1", "-2:-1", "Line 13: expected"),
        ("2:-1", "2:inf", "Line 13: a value is not finite"),
        ("-1.5", "nan", "Line 13: a coefficient is not finite"),
        ("2:-1\n", "2:-1\n1 1:1\n", "Line 14: .* 3 support vectors, not 2"),
        ("rbf", "precomputed", "Line 12: a precomputed kernel needs 0:N"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, message, load):
    with pytest.raises(qpsvm.InputError, match=message):
        load(TEXT.replace(old, new, 1))


def test_a_model_of_one_label_is_refused(load):
    with pytest.raises(qpsvm.InputError, match="only the class 4"):
        load("svm_type c_svc\nkernel_type linear\nnr_class 1\ntotal_sv 0\nrho\nlabel 4\nnr_sv 0\nSV\n")


def test_a_file_that_is_cut_anywhere_is_refused(load):
    for end in range(len(TEXT)):
        with pytest.raises(qpsvm.InputError, match="truncated"):
            load(TEXT[:end])


def test_an_empty_file_is_said_to_be_empty(load):
    with pytest.raises(qpsvm.InputError, match="the file is empty"):
        load("")


def test_a_damaged_file_is_used_or_refused(tmp_path):
    X, y = problem("c_svc", n=9, d=2, classes=3)
    qpsvm.fit(X.round(1), y, kernel="poly").save(path := tmp_path / "model", format="libsvm")
    originals, endings = [TEXT.encode(), path.read_bytes()], Counter()
    for seed in range(300 * SCALE):
        path.write_bytes(with_odd_bytes(originals[seed % 2], Random(seed)))
        endings[ending(lambda: qpsvm.load(path).predict(X))] += 1
    assert endings.keys() == {"used", "refused"}


X, Y = problem("c_svc", n=12)
TABLE = pd.DataFrame({"x": X[:, 0], "colour": list("rgb") * 4, "label": Y})


@pytest.mark.parametrize(
    ("fitted", "reason"),
    [
        (lambda: qpsvm.fit(X, np.array(["no", "yes"])[Y]), "the label 'no'"),
        (lambda: qpsvm.fit(X, Y.astype(str)), "the label '0'"),
        (lambda: qpsvm.fit(X, Y + 0.5), "the label 0.5"),
        (lambda: qpsvm.fit(X, Y * 2**31), "the label 2147483648"),
        (lambda: qpsvm.fit(X, Y.astype("M8[ns]")), "the label 1970"),
        (lambda: qpsvm.fit(X, Y, kernel="laplacian"), "a laplacian kernel"),
        (lambda: qpsvm.fit(X, Y, kernel=lambda A, B: A @ B.T), "a callable kernel"),
        (lambda: qpsvm.files.read(TABLE).fit(), "text columns colour"),
        (lambda: qpsvm.files.read(TABLE, drop="colour").fit(scale="minmax"), "minmax scaling"),
        (lambda: qpsvm.files.read(TABLE, drop="colour", missing="fill").fit(), "fill missing"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_and_the_old_file_stays(fitted, reason, tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(qpsvm.InputError, match=f"cannot hold .*{reason}.*own format"):
        fitted().save(path, format="libsvm")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_data_can_be_refused_before_the_fit():
    data = qpsvm.files.read(TABLE.assign(label=Y + 0.5), drop="colour")
    data.check_libsvm(formulation="epsilon_svr")
    with pytest.raises(qpsvm.InputError, match=r"the label 0\.5"):
        data.check_libsvm()
    with pytest.raises(qpsvm.InputError, match="standard scaling"):
        data.check_libsvm(scale="standard", formulation="epsilon_svr")


@pytest.mark.parametrize("kind", [float, bool, object, np.uint8])
def test_whole_labels_of_any_type_are_written_as_integers(kind, tmp_path):
    qpsvm.fit(X, Y.astype(kind)).save(tmp_path / "model", format="libsvm")
    assert "\nlabel 1 0\n" in (tmp_path / "model").read_text()


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(qpsvm.InputError, match='"qpsvm" or "libsvm"'):
        qpsvm.fit(X, Y).save(tmp_path / "model", format="svm")
