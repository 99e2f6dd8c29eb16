"""A saved model reads a new file the way that it read the training file."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_breast_cancer
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import qpsvm
from qpsvm import InputError, files

# The label follows the colour where it is red or blue, and otherwise the size.
TRAIN = "id,size,colour,y\n" + "".join(
    f"{i},{size},{colour},{label}\n"
    for i, (size, colour, label) in enumerate(
        [(100, "red", "да"), (900, "blue", "нет"), (100, "grey", "нет"), (900, "grey", "да")] * 3
    )
)


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "data").write_text(text, encoding="utf-8")
        return tmp_path / "data"

    return save


@pytest.fixture
def train(save, tmp_path):
    def train(text, scale=None, **options):
        files.read(save(text), **options).fit(scale=scale, C=100, gamma=1).save(tmp_path / "model")
        return qpsvm.load(tmp_path / "model")

    return train


@pytest.fixture
def model(train):
    return train(TRAIN, drop="id", scale="standard")


@pytest.mark.parametrize(
    "text",
    [
        "id,size,colour,y\n7,100,grey,нет\n8,900,grey,да\n",
        "colour,size\ngrey,100\ngrey,900\n",
        "Y;Colour;note;SIZE\n нет;Grey;x;100,0\n да;grey;y;900,0\n",
        "New rows\n\nsize,colour,y\n100,grey,\n900,grey,\n",
        "7,100,grey,нет\n8,900,grey,да\n",
        "7,100,grey\n8,900,grey\n",
        "100,grey\n900,grey\n",
    ],
)
def test_columns_match_by_name_or_else_by_order(model, save, text):
    result = files.predict(model, save(text))
    assert result.lines == ["нет", "да"]
    assert result.scores.get("accuracy") == (1 if "да" in text else None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size,y\n100,да\n", "absent: 'colour'"),
        ("size,colour\n100,red\nbig,red\n", "Row 3, column 'size': 'big'"),
        ("size,colour\n100,red\n,red\n", "--missing drop"),
        ("1,2,3,4,5,6\n", "6 columns"),
        ("100,grey,нет\n", "--label 3"),
        ("1 1:2\n", "text columns colour"),
    ],
)
def test_a_file_that_does_not_fit_the_model_is_refused(model, save, text, message):
    with pytest.raises(InputError, match=message):
        files.predict(model, save(text))


def test_incomplete_rows_keep_their_lines(train, save):
    model = train(TRAIN, drop="id", scale="minmax", missing="drop")
    result = files.predict(model, save("size,colour,y\n,red,да\n100,red,\n100,NA,да\n900,blue,да\n"))
    assert result.lines == ["NA", "да", "NA", "нет"]
    assert result.scores == {"n_labelled": 1, "n_correct": 0, "accuracy": 0}


def test_an_unseen_category_is_none_of_the_known_ones(model, save):
    assert "'pink'" in files.predict(model, save("size,colour\n100,pink\n")).notes[0]
    unseen = model.decision_function(pd.DataFrame({"colour": ["pink"], "size": [100]}))
    assert unseen == model.decision_function([[100, 0, 0, 0]])


def test_a_model_scales_the_rows_of_its_own_data_exactly_once():
    X, y = load_breast_cancer(return_X_y=True)
    expected = make_pipeline(StandardScaler(), SVC(tol=1e-9)).fit(X, y).decision_function(X)
    data = files.read("breast-cancer")
    np.testing.assert_allclose(data.fit(scale="standard").decision_function(data.X), expected, atol=1e-4)


def test_a_loaded_model_takes_raw_rows_in_python(model):
    rows = pd.DataFrame({"colour": ["grey", "grey"], "size": [100, 900]})
    assert model.predict(rows).tolist() == model.predict([[100, "grey"], [900, "grey"]]).tolist() == ["нет", "да"]
    with pytest.raises(InputError, match="missing"):
        model.predict(rows.assign(colour=["red", None]))


@pytest.mark.parametrize("labels", [("+1", "-1"), ("01", "02"), ("1.0", "2.50"), ("1e3", "0")])
@pytest.mark.parametrize("row", ["{1} 1:{0}\n", "{0},{1}\n"])
def test_labels_come_out_as_they_were_typed(train, save, labels, row):
    text = row.format(3, labels[0]) + row.format(7, labels[1])
    model = train(text)
    result = files.predict(model, save(text))
    assert set(dict(model.summary())["classes"].split(", ")) == set(labels)
    assert (tuple(result.lines), result.scores["accuracy"]) == (labels, 1)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("width", [2, 6])
def test_a_narrower_or_wider_libsvm_file_is_as_if_both_were_padded_with_zeros(tmp_path, kernel, width):
    rng = np.random.default_rng(0)
    X, y, new = np.zeros((30, 6)), rng.normal(size=30), np.zeros((9, 6))
    X[:, :3], new[:, :width] = rng.normal(size=(30, 3)), rng.normal(size=(9, width))
    dump_svmlight_file(X, y, str(tmp_path / "train"), zero_based=False)
    dump_svmlight_file(new, np.zeros(9), str(tmp_path / "test"), zero_based=False)
    model = files.read(tmp_path / "train").fit(formulation="epsilon_svr", kernel=kernel, gamma=0.3)
    theirs = (lambda A, B: laplacian_kernel(A, B, 0.3)) if kernel == "laplacian" else kernel
    expected = SVR(kernel=theirs, gamma=0.3, tol=1e-9).fit(X, y).predict(new)
    np.testing.assert_allclose(files.predict(model, tmp_path / "test").values, expected, atol=1e-4)


def test_indices_count_from_where_the_training_file_s_did(train, save):
    model = train("5 0:1\n6 1:1\n7 2:1\n")
    assert files.predict(model, save("1:1\n2:1\n")).lines == ["6", "7"]
    with pytest.raises(InputError, match="index 0"):
        files.predict(train("5 1:1\n6 2:1\n"), save("5 0:1\n"))


def test_a_model_from_python_predicts_files(save):
    frame = pd.DataFrame({"a": [0, 0], "b": [0, 1]})
    assert files.predict(qpsvm.fit(frame, ["p", "q"]), save("b,a\n1,0\n0,0\n")).lines == ["q", "p"]
    assert files.predict(qpsvm.fit(frame.values, [3, 4]), save("0,1,4\n0,0,3\n")).scores["accuracy"] == 1
