"""`probability=True` in SVC and NuSVC."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import svm
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import qpsvm
from qpsvm import estimators
from qpsvm.estimators import SVC, NuSVC, expected_failed_checks

pytestmark = [pytest.mark.usefixtures("one_thread"), pytest.mark.filterwarnings("ignore:.*deprecated:FutureWarning")]

X, Y = load_iris(return_X_y=True)
needs_libsvms_probabilities = pytest.mark.skipif(
    "probability" not in svm.SVC().get_params(), reason="this scikit-learn has no probability=True"
)


def uneven(classes):
    """Overlapping classes of unequal sizes, so that no sigmoid's B is near zero."""
    shares = {2: [0.8], 3: [0.65, 0.1]}[classes]
    return make_classification(900, 5, n_informative=3, n_classes=classes, weights=shares, flip_y=0.1, random_state=0)


@parametrize_with_checks([SVC(probability=True)], expected_failed_checks=expected_failed_checks)
@pytest.mark.filterwarnings("ignore::qpsvm.UnfinishedWarning")
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@needs_libsvms_probabilities
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "parameters"), [("SVC", {}), ("NuSVC", {"nu": 0.3})])
def test_sigmoids_and_probabilities_are_scikit_learns_but_for_the_draw_of_the_folds(name, parameters, classes):
    X, y = uneven(classes)
    ours, theirs = (
        getattr(library, name)(probability=True, random_state=0, **parameters).fit(X, y)
        for library in (estimators, svm)
    )
    assert_allclose(ours.probA_, theirs.probA_, rtol=0.2)
    assert_allclose(ours.probB_, theirs.probB_, atol=0.15)
    assert np.abs(theirs.probB_).max() > 0.15, "the wrong sign must not pass"
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.02


def test_each_pairs_sigmoid_is_that_of_its_first_class_in_libsvms_formula():
    two = SVC(probability=True).fit(*uneven(2))
    rows = uneven(2)[0]
    first = expit(-(two.probA_ * -two.decision_function(rows) + two.probB_))
    assert_allclose(two.predict_proba(rows)[:, 0], first, atol=1e-7)
    assert_allclose(np.exp(two.predict_log_proba(rows)), two.predict_proba(rows))


@needs_libsvms_probabilities
def test_soft_voting_and_log_loss_score_as_with_scikit_learns_classifier():
    def log_loss(classifier):
        voting = VotingClassifier([("svm", classifier), ("linear", LogisticRegression(max_iter=500))], voting="soft")
        return [cross_val_score(each, X, Y, scoring="neg_log_loss").mean() for each in (classifier, voting)]

    ours, theirs = (log_loss(kind(probability=True, random_state=0)) for kind in (SVC, svm.SVC))
    assert_allclose(ours, theirs, rtol=0.1)


def test_random_state_is_the_seed_and_none_is_numpys_global_one():
    def slopes(random_state):
        return SVC(probability=True, random_state=random_state).fit(X, Y).probA_

    assert_array_equal(slopes(3), qpsvm.fit(X, Y, probability=True, seed=3).sigmoids[:, 0])
    assert (slopes(3) != slopes(4)).any()
    np.random.seed(5)  # noqa: NPY002
    SVC().fit(X, Y)  # A plain fit draws nothing.
    assert_array_equal(slopes(None), slopes(np.random.RandomState(5)))


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("probability", [False, "deprecated"])
def test_without_probability_there_is_no_predict_proba(kind, probability):
    fitted = kind(probability=probability).fit(X, Y)
    assert not hasattr(fitted, "predict_proba")
    assert not hasattr(fitted, "predict_log_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        fitted.set_params(probability=True).predict_proba(X)


def test_probabilities_survive_pickling_and_do_not_depend_on_how_the_kernel_is_given():
    def probabilities(rows, kernel):
        fitted = SVC(kernel=kernel, gamma=0.25, probability=True, random_state=0).fit(rows, Y)
        return pickle.loads(pickle.dumps(fitted)).predict_proba(rows)

    expected = SVC(gamma=0.25, probability=True, random_state=0).fit(X, Y).predict_proba(X)
    assert_array_equal(probabilities(X, "rbf"), expected)
    assert_allclose(probabilities(X, rbf_kernel), expected, atol=1e-4)
    assert_allclose(probabilities(rbf_kernel(X), "precomputed"), expected, atol=1e-4)


def test_a_classifier_pickled_by_the_first_release_has_no_probabilities_until_it_is_fitted_again():
    pipeline, rows, _ = qpsvm.load(Path(__file__).parents[1] / "data" / "pipeline-0.1.0.joblib", allow_pickle=True)
    labels = pipeline.predict(rows)
    assert not hasattr(pipeline, "predict_proba")
    assert pipeline[-1].probA_.shape == pipeline[-1].probB_.shape == (0,)
    pipeline.set_params(svc__probability=True, svc__random_state=0).fit(rows, labels)
    assert_allclose(pipeline.predict_proba(rows).sum(axis=1), 1)
