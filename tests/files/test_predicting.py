"""A saved model reads a new file the way that it read the training file."""

import numpy as np
import pandas as pd
import pytest
from saving import written
from sklearn.datasets import dump_svmlight_file, load_breast_cancer
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import qpsvm
from qpsvm import InputError, files
from qpsvm.files import Format
from qpsvm.preparation import Preparation

# The label follows the colour where it is red or blue, and otherwise the size.
TRAIN = "id,size,colour,y\n" + "".join(
    f"{i},{size},{colour},{label}\n"
    for i, (size, colour, label) in enumerate(
        [(100, "red", "да"), (900, "blue", "нет"), (100, "grey", "нет"), (900, "grey", "да")] * 3
    )
)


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
    with pytest.warns(UserWarning, match="took 'pink' in column colour"):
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


REREAD = {
    "whole numbers as floats": (["1", "2", "3"], {"dtype": {"c": float}}),
    "floats": (["1.0", "2.50", "1e3"], {}),
    "zip codes": (["01234", "00501", "99950"], {}),
    "long codes": (["9007199254740993", "9007199254740992", "1"], {}),
    "dates": (["2020-01-02", "2020-02-01", "2021-12-31"], {"parse_dates": ["c"]}),
    "American dates": (["1/2/2020", "2/1/2020", "12/31/2021"], {"parse_dates": ["c"]}),
    "European dates": (["31.12.2021", "01.02.2020", "02.01.2020"], {"parse_dates": ["c"], "dayfirst": True}),
    "times": (["2020-01-02T10:00:00Z", "2020-01-02T11:30:00Z", "2020-01-03T00:00:00Z"], {"parse_dates": ["c"]}),
    "truth": (["TRUE", "FALSE", "FALSE"], {}),
    "a category type": (["3", "1", "2"], {"dtype": {"c": "category"}}),
    "nullable types": (["3", "1", "2"], {"dtype_backend": "numpy_nullable"}),
    "spaces": ([" a", "b  c ", "d"], {}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("categories", "options"), REREAD.values(), ids=REREAD)
def test_a_frame_predicts_as_the_file_that_pandas_read_it_from(train, save, categories, options):
    text = "x,c,y\n" + "".join(f"{i}%,{categories[i % 3]},{'pqq'[i % 3]}\n" for i in range(6))
    model, frame = train(text, categorical="c"), pd.read_csv(save(text), **options)
    expected = files.predict(model, save(text), decisions=True)
    assert expected.lines == list("pqqpqq")
    np.testing.assert_array_equal(model.decision_function(frame), expected.decisions)
    np.testing.assert_array_equal(files.predict(model, frame, decisions=True).decisions, expected.decisions)


@pytest.mark.parametrize("category", ["NA", "None", "null"])
def test_a_category_that_pandas_reads_as_missing_is_found_again_and_said(train, save, category):
    text = f"c,y\n{category},p\nEU,q\nAS,q\n"
    model = train(text, categorical="c")
    assert files.predict(model, save(text)).lines == list("pqq")
    with pytest.warns(UserWarning, match=f"as its category '{category}'"):
        assert model.predict(pd.read_csv(save(text))).tolist() == list("pqq")


@pytest.mark.parametrize(
    ("categories", "options"), [(["1.1", "1.10"], {}), (["01/02/2020", "02/01/2020"], {"parse_dates": ["c"]})]
)
def test_a_frame_that_no_longer_shows_which_category_it_had_is_refused(train, save, categories, options):
    text = "c,y\n{},p\n{},q\n".format(*categories)
    with pytest.raises(InputError, match="as text"):
        train(text, categorical="c").predict(pd.read_csv(save(text), **options))


def test_a_frame_without_names_predicts_as_its_file(train, save):
    text = "7,1,0.5,p\n8,2,0.5,q\n9,3,0.5,p\n"
    model = train(text, drop=1, categorical=2)
    assert model.predict(pd.read_csv(save(text), header=None)).tolist() == list("pqp")


@pytest.mark.parametrize("scale", ["standard", "minmax", "maxabs"])
@pytest.mark.parametrize(
    ("rows", "far"),
    [("1,0\n2,0\n3,0\n", "2,5000\n"), ("1,7\n2,7\n3,7\n", "2,5000\n"), ("1:1\n1:2\n1:3\n", "1:2 2:5000\n")],
)
def test_scaling_does_not_hide_a_change_in_a_constant_feature(load, save, scale, rows, far):
    model = load(rows, label=False).fit(formulation="one_class", scale=scale, gamma=0.1)
    result = files.predict(model, save(far), decisions=True)
    assert result.lines == ["-1"]
    assert result.decisions == pytest.approx(model.b)  # Every kernel value is 0.


def test_a_preparation_of_format_1_keeps_its_meaning():
    saved = {"n_features": 2, "columns": [{"name": name, "role": "feature", "categories": None} for name in "ab"]}
    saved |= {"named": True, "first_index": None, "missing": "drop", "spellings": []}
    old = Preparation.from_json(saved | {"scale": "standard", "center": [1, 0], "spread": [2, 0]})
    assert old.transform([[5, 5000]]).tolist() == [[2, 0]]


def dumped(X, y, **options):
    return written(lambda file: dump_svmlight_file(X, y, file, **options))


def test_a_file_that_hides_its_index_base_from_a_model_from_python_is_refused(save):
    model, new = qpsvm.fit(np.eye(3), [5, 6, 7]), np.eye(3)[1:]
    with pytest.raises(InputError, match="--index-base"):
        files.predict(model, save(dumped(new, [6, 7])))
    assert files.predict(model, save(dumped(new, [6, 7])), form=Format(index_base=0)).lines == ["6", "7"]
    assert files.predict(model, save(dumped(new, [6, 7], zero_based=False))).lines == ["6", "7"]


@pytest.mark.parametrize(("trained", "predicted"), [(0, None), (None, 0), (0, 0)])
def test_two_files_from_zero_agree_though_only_one_uses_index_0(load, save, trained, predicted):
    X, new = np.eye(4)[1:], np.eye(4)[1:] + np.eye(4)[0] / 2
    fit = {"formulation": "epsilon_svr", "gamma": 0.5, "C": 100}
    with pytest.raises(InputError, match="train again with --index-base 0"):
        files.predict(load(dumped(X, [5, 6, 7])).fit(**fit), save(dumped(new, [0, 0, 0])))
    model = load(dumped(X, [5, 6, 7]), form=Format(index_base=trained)).fit(**fit)
    result = files.predict(model, save(dumped(new, [0, 0, 0])), form=Format(index_base=predicted))
    np.testing.assert_allclose(result.values, SVR(gamma=0.5, C=100, tol=1e-9).fit(X, [5, 6, 7]).predict(new), atol=1e-5)


def test_a_file_from_zero_suits_a_model_of_a_file_from_one(train, save):
    text, form = "5 0:1\n6 1:1\n", Format(index_base=0)
    assert files.predict(train("5 1:1\n6 2:1\n"), save(text), form=form).lines == ["5", "6"]
    model = train("5 1:1\n6 2:1\n", form=Format(index_base=1))
    assert files.predict(model, save(text + "6 1:1 2:0.1\n"), form=form).lines == ["5", "6", "6"]


@pytest.mark.parametrize("text", ["1\n", "1 \n+1 # zeros\n"])
def test_a_label_alone_is_a_row_of_zeros_to_a_model_of_a_libsvm_file(train, save, text):
    result = files.predict(train("-1 1:0.1\n1 1:0.9\n"), save(text))
    assert (set(result.lines), result.scores["accuracy"]) == ({"-1"}, 0)


def test_a_model_of_a_table_without_a_header_takes_a_doubtful_first_row_for_data(train, save):
    assert files.predict(train("0,0,p\n0,1,q\n"), save("0,1\n0,0\n")).lines == ["q", "p"]


def test_filling_uses_the_training_median_and_commonest_category(train, load, save):
    text = "x,c,y\n1,red,p\n2,blue,p\n9,red,q\n?,,q\n50,red,\n"
    assert load(text, missing="fill").X.tolist() == [[1, 0, 1], [2, 1, 0], [9, 0, 1], [2, 0, 1]]
    model, gaps = train(text, missing="fill", scale="standard"), "x,c\n,blue\n7,?\nNA,\n"
    expected = model.decision_function([[2, 1, 0], [7, 0, 1], [2, 0, 1]])
    result = files.predict(model, save(gaps), decisions=True)
    assert result.notes[0].startswith("filled 4 missing values")
    np.testing.assert_array_equal(result.decisions, expected)
    np.testing.assert_array_equal(model.decision_function(pd.read_csv(save(gaps))), expected)
    assert files.predict(model, save(gaps + "1,red\n"), missing="drop").lines == ["NA", "NA", "NA", "p"]


def test_filling_a_sparse_file_counts_its_zeros(train, load, save):
    text = "1 1:4 2:9\n1 1:6\n2 1:8\n2 1:nan 2:nan\n"
    assert load(text, missing="fill").X.toarray()[3].tolist() == [6, 0]
    model = train(text, missing="fill")
    assert files.predict(model, save("1:nan\n"), decisions=True).decisions == model.decision_function([[6, 0]])


def test_filling_needs_a_model_that_stored_the_values(model, save):
    with pytest.raises(InputError, match="Train it with --missing fill"):
        files.predict(model, save("size,colour\n,red\n"), missing="fill")


@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4, 5], [4, 0, 5, 1]], ids=["all rows", "some, shuffled"])
def test_libsvm_s_precomputed_kernel_files_give_scikit_learn_s_model(load, save, tmp_path, rows):
    points = np.random.default_rng(0).normal(size=(9, 3))
    K, y = points @ points[:6].T, np.array([1, 1, 1, -1, -1, -1])
    data = load(dumped(np.c_[np.arange(1, 7), K[:6]][rows], y[rows]))
    data.fit(kernel="precomputed").save(tmp_path / "model")
    model, new = qpsvm.load(tmp_path / "model"), save(dumped(np.c_[[7, 7, 7], K[6:]], [1, 1, 1]))
    theirs = SVC(kernel="precomputed", tol=1e-9).fit(K[np.ix_(rows, rows)], y[rows])
    expected = theirs.decision_function(K[6:, rows])
    np.testing.assert_allclose(files.predict(model, new, decisions=True).decisions, expected, atol=1e-5)
    np.testing.assert_allclose(model.decision_function(K[6:, rows]), expected, atol=1e-5)
    np.testing.assert_array_equal(model.predict(data.X), theirs.predict(K[np.ix_(rows, rows)]))


def test_a_precomputed_model_from_python_takes_libsvm_s_file(save):
    model = qpsvm.fit([[1, 3], [3, 9]], [-1, 1], kernel="precomputed")
    assert files.predict(model, save("-1 0:1 1:1 2:3\n1 0:0 1:3 2:9\n")).lines == ["-1", "1"]


def test_a_kernel_file_with_a_wrong_id_is_refused(load):
    with pytest.raises(InputError, match=r"Row 2 .* has 0:7"):
        load("-1 0:1 1:1 2:3\n1 0:7 1:3 2:9\n").fit(kernel="precomputed")


@pytest.mark.parametrize("text", ["007,100,grey\n", "007,100,grey,нет\n", "colour,size,1\ngrey,100,007\n"])
def test_a_kept_column_is_as_it_was_typed_and_never_a_feature(model, save, text):
    result = files.predict(model, save(text), keep="1")
    assert (result.kept, result.lines) == ({"1": ["007"]}, ["нет"])


def test_a_kept_column_without_a_name_is_a_new_id_or_a_feature_as_the_label_shows(train, save):
    model = train("0,5,1\n5,0,2\n")
    assert files.predict(model, save("77,5,0\n78,0,5\n"), keep=1).lines == ["2", "1"]
    with pytest.raises(InputError, match="--label 3"):
        files.predict(model, save("0,5,1\n5,0,2\n"), keep=1)
    assert files.predict(model, save("0,5,1\n5,0,2\n"), keep=1, label=3).lines == ["1", "2"]
