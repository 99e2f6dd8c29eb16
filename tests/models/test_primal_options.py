"""`intercept=False` and `loss="squared"`, against LIBLINEAR and the primal problem."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC, LinearSVR

import qpsvm
import qpsvm_bench
from cases import problem
from qpsvm.cli import main

pytestmark = pytest.mark.usefixtures("one_thread")
ABLE = [name for name in qpsvm.available_backends() if qpsvm.get_backend(name).capabilities.ridge]
every_able_backend = pytest.mark.parametrize("backend", [*ABLE, "decomposed/piqp", "qpsolvers/piqp"])
both_losses = pytest.mark.parametrize("loss", ["hinge", "squared"])
NEW_FORMS = [{"intercept": False}, {"loss": "squared"}, {"intercept": False, "loss": "squared"}]
LIBLINEAR = {"C": 0.7, "fit_intercept": False, "dual": True, "tol": 1e-10, "max_iter": 10**7, "random_state": 0}


def liblinear_w(formulation, loss, X, y, weights=None):
    if formulation == "c_svc":
        peer = LinearSVC(loss={"hinge": "hinge", "squared": "squared_hinge"}[loss], **LIBLINEAR)
    else:
        peer = LinearSVR(loss="squared_" * (loss == "squared") + "epsilon_insensitive", epsilon=0.1, **LIBLINEAR)
    return peer.fit(X, y, sample_weight=weights).coef_.ravel()


@every_able_backend
@both_losses
@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr"])
def test_a_linear_model_without_an_intercept_is_liblinears(backend, loss, formulation):
    X, y = problem(formulation, n=80)
    X, weights = X + 1, 1.0 + np.arange(80) % 3
    options = {"formulation": formulation, "kernel": "linear", "C": 0.7, "sample_weight": weights}
    model = qpsvm.fit(X, y, backend, intercept=False, loss=loss, **options)
    assert (model.status, model.b) == ("optimal", 0.0)
    assert not model.solution.rescued or model.solution.claim == "iteration_limit"
    assert_allclose(model.w, liblinear_w(formulation, loss, X, y, weights), atol=1e-6)


@both_losses
@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr"])
@pytest.mark.parametrize("backend", ["auto", "smo", "ipm", "cvxopt"])
def test_it_is_so_with_thousands_of_support_vectors_and_repeated_sparse_rows(backend, loss, formulation):
    X, y = problem(formulation, n=2500, d=6)
    X, y = np.tile(X * (np.abs(X) > 0.5), (2, 1))[:4000], np.tile(y, 2)[:4000]
    options = {"formulation": formulation, "kernel": "linear", "C": 0.7, "intercept": False, "loss": loss}
    model = qpsvm.fit(csr_array(X), y, backend, **options)
    assert len(model.solution.attempts) == 1
    assert_allclose(model.w, liblinear_w(formulation, loss, X, y), atol=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
def test_smo_solves_the_squared_loss_without_the_matrix(intercept, monkeypatch):
    X, y = problem("c_svc", n=3000)
    monkeypatch.setattr(qpsvm.QP, "Q", lambda qp: pytest.fail("Q was formed"))
    model = qpsvm.fit(X, y, "smo", C=2, gamma=0.5, loss="squared", intercept=intercept)
    sign = 2.0 * y - 1
    slack = np.maximum(1 - sign * (rbf_kernel(X, gamma=0.5) @ (sign * model.alpha) + model.b), 0)
    assert_allclose(model.alpha, 2 * 2 * slack, atol=1e-5)
    assert abs(sign @ model.alpha) < 1e-9 if intercept else model.b == 0


@pytest.mark.parametrize("form", NEW_FORMS, ids=str)
def test_backends_agree_and_one_that_cannot_take_the_qp_is_skipped(form):
    report = qpsvm.compare(*problem("c_svc", classes=3), **form)
    assert report.agree
    assert [row.backend for row in report.rows if row.verdict == "skipped"] == ["libsvm"]


@pytest.mark.parametrize("form", NEW_FORMS, ids=str)
def test_a_path_a_saved_model_and_an_export_keep_the_form(form, tmp_path):
    X, y = problem("epsilon_svr")
    options = {"formulation": "epsilon_svr", **form}
    model, alone = qpsvm.path(X, y + 50, [0.1, 3], **options)[1], qpsvm.fit(X, y + 50, C=3, **options)
    assert_allclose(model.predict(X), alone.predict(X), atol=1e-4)
    model.save(tmp_path / "model.qpsvm")
    assert qpsvm.load(tmp_path / "model.qpsvm").settings == model.settings
    qpsvm.export.write(qpsvm.dual(X, y + 50, C=3, **options), tmp_path / "dual.npz")
    dual, a = np.load(tmp_path / "dual.npz"), alone.alpha
    assert a @ dual["P"] @ a / 2 + dual["q"] @ a == pytest.approx(alone.objective)
    assert len(dual["A"]) == form.get("intercept", True)


@pytest.mark.parametrize("form", NEW_FORMS, ids=str)
def test_highs_reads_the_export(form, tmp_path):
    highspy = pytest.importorskip("highspy")
    qp = qpsvm.dual(*problem("c_svc", n=20), **form)
    qpsvm.export.write(qp, tmp_path / "dual.mps")
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(str(tmp_path / "dual.mps"))
    solver.run()
    assert solver.getObjectiveValue() == pytest.approx(qpsvm.solve(qp).certificate.objective, rel=1e-6)


@pytest.mark.parametrize("formulation", ["c_svc", "epsilon_svr"])
def test_every_point_of_the_kkt_plot_lies_on_its_line(formulation):
    X, y = problem(formulation)
    ax = qpsvm.plots.kkt(qpsvm.fit(X, y, formulation=formulation, loss="squared", C=3), X, y)
    points = np.concatenate([each.get_offsets() for each in ax.collections])
    assert_allclose(points[:, 1], np.interp(points[:, 0], *ax.lines[0].get_data()), atol=1e-4)


def test_the_commands_take_both_options(tmp_path):
    words = f"fit moons --no-intercept --loss squared --json -o {tmp_path / 'm.qpsvm'}"
    assert json.loads(CliRunner().invoke(main, words).stdout)["b"] == 0
    assert "c_svc, C=1, intercept=False, loss=squared" in repr(qpsvm.load(tmp_path / "m.qpsvm"))
    assert CliRunner().invoke(main, "compare moons --no-intercept --backends smo,piqp").exit_code == 0


def test_a_study_has_them_as_axes(tmp_path):
    table = {"data": "moons", "intercept": [True, False], "loss": ["hinge", "squared"]}
    qpsvm_bench.run(qpsvm_bench.Study(problem=[table], backends=["piqp"], repeats=1), tmp_path)
    rows = qpsvm_bench.read(tmp_path)
    assert {row["status"] for row in rows} == {"optimal"}
    assert len({round(row["objective"], 5) for row in rows}) == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "squared_hinge"}, "hinge, squared"),
        ({"intercept": "no"}, "True or False"),
        ({"formulation": "nu_svc", "loss": "squared"}, "c_svc or epsilon_svr"),
        ({"formulation": "one_class", "intercept": False}, "c_svc or epsilon_svr"),
        ({"backend": "libsvm", "loss": "squared"}, "does not take the squared loss"),
        ({"backend": "libsvm", "intercept": False}, "needs an equality"),
    ],
)
def test_what_has_no_such_form_is_refused(options, words):
    with pytest.raises(qpsvm.InputError, match=words):
        qpsvm.fit(*problem("c_svc"), **options)
