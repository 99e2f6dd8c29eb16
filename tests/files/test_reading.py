"""A file as people save it gives the data of a clean one, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import re
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from saving import workbook, written
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from qpsvm import InputError, TooLargeError
from qpsvm.files import BUILT_IN, Format, read
from qpsvm.preparation import scaled

IRIS = load_iris()
X, Y = IRIS.data, IRIS.target_names[IRIS.target]
FRAME = pd.DataFrame(X, columns=["a", "b", "c", "d"]).assign(species=Y)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
SVM = "+1 1:0.5 3:-2\n-1 2:1.5\n+1\n-1 1:4 2:5 3:6\n"
SVM_X = [[0.5, 0, -2], [0, 1.5, 0], [0, 0, 0], [4, 5, 6]]


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("folder/data.csv", text)
    return buffer.getvalue()


def european(text, separator=";"):
    return text.replace(",", separator).replace(".", ",")


def with_row(text, number, row):
    lines = text.split("\n")
    lines[number - 1] = row
    return "\n".join(lines)


ANY_TEXT = {
    "as it is": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n"),
    "title": lambda text: "Measurements of 1936\n" + text,
    "title with a comma": lambda text: "Measurements, by Anderson\n\n" + text,
    "title with a time": lambda text: "Exported 12:30\nRows: 150\n" + text,
    "comments": lambda text: f"# one, two\n{text}# end\n",
    "fence": lambda text: f"```csv\n{text}```\n",
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zip": zipped,
}
ANY_TABLE = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "aligned": lambda text: "  " + text.replace(",", "   ").replace("\n", " \n  "),
    "decimal commas": european,
    "decimal commas and tabs": lambda text: european(text, "\t"),
    "decimal commas and spaces": lambda text: european(text, " "),
    "quoted decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r'"\1,\2"', text),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces": lambda text: text.replace(",", " , "),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "leading separator": lambda text: re.sub(r"(?m)^(?=.)", ",", text),
    "padded title": lambda text: "Report,,,,\nRows,150,,,\n,,,,\n" + text + ",,,,\n",
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "exponents": lambda text: re.sub(r"(\d)\.(\d)", r"+\1\2E-01", text),
    "percents": lambda text: re.sub(r"(\d)\.(\d)", r"\1\g<2>0%", text),
    "three decimals": lambda text: european(re.sub(r"\.\d", r"\g<0>00", text)),
    "no leading zero": lambda text: text.replace(",0.", ",."),
}
WHOLE = {
    "pandas index": FRAME.to_csv(),
    "pandas index twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "pandas index without a header": FRAME.to_csv(header=False),
    "pandas column numbers": "0,1,2,3,4\n" + BODY,
    "pandas column numbers and a label": "0,1,2,3,target\n" + BODY,
    "R write.table": FRAME.to_csv(sep=" ", index_label=False),
    "R row names": FRAME.set_axis([f"plant {i}" for i in range(150)]).to_csv(),
    "NumPy header": "# " + CLEAN,
    "units": f"{HEADER}\ncm,cm,cm,cm,\n{BODY}",
    "group names": "sepal,sepal,petal,petal,\n" + CLEAN,
    "colour codes": CLEAN.replace("setosa", "\x1b[32msetosa\x1b[0m", 1),
    "repeated names": "x,x,x,x,species\n" + BODY,
    "xlsx": written(FRAME.to_excel),
    "xlsx with a title": workbook(data=[["Irises"], [], *([None, *row] for row in [list(FRAME), *FRAME.values])]),
    "npz": written(lambda file: np.savez(file, X=X, y=Y)),
    "npz without names": written(lambda file: np.savez_compressed(file, Y, X)),
}


@pytest.mark.parametrize("text", [CLEAN, BODY], ids=["header", "no header"])
@pytest.mark.parametrize("how", ANY_TEXT | ANY_TABLE)
def test_a_resaved_table_holds_the_same_data(load, text, how):
    data = load((ANY_TEXT | ANY_TABLE)[how](text))
    np.testing.assert_array_equal(data.X, X)
    np.testing.assert_array_equal(data.y, Y)
    assert data.label == "species" or text is BODY


@pytest.mark.parametrize("how", WHOLE)
def test_other_programs_exports_hold_the_same_data(load, how):
    data = load(WHOLE[how])
    np.testing.assert_array_equal(data.X, X)
    np.testing.assert_array_equal(data.y, Y)


@pytest.mark.parametrize("text", [CLEAN, BODY], ids=["header", "no header"])
@pytest.mark.parametrize("how", ANY_TEXT | ANY_TABLE)
def test_a_long_resaved_table_holds_the_same_data(load, text, how):
    data = load((ANY_TEXT | ANY_TABLE)[how](text + BODY * 2))
    np.testing.assert_array_equal(data.X, np.tile(X, (3, 1)))
    np.testing.assert_array_equal(data.y, np.tile(Y, 3))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("5.4,abc,1.7,0.4,setosa", "Row 400, column 'b': 'abc' is not a number"),
        ("5.4,1e999,1.7,0.4,setosa", "Row 400, column 'b': '1e999' is not finite"),
        ("5.4,3_9,1.7,0.4,setosa", "Row 400, column 'b': '3_9'"),
        ("5.4,nan,1.7,0.4,setosa", "1 missing value .* row 400"),
        ("\n5.4,,1.7,0.4,setosa", "1 missing value .* row 401"),
        ("5.4,1.7,0.4,setosa", "Row 400 has 4 cells"),
        ("5,4,3.9,1.7,0.4,setosa", "Row 400 has 6 cells"),
        ('5.4,3.9,1.7,0.4,"setosa', "Row 400 has a stray or unclosed quote"),
        ('"5"4,3.9,1.7,0.4,setosa', "Row 400 has a stray or unclosed quote"),
        ("5.4,3.9,1.7,0.4,Setosa", "Row 400.*may be a slip"),
    ],
)
def test_a_fault_far_down_a_long_table_is_refused_with_its_row(load, row, message):
    with pytest.raises(InputError, match=message):
        load(with_row(CLEAN + BODY * 2, 400, row))


def test_the_last_row_of_a_long_table_can_settle_its_decimal_mark_header_and_labels(load):
    assert load("a\tb\ty\n" + "1.200\tNA\t0\n" + "1.200\t7\t0\n" * 300 + "3.400\t0,5\t1\n", drop="b").X[0, 0] == 1200
    assert load("a,y\n" + "1,0\n" * 300 + "2,+1.0\n").preparation.spell([0, 1]) == ["0", "+1.0"]
    assert len(load("1,rare\n" + "2,p\n3,q\n" * 150 + "1,rare\n").y) == 302
    assert len(load("a;y\n" + "1,5;p\n" * 300 + " ;\n2;q\n").y) == 301


LIBSVM_ONLY = {
    "tabs": lambda text: text.replace(" ", "\t"),
    "decimal commas": lambda text: text.replace(".", ","),
    "typeset minus": lambda text: text.replace("-", "\u2212"),
    "trailing comments": lambda text: text.replace("\n", " # 1:2, 3\n"),
    "qid": lambda text: re.sub(r"(?m)^\S+", r"\g<0> qid:7", text),
    "zero-based": lambda _: written(lambda file: dump_svmlight_file(np.array(SVM_X), [1, -1, 1, -1], file)),
}


@pytest.mark.parametrize("how", ANY_TEXT | LIBSVM_ONLY)
def test_a_resaved_libsvm_file_holds_the_same_data(load, how):
    data = load((ANY_TEXT | LIBSVM_ONLY)[how](SVM))
    assert data.X.toarray().tolist() == SVM_X
    assert data.y.tolist() == [1, -1, 1, -1]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\u202f234,5", "1'000"], [1234.5, 1000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1,000,000", "1,250"], [1e6, 1250]),
        (["$1,200.50", "(3.5)"], [1200.5, -3.5]),
        (["\u22122.5", "\uff11\uff12"], [-2.5, 12]),
        (["1.5D+02", "1,5e-1"], [150, 0.15]),
        (["1.234", "2.345"], [1.234, 2.345]),
    ],
)
def test_number_spellings_keep_their_values(load, cells, values):
    assert load("x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells)).X.ravel().tolist() == values


def test_another_column_settles_the_decimal_mark(load):
    assert load("a;b;y\n1.200;0,5;p\n3.400;1,5;q\n").X.tolist() == [[1200, 0.5], [3400, 1.5]]


def test_a_workbook_s_own_numbers_are_never_regrouped(load):
    assert load(workbook(s=[["a", "b", "y"], [1.234, "0,5", 0], [2.345, "1,5", 1]])).X[:, 0].tolist() == [1.234, 2.345]


REFUSALS = [
    (with_row(CLEAN, 7, "5.4,abc,1.7,0.4,setosa"), r"Row 7, column 'b': 'abc' is not a number"),
    (with_row(CLEAN, 2, "ca. 5,3.5,1.4,0.2,setosa"), r"Row 2, column 'a': 'ca. 5'"),
    (with_row(BODY, 1, "5.1,#DIV/0!,1.4,0.2,setosa"), r"Row 1, column '2': '#DIV/0!'"),
    (with_row(BODY, 1, "5.1,,,,"), r"4 missing values in 1 row"),
    (with_row(CLEAN, 7, "5.4,inf,1.7,0.4,setosa"), r"Row 7, column 'b': 'inf' is not finite"),
    (with_row(CLEAN, 7, "5.4,3_9,1.7,0.4,setosa"), r"'3_9' is not a number"),
    (with_row(CLEAN, 7, "5.4,NA,?,0.4,setosa"), r"2 missing values in 1 row .*row 7.*--missing drop"),
    (with_row(CLEAN, 7, "5.4,1.7,0.4,setosa"), r"Row 7 has 4 cells, but the header has 5"),
    (with_row(CLEAN, 7, "5,4,3.9,1.7,0.4,setosa"), r"Row 7 has 6 cells"),
    (with_row(BODY, 1, "5.1,3.5,0.2,setosa"), r"Row 1 has 4 cells"),
    (with_row(CLEAN, 7, '5.4,3.9,1.7,0.4,"setosa'), r"Row 7 has a stray or unclosed quote"),
    (with_row(CLEAN, 7, "5.4,3.9,1.7,0.4,Setosa"), r"Row 7.*'Setosa' may be a slip for 'setosa'"),
    (CLEAN + CLEAN, r"Row 152, column 'a': 'a' is not a number"),
    (CLEAN.replace(".", ","), r"Row 1 has 5 cells|the header has 5"),
    (re.sub(r"(?m)^\d\.\d", r"\g<0> cm", CLEAN), r"'5.1 cm' is not a number"),
    ("400,410,420,430,class\n" + BODY, r"--header"),
    ("x;y\n1,234;a\n2,500;b\n", r"'1,234' may be 1234 or 1.234.*--decimal"),
    ("x,y\n" + "1,0\n2,1\n" * 20 + "3,oops\n", r"Row 42, column 'y': 'oops'"),
    ("id,x,y\n" + "".join(f"P{i},{i % 7},{i % 2}\n" for i in range(30)), r"30 different texts.*--drop 'id'"),
    (CLEAN.replace("setosa", "sétosa").encode("cp1252"), r"Line 2 is not utf-8.*--encoding"),
    (HEADER, "no rows"),
    ("", "no data"),
    ("1\n2\n3\n", "No feature"),
    (gzip.compress(CLEAN.encode())[:-30], "cut short"),
    (workbook(one=[[1, 2]], two=[[3, 4]]), "one, two.*--sheet"),
    (written(lambda file: np.savez(file, X=X, y=Y[:5])), r"\(150, 4\).*\(5,\)"),
    (written(lambda file: np.savez(file, X=X, y=Y.astype(object))), "not Python objects"),
    ("# note\n1 1:1\n\n-1 1:abc\n1 1:2\n", r"Line 4: 'abc' is not a number"),
    ("1 1:1\n-1 2:1 1:1\n", r"Line 2: .*ascend"),
    ("1 1:1\n-1 1:1,500\n", r"Line 2: '1,500' is not a number"),
    ("1 1:1\n-1 1:inf\n", r"Row 2 holds an infinite"),
    ("1 1:1\n-1 1:nan\n", r"1 missing value in 1 row"),
    ("1 1:1\n-1 2000000000:1\n1 1:2\n", r"Line 2 has feature index 2,000,000,000"),
    ("1 1:1\n-1 99999999999999999999:1\n", r"Line 2: a feature index is beyond"),
]


@pytest.mark.parametrize(("content", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_a_doubtful_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_the_option_that_a_refusal_names_settles_it(load):
    assert load("x;y\n1,234;a\n2,500;b\n", form=Format(decimal=",")).X.ravel().tolist() == [1.234, 2.5]
    assert load("x,y\n1,я\n2,ю\n".encode("cp1251"), form=Format(encoding="cp1251")).y.tolist() == ["я", "ю"]
    assert len(load("400,410,420,430,class\n" + BODY, form=Format(header=True)).y) == 150
    assert len(load("400,410,420,430,class\n" + BODY, form=Format(header=False)).y) == 151
    assert load(workbook(one=[[1, 2]], two=[[3, 4]]), form=Format(sheet="two")).X.tolist() == [[3]]
    doors = load("doors,y\n2,a\n4,b\n5more,a\n", categorical="doors")
    assert doors.feature_names == ("doors=2", "doors=4", "doors=5more")


def test_text_columns_are_one_hot_encoded_after_incomplete_rows_go(load):
    data = load("y,colour,x\np,red,1\nq,None,2\nq,green,\np,red,3\n", label="Y", missing="drop")
    assert data.feature_names == ("colour=None", "colour=red", "x")
    assert data.X.tolist() == [[0, 1, 1], [1, 0, 2], [0, 1, 3]]
    assert "1 row with missing values" in str(data)


@pytest.mark.parametrize("header", ["", "cap,odour,class\n", "Mushrooms,,\ncap,odour,class\n"])
def test_a_table_of_only_text_keeps_every_row(load, header):
    assert load(header + "x,n,e\nb,f,p\nx,f,p\nb,n,e\n" * 2).y.tolist() == list("eppe" * 2)


def test_a_small_table_of_small_numbers_has_no_header(load):
    assert load("0,1,0\n1,2,1\n2,2,1\n").X.tolist() == [[0, 1], [1, 2], [2, 2]]


def test_commas_list_columns_unless_they_are_part_of_a_name(load):
    text = 'a,b,"a,b",c,y\n1,2,3,4,p\n'
    assert load(text, drop="a,b").X.tolist() == [[1, 2, 4]]
    assert load(text, drop="a, c").X.tolist() == [[2, 3]]


def test_composed_and_decomposed_accents_are_one_class(load):
    assert set(load(f"x,y\n1,é\n2,{unicodedata.normalize('NFD', 'é')}\n3,o\n").y) == {"é", "o"}


@pytest.mark.parametrize("label", ["species", " Species", 5, "5", -1, "-1"])
def test_a_column_goes_by_name_or_by_number_from_one(load, label):
    data = load(CLEAN, label=label, drop=[1, "c"])
    np.testing.assert_array_equal(data.X, X[:, [1, 3]])
    np.testing.assert_array_equal(data.y, Y)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler()), ("minmax", MinMaxScaler((-1, 1))), ("maxabs", MaxAbsScaler())]
)
def test_scaling_is_scikit_learn_s(load, scale, scaler):
    np.testing.assert_allclose(scaled(load(CLEAN).X, scale), scaler.fit_transform(X), atol=1e-13)
    rows = sparse.csr_array(scaled(load(SVM).X, scale)).toarray()
    np.testing.assert_allclose(rows, scaler.fit_transform(SVM_X), atol=1e-13)
    assert np.isfinite(scaled(load("0.1,1e200,a\n0.1,3e200,b\n0.1,2e200,b\n").X, scale)).all()


def test_a_wide_file_stays_sparse_or_is_refused_before_it_is_filled_in(load, monkeypatch):
    monkeypatch.setenv("QPSVM_MEMORY_GIB", "0.05")
    wide = "1 1:2 62061:4\n-1 2:1\n" * 100
    assert scaled(load(wide).X, "maxabs").nnz == 300
    with pytest.raises(TooLargeError, match=r"200 x 62,061.*maxabs"):
        load(wide).fit(scale="standard")


def test_built_in_sets_have_their_published_sizes():
    sizes = [(569, 30), (150, 4), (178, 13), (1797, 64), (442, 10), (4, 2), (200, 2)]
    assert [read(name).X.shape for name in BUILT_IN] == sizes
    np.testing.assert_array_equal(read("iris").X, X)
