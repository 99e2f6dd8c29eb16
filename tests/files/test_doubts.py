"""No row or column is lost or invented in silence. What has two plausible readings is refused."""

import numpy as np
import pandas as pd
import pytest
from saving import book_of, workbook, written
from sklearn.datasets import load_iris

from qpsvm import InputError
from qpsvm.files import Format, read

IRIS = load_iris()
FRAME = pd.DataFrame(IRIS.data, columns=list("abcd")).assign(species=IRIS.target_names[IRIS.target])
BODY = FRAME.to_csv(index=False, header=False)
SHEET = [list(FRAME), *FRAME.values.tolist()]
SUMS, MEANS = IRIS.data.sum(axis=0).round(1).tolist(), IRIS.data.mean(axis=0).round(2).tolist()

REFUSED = {
    "multilabel": ("1,2 1:3\n1,3 1:4\n1 1:0\n2 1:1\n", "Line 1: .*multilabel"),
    "only multilabel": ("1,2,3 1:3 2:1\n1,3,4 1:4\n", "multilabel"),
    "multilabel far down": ("1 1:1\n" * 300 + "1,2 1:3\n", "Line 301: .*multilabel"),
    "a word for a label": ("cat 1:3\n1 1:0\n2 1:1\n", "Line 1: 'cat'"),
    "mostly damaged LIBSVM rows": ("1 1=3 2=4\n2 1=5 2=6\n1 1:0 2:1\n", "Line 1: .*LIBSVM"),
    "a row cut short": ("5.1,3.5\n" + BODY, "Row 1 has 2 cells"),
    "a lone number": ("5.1\n" + BODY, "Row 1 has 1 cell"),
    "another separator": ("5.1;3.5;1.4;0.2;setosa\n" + BODY, "Row 1 has 1 cell"),
    "words in a first row": ("low,high,n.d.,0.2,setosa\n" + BODY, "Row 1 may be names or data.*--header"),
    "limits for units": ("a,b,y\n<0.1,<0.1,r\n1,2,p\n3,4,q\n5,6,p\n", "Row 2, column 'a'"),
    "numbers like pandas'": ("0,1,2\n1,0,2\n2,2,1\n", "Row 1 may be names or data"),
    "a name that is also a category": ("colour,smoker\n" + "red,smoker\nblue,no\n" * 3, "Row 1 may be names"),
    "a counter": (FRAME.set_axis(range(1, 151)).to_csv(index_label="day"), "--drop 'day'.*--numeric 'day'"),
    "a false total": (workbook(s=[*SHEET, [1, 2, 3, 4, "Total"]]), "Row 152 is captioned as a total"),
    "failed formulas": (workbook(s=[*SHEET[:9], ["#REF!"] * 5, *SHEET[9:]]), "Row 10, column 'a': '#REF!'"),
    "failed formulas on top": (workbook(s=[SHEET[0], ["#REF!"] * 5, *SHEET[1:]]), "Row 2, column 'a': '#REF!'"),
    "a failed label": (workbook(s=[*SHEET, [1, 2, 3, 4, "#NAME?"]]), "Row 152, column 'species'.*failed formula"),
    "formulas without values": (workbook(s=[[1, 2, "=A1>1"], [3, 4, "=A2>1"]]), "Cell C1 has a formula but no value"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_what_could_be_data_is_never_passed_over(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("width", [3, 4, 9])
@pytest.mark.parametrize("index", [False, True])
def test_pandas_column_numbers_above_whole_numbers_are_a_header(load, width, index):
    rows = np.c_[np.random.default_rng(0).integers(9, size=(8, width - 1)), [0, 1] * 4]
    data = load(pd.DataFrame(rows).to_csv(index=index))
    np.testing.assert_array_equal(np.c_[data.X, data.y], rows)


def test_a_number_that_is_also_another_column_s_name_is_refused():
    frame = pd.DataFrame([[5, 6, 7], [8, 9, 1]])
    assert read(frame, label="1").y.tolist() == [6, 9]
    with pytest.raises(InputError, match="a name or a number"):
        read(frame, label=1)


@pytest.mark.parametrize("name", ["Id", "PassengerId", "sample_id", "No.", "index", "Row number", "uid", "Patient"])
@pytest.mark.parametrize("place", [0, 2])
def test_an_id_is_left_out_and_said(load, name, place):
    frame = FRAME.copy()
    frame.insert(place, name, np.random.default_rng(0).permutation(150) + 1 if place else range(1, 151))
    for data in (load(frame.to_csv(index=False)), read(frame)):
        np.testing.assert_array_equal(data.X, IRIS.data)
        assert f"dropped column {name} (row numbers)" in data.notes
    assert read(frame, numeric=name).X.shape == (150, 5)


@pytest.mark.parametrize(
    ("name", "values"), [("year", range(1870, 2020)), ("store_id", [1, 5, 9] * 50), ("acid", range(150))]
)
def test_a_feature_that_resembles_an_id_stays(name, values):
    assert read(pd.concat([pd.Series(values, name=name), FRAME], axis=1)).X[:, 0].tolist() == list(values)


@pytest.mark.parametrize(
    "last",
    [
        [[*SUMS, "Total"]],
        [["TOTAL:", *SUMS[1:], None]],
        [[*SUMS, "Yhteensä"]],
        [[], [*SUMS, None]],
        [[*SUMS, "Sum"], [*MEANS, "Average"]],
    ],
)
def test_totals_are_left_out_and_said(load, last):
    rows = [row or [None] * len(SHEET[0]) for row in SHEET + last]
    for content in (workbook(s=SHEET + last), pd.DataFrame(rows).to_csv(index=False, header=False)):
        data = load(content)
        np.testing.assert_array_equal(data.X, IRIS.data)
        assert "totals in row 15" in str(data)


def test_a_last_row_that_only_resembles_totals_stays(load):
    assert len(load("a,b,y\n1,1,p\n2,2,q\n3,3,r\n").y) == 3
    assert len(load("a,b,y\n1,1,p\n2,2,q\n3,3,p\n4,4,q\n10,10,p\n").y) == 5
    assert len(load("a,y\n1,average\n3,good\n2,average\n").y) == 3


@pytest.mark.parametrize("rows", [3, 300])
def test_aligned_columns_with_a_tab_before_the_last_are_split_at_both(load, rows):
    text = '18.0   8   307.0      3504.\t"ford, torino"\n25.0   4   ?          2046.\t"vw"\n' * rows
    data = load(text, label=1, drop=3)
    assert (data.X[:2].tolist(), data.y[:2].tolist()) == ([[8, 3504, 1, 0], [4, 2046, 0, 1]], [18, 25])


def test_a_table_of_tabs_may_have_a_column_of_spaced_numbers(load):
    assert load("phone\tx\ty\n020 79 18\t1\tp\n020 79 19\t2\tq\n", drop="phone").X.tolist() == [[1], [2]]


def test_a_class_that_dropping_removes_is_named(load):
    text = "a,b,y\n1,2,p\n2,3,p\n3,?,q\n"
    assert "removed the class 'q'" in str(load(text + "5,1,r\n", missing="drop"))
    with pytest.raises(InputError, match=r"removed the class 'q'.*--missing fill"):
        load(text, missing="drop")


def test_na_is_a_category_among_words_and_missing_among_codes(load):
    data = load("c,k,y\nNA,1,p\nEU,2,q\n?,1,p\nAS,NA,q\n", categorical="c,k", missing="drop")
    assert data.feature_names == ("c=EU", "c=NA", "k=1", "k=2")


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(load, state):
    book = book_of(lists=[[7, 8]], data=SHEET)
    book["lists"].sheet_state = state
    assert len(load(written(book.save)).y) == 150
    assert load(written(book.save), form=Format(sheet="lists")).y.tolist() == [8]
