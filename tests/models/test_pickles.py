"""The files in tests/data were written by release 0.1.0. Each model is there with some rows and its values on them."""

import pickle
import re
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import qpsvm

STORED = Path(__file__).parents[1] / "data"


def assert_unchanged(model, X, values):
    assert_allclose(getattr(model, "decision_function", model.predict)(X), values, rtol=1e-9, atol=1e-9)


def test_every_kind_of_model_pickled_by_the_first_release_opens_whole(tmp_path):
    stored = qpsvm.load(STORED / "models-0.1.0.pickle", allow_pickle=True)
    assert len(stored["models"]) == 6
    for model, X, values in stored["models"].values():
        assert_unchanged(model, X, values)
        assert_unchanged(pickle.loads(pickle.dumps(model)), X, values)
        if isinstance(model, qpsvm.Model):
            assert "optimal" in repr(model)
            model.save(tmp_path / "model.qpsvm")
            assert_unchanged(qpsvm.load(tmp_path / "model.qpsvm", allow_pickle=True), X, values)
    assert "All 2 backends agree" in repr(stored["comparison"])
    assert "qpsvm.model" not in sys.modules


def test_a_pipeline_from_a_compressed_joblib_file_predicts_and_fits_again():
    pipeline, X, values = qpsvm.load(STORED / "pipeline-0.1.0.joblib", allow_pickle=True)
    assert_unchanged(pipeline, X, values)
    assert pipeline.fit(X, pipeline.predict(X))[-1].model_.status == "optimal"


def test_a_pickle_is_opened_only_on_request():
    with pytest.raises(qpsvm.InputError, match="allow_pickle"):
        qpsvm.load(STORED / "models-0.1.0.pickle")


def test_a_new_pickle_names_one_public_function_and_no_class():
    model = qpsvm.files.read("iris").fit(scale="standard")
    stream = pickle.dumps(model, protocol=0)
    assert re.findall(rb"c(qpsvm\S*)\n(\S+)\n", stream) == [(b"qpsvm", b"restore_model")]
    assert repr(pickle.loads(stream)) == repr(model)
