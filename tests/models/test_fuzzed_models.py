"""A damaged model file gives a model that works, or one of qpsvm's errors."""

import io
import json
import pickle
import zipfile
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import qpsvm
from cases import problem
from fuzzing import SCALE, ending, with_odd_bytes, with_odd_value
from qpsvm.models import expansion

pytestmark = [pytest.mark.usefixtures("one_thread"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The bytes of each kind of model file, and rows that the model takes."""
    folder, (X, y) = tmp_path_factory.mktemp("models"), problem("c_svc", n=12, d=3, classes=3)
    table = pd.DataFrame({"x": X[:, 0], "colour": list("rgb") * 4, "label": y})
    table.to_csv(folder / "table.csv", index=False)
    frame = pd.DataFrame(X, columns=list("abc"))
    models = [
        (qpsvm.fit(X + 100, y, kernel="linear"), X),
        (qpsvm.fit(X * [1, 1e4, 1e8], y > 0, kernel="linear"), X),
        (qpsvm.fit(csr_array(X), y, kernel="poly"), csr_array(X)),
        (qpsvm.fit(csr_array(X), formulation="one_class"), X),
        (qpsvm.fit(X @ X.T, X[:, 0], formulation="epsilon_svr", kernel="precomputed"), X @ X.T),
        (qpsvm.fit(frame, np.array(["p", "q"] * 6, object), formulation="nu_svc"), frame),
        (qpsvm.files.read(folder / "table.csv").fit(scale="standard"), table),
    ]
    qpsvm.fit(X, y, probability=True).save(folder / "libsvm", format="libsvm")
    models.append((qpsvm.load(folder / "libsvm"), X))
    found = [((Path(__file__).parents[1] / "data" / "iris-v1.qpsvm").read_bytes(), np.eye(4))]
    for model, rows in models:
        model.save(folder / "model")
        found.append(((folder / "model").read_bytes(), rows))
    return found


def in_a_member(data, random, change, name=None):
    """The archive with one member changed or lost, and with checksums that match."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        name = name or random.choice(old.namelist())
        for each in old.namelist():
            if each != name or random.random() < 0.95:
                new.writestr(each, change(old.read(each)) if each == name else old.read(each))
    return result.getvalue()


def in_an_array(data, random, change, name=None):
    def rewritten(member):
        np.save(result := io.BytesIO(), change(np.load(io.BytesIO(member))))
        return result.getvalue()

    return in_a_member(data, random, rewritten, name)


def odd_header(data, random):
    def change(array):
        return np.frombuffer(json.dumps(with_odd_value(json.loads(array.tobytes()), random)).encode(), np.uint8)

    return in_an_array(data, random, change, "header.npy")


def odd_array(data, random):
    def one_entry(array):
        odd = [-1, 0, 2, 10**6, 2**31 - 1] + [np.nan, np.inf, 1e300] * (array.dtype.kind == "f")
        np.put(array, [random.randrange(array.size)] if array.size else [], np.array(random.choice(odd)))
        return array

    def other_type(array):
        kinds = ["?", "i1", "u8", ">i4", "f2", "f4", ">f8", "c16", "m8[s]"] * (array.dtype.kind != "U")
        return array.astype(random.choice([*kinds, "U3", "O"]))

    shapes = [np.transpose, np.ravel, np.flip, np.asfortranarray, lambda a: a[1:], lambda a: a[:0], lambda a: a[None]]
    return in_an_array(data, random, random.choice([one_entry, other_type, random.choice(shapes)]))


def odd_member(data, random):
    return in_a_member(data, random, lambda member: with_odd_bytes(member, random))


def use(path, rows):
    model = qpsvm.load(path)
    pickle.loads(pickle.dumps(model))
    assert repr(model)
    assert repr(getattr(model, "solutions", None))
    assert model.support_vectors.shape[0] == len(model.expansion.support)
    assert len(model.predict(rows)) == rows.shape[0]
    assert np.isfinite(model.decision_function(rows[:1])).all()
    assert model.sigmoids is None or len(model.predict_proba(rows)) == rows.shape[0]


@pytest.mark.parametrize("damage", [with_odd_bytes, odd_member, odd_header, odd_array])
def test_a_damaged_model_file_is_used_or_refused(damage, originals, tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "COMPILED_FROM", 0)
    endings = Counter()
    for seed in range(120 * SCALE):
        data, rows = originals[seed % len(originals)]
        (path := tmp_path / f"seed-{seed}").write_bytes(damage(data, Random(seed)))
        endings[ending(use, path, rows)] += 1
        path.unlink()
    print(endings)
    assert endings.keys() == {"used", "refused"}
