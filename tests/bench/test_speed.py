import json
import math

import numpy as np
import pytest
import scipy.sparse
from click.testing import CliRunner
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.svm import SVC, SVR

import qpsvm
from qpsvm_bench._support.synthetic import Synthetic
from qpsvm_bench.cli import main
from qpsvm_bench.speed import contestants, draws, kkt, ordinary, race, searches, suite, workloads
from qpsvm_bench.speed.summary import BEST, Summary, lead

RBF = {"kernel": "rbf", "C": 2.0, "gamma": 0.1}


def libsvm_answer(X, y, options):
    """Alphas and biases by scikit-learn, in the layout of the check."""
    if "epsilon" in options:
        model = SVR(tol=1e-9, **options).fit(X, y)
        c = np.zeros(len(y))
        c[model.support_] = model.dual_coef_[0]
        return [np.concatenate([c.clip(0), (-c).clip(0)])], model.intercept_
    alphas, biases = [], []
    for pair in [(0, 1), (0, 2), (1, 2)][: math.comb(len(set(y)), 2)]:
        rows = np.isin(y, pair)
        model = SVC(tol=1e-9, **options).fit(X[rows], y[rows])
        alphas.append(np.zeros(rows.sum()))
        alphas[-1][model.support_] = np.abs(model.dual_coef_[0])
        biases.append(model.intercept_[0])
    return alphas, np.array(biases)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, RBF),
        (3, RBF),
        (2, RBF | {"epsilon": 0.1}),
        (2, {"kernel": "linear", "C": 0.1}),
        (2, RBF | {"kernel": "poly", "degree": 2, "coef0": 1.0}),
    ],
)
def test_the_kkt_check_passes_libsvm_and_fails_a_spoilt_answer(classes, options, sparse, monkeypatch):
    monkeypatch.setattr(kkt, "TILE", 50)
    X, y = Synthetic(rows=90, features=5, classes=classes).generate(regression="epsilon" in options)
    alphas, biases = libsvm_answer(X, y, options)
    X = scipy.sparse.csr_matrix(X) if sparse else X
    assert kkt.violation(X, y, alphas, biases, options) < 1e-5  # LIBSVM keeps its kernel in float32.
    assert kkt.violation(X, y, alphas, biases + 1e-3, options) > 5e-4
    for spoilt in (alphas[-1] * 0.99, alphas[-1] * 0, alphas[-1] * np.nan):
        assert not kkt.violation(X, y, [*alphas[:-1], spoilt], biases, options) < 1e-3


@pytest.mark.parametrize("kind", sorted({workload.kind for workload in workloads.read(workloads.GENERATED)}))
def test_every_kind_of_generated_workload_is_fitted_and_checked(kind):
    workload = workloads.select(workloads.read(workloads.GENERATED), [kind], [])[0]
    X, y = workload.model_copy(update={"generate": workload.generate.model_copy(update={"rows": 120})}).load()
    assert scipy.sparse.issparse(X) == (kind == "sparse")
    entry = contestants.Entry("qpsvm", X, y, workload.options, threads=1)
    entry.fit()
    assert entry.violation() <= 1e-6
    if kind == "small":
        entry.path(budget=0)
        assert len({C for C, _ in entry.answers}) >= 10
        assert entry.violation() <= 1e-6


def test_the_command_times_a_workloads_file_and_writes_its_three_outputs(tmp_path):
    X, y = Synthetic(rows=150, classes=4).generate()
    dump_svmlight_file(X, y, str(tmp_path / "four"), zero_based=False)
    (tmp_path / "w.toml").write_text('workload = [{ kind = "small", file = "four", scale = "standard", gamma = 0.1 }]')
    outputs = f"--json {tmp_path}/s.json --markdown {tmp_path}/s.md --plot {tmp_path}/s.png"
    options = f"--workloads {tmp_path}/w.toml --contestants qpsvm,scikit-learn --budget 0.02 --threads 1"
    options += " --probability"
    result = CliRunner().invoke(main, f"speed {options} {outputs}")
    assert result.exit_code == 0, result.output
    saved = json.loads((tmp_path / "s.json").read_text())
    ours, theirs = saved["results"]
    reference = SVC(gamma=0.1, tol=1e-9).fit((X - X.mean(0)) / X.std(0), y >= 2)
    assert ours["n_support"] == len(reference.support_)
    assert ours["kkt"] <= 1e-6
    assert saved["geometric_means"][0]["ratio"] == pytest.approx(theirs["fit"] / ours["fit"])
    assert ours["probability"] > 0
    assert "### With probabilities" in (tmp_path / "s.md").read_text()
    assert saved["threads"] == 1
    assert saved["machine"]["cores"] >= 1
    assert "| small | four |" in (tmp_path / "s.md").read_text()
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


def test_a_slow_peer_gives_a_bound():
    workload = workloads.Workload(kind="binary", generate=Synthetic(rows=60_000, separation=0.1), gamma=0.1)
    result = race.race("scikit-learn", workload, *workload.load(), race.Rules(threads=1, time_limit=0.2, budget=0))
    assert (result["fit"], result["exceeded"]) == (0.2, "fit")
    assert "error" not in result


def heat(name, **seconds):
    label = {"kind": "binary", "workload": name}
    return {who.replace("_", "-"): label | {"fit": abs(s), "exceeded": "fit" * (s < 0)} for who, s in seconds.items()}


def test_means_are_geometric_and_a_bound_stays_a_bound():
    heats = [heat("a", qpsvm=1, scikit_learn=2, intelex=9), heat("b", qpsvm=2, scikit_learn=-64, intelex=16)]
    assert str(lead(heats, "scikit-learn", "fit")) == "> 8.00"
    assert str(lead(heats, BEST, "fit")) == "4.00"
    assert (
        "| binary | b | 2.00 | > 64.0 | 16.0 | > 32.0x | 8.00x | 8.00x |" in Summary(heats, {}).tables()[0].markdown()
    )


def test_a_model_that_failed_its_check_earns_no_ratio():
    heats = [heat("a", qpsvm=1, intelex=9), heat("b", qpsvm=1, intelex=4)]
    heats[1]["qpsvm"]["error"] = "The KKT violation is 0.1."
    assert lead(heats, "intelex", "fit") is None


def test_a_missing_peer_is_said_and_skipped(monkeypatch):
    monkeypatch.setitem(contestants.MODULES, "intelex", "a_module_that_is_not_installed")
    said = []
    assert suite.present(["qpsvm", "intelex"], said.append) == ["qpsvm"]
    assert "Skipping intelex" in said[0]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('kind = "binary", file = "absent", gamma = 1', "absent, does not exist"),
        ('kind = "tiny", generate = {}, gamma = 1', "'small', 'binary'"),
        ('kind = "small", generate = {}', "needs a 'gamma'"),
        ('kind = "small", generate = {}, gama = 1', "'gama' is not a setting"),
    ],
)
def test_a_bad_workload_is_refused_by_its_cause(tmp_path, entry, cause):
    (tmp_path / "w.toml").write_text(f"workload = [{{ {entry} }}]")
    with pytest.raises(qpsvm.InputError, match=cause):
        workloads.read(tmp_path / "w.toml")


def test_a_seed_fixes_the_ordinary_fits_and_they_have_the_stated_mix():
    sets = draws.data_sets([])
    fits = list(draws.ordinary(sets, 5, 300))
    assert [str(fit) for fit in draws.ordinary(sets, 5, 20)] == [str(fit) for fit in fits[:20]]
    assert [str(fit) for fit in draws.ordinary(sets, 6, 20)] != [str(fit) for fit in fits[:20]]
    assert np.mean([fit.estimator == "SVC" for fit in fits]) == pytest.approx(0.6, abs=0.1)
    assert np.mean([fit.options["kernel"] == "rbf" for fit in fits]) == pytest.approx(0.55, abs=0.1)
    assert {fit.estimator for fit in fits} == set(draws.ESTIMATORS)
    assert 150 <= min(len(fit.y) for fit in fits) < 5000 < max(len(fit.y) for fit in fits) <= 6300
    assert len(list(draws.grid(sets[:2], 0))) == 2 * 11 * 10


def test_every_loss_is_listed_with_the_best_peers_time():
    heats = [heat(f"fit {k}", qpsvm=0.004, scikit_learn=0.001 if k < 7 else 0.016, intelex=1) for k in range(14)]
    losses, overall = (table.markdown() for table in ordinary.Results(heats).tables())
    assert losses.count("| 4.00 | 1.00 | 0.250x |") == 7
    assert "4.00x" not in losses
    assert "| slower than the best peer | 7 |" in overall
    assert "| geometric mean of the leads | 1.00x |" in overall


def test_ordinary_fits_are_timed_through_the_command(tmp_path):
    arguments = ["--ordinary", "--fits", "2", "--budget", "0", "--contestants", "qpsvm,scikit-learn"]
    result = CliRunner().invoke(main, ["speed", *arguments, "--json", str(tmp_path / "fits.json")])
    assert result.exit_code == 0, result.output
    results = json.loads((tmp_path / "fits.json").read_text())["results"]
    assert [each["contestant"] for each in results] == ["qpsvm", "scikit-learn"] * 2
    assert all(each["fit"] > 0 for each in results)


@pytest.mark.parametrize("contestant", ["qpsvm", "scikit-learn", searches.SEPARATE])
@pytest.mark.parametrize("kind", ["multiclass", "regression"])
def test_every_contestant_searches_the_same_folds(kind, contestant):
    grid = {"C": [0.5, 8.0], "gamma": [0.01, 0.2]}
    workload = workloads.Workload(kind=kind, generate=Synthetic(classes=3), rows=80, grid=grid)
    X, y = workload.load()
    assert len(y) == 80
    model, splitter = (SVR(), KFold) if workload.regression else (SVC(), StratifiedKFold)
    expected = GridSearchCV(model, grid, cv=splitter(5, shuffle=True, random_state=0)).fit(X, y)
    entry = searches.SearchEntry(contestant, X, y, workload.search_options, threads=1)
    entry.fit()
    assert entry.outcome()["best"] == expected.best_params_
    assert entry.outcome()["score"] == pytest.approx(expected.best_score_, abs=1e-3)


def test_a_large_search_is_timed_against_our_own_separate_fits(tmp_path):
    (tmp_path / "w.toml").write_text('workload = [{ kind = "large", generate = {}, grid = { C = [1], gamma = [1] } }]')
    options = f"--search --workloads {tmp_path}/w.toml --budget 0 --threads 1 --json {tmp_path}/s.json"
    result = CliRunner().invoke(main, f"speed {options}")
    assert result.exit_code == 0, result.output
    saved = json.loads((tmp_path / "s.json").read_text())
    ours, separate = saved["results"]
    assert separate["contestant"] == searches.SEPARATE
    assert saved["geometric_means"][0]["ratio"] == pytest.approx(separate["search"] / ours["search"])
    assert ours["kkt"] <= 1e-6 < ours["peak_mib"]


def test_the_default_searches_have_the_guide_s_grid():
    options = workloads.read(workloads.SEARCHES, needs_gamma=False)[0].search_options
    assert np.log2(options["C"]).tolist() == [-5, -3, -1, 1, 3, 5, 7, 9, 11, 13, 15]
    assert np.log2(options["gamma"]).tolist() == [-15, -13, -11, -9, -7, -5, -3, -1, 1, 3]


@pytest.mark.parametrize(("theirs", "is_wrong"), [({"score": 0.901}, False), ({"score": 0.88}, True), ({}, False)])
def test_a_search_with_another_best_score_is_an_error(theirs, is_wrong):
    results = {"qpsvm": {"score": 0.9}, "scikit-learn": theirs}
    suite.check_score(results)
    assert ("error" in results["qpsvm"]) == is_wrong


def test_each_kind_has_its_worst_lead():
    heats = [heat("a", qpsvm=1, intelex=-9), heat("b", qpsvm=2, intelex=32)]
    assert "| binary | worst | - | - | > 9.00x |" in Summary(heats, {}).tables()[0].markdown()
