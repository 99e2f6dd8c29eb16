"""Damaged files give a result or one of qpsvm's errors. `--hypothesis-profile deep` tries twenty times as many."""

import io
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import settings
from saving import written
from scipy import sparse

from qpsvm import files
from qpsvm.errors import QPSVMError

TABLE = 'id,size,colour,y\n1,"1,200.5",red,p\n2,3e2,blue,q\n3,7,"a ""b""",p\n4,0.25,red,q\n'
PLAIN = "".join(f"{i % 7}.5,{i % 3},{i % 2}\n" for i in range(210))
TEXTS = {
    "tables": [
        TABLE,
        TABLE.replace("1,2", "12").replace(",", "\t"),
        "Title\na;b;y\ncm;kg;\n1,5;2;0\n3;4,5;1\n4,5;6,5;Total\n",
        PLAIN[:48],
        PLAIN,
    ],
    "libsvm": [
        "+1 1:0.5 3:-2 # a\n-1 2:1.5\n+1\n-1 qid:2 1:4 2:5 3:6\n",
        "-1 0:1 1:1 2:3\n1 0:2 1:3 2:9\n",
        "1:2\n2:1\n",
    ],
}
PIECES = [*",;\t| \n\r\"'#:.-+e%()?01\0\x1aé²٣", "", "\n\n", "NA", "nan", "inf", "1e999", "1e308", "1,234", "0:", "-1:"]
PIECES += [
    "9" * 30,
    "9" * 5000,
    " " * 3000,
    "#REF!",
    "Total",
    "qid:",
    "\ufeff",
    "\u2028",
    "\x85",
    "```",
    "Unnamed: 0",
    "# ",
]
OPTIONS = [
    {},
    {},
    {"missing": "drop"},
    {"missing": "fill"},
    {"label": False},
    {"label": 1},
    {"categorical": 1},
    {"drop": 2},
]
FORMS = [{}] * 6 + [{"header": True}, {"header": False}, {"decimal": ","}, {"separator": " "}, {"index_base": 0}]
NUMBERS = [-1, 0, 1, 2, 3, 7, 10**6, 2**31 - 1, -(2**31), 2**62]


def damaged_text(rng, text):
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        lines, at = text.split("\n"), rng.randrange(len(text) + 1)
        edits = [
            text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 4]) :],
            text[:at] + rng.choice(PIECES) + text[at:],
            text.replace(text[at : at + 1] or "\n", rng.choice(PIECES), 20),
            text[:at] if rng.random() < 0.5 else text[at:],
            "\n".join(rng.choices(lines, k=len(lines))),
        ]
        text = rng.choice(edits)
    return text.encode()


def damaged_array(rng, array):
    edited = array.astype(np.int64).ravel() if array.dtype.kind in "iu" and array.size else np.zeros(1, np.int64)
    edited[rng.randrange(edited.size)] = rng.choice(NUMBERS)
    other_type = np.zeros(array.shape, rng.choice(["?", "f2", "c8", "S2", "U1", "M8[D]", "u8", "i4,i4"]))
    return rng.choice([edited, edited, edited[1:], array[..., None], array.T, np.array(np.nan), other_type])


def damaged_npz(rng, X):
    arrays = {"X": X}
    if kind := rng.choice([None, "csr", "csc", "coo", "bsr", "dia"]):
        arrays = dict(
            np.load(io.BytesIO(written(lambda file: sparse.save_npz(file, sparse.coo_array(X).asformat(kind)))))
        )
    arrays["y"] = np.array([1, 2, 1, 2])
    for name in rng.choices(list(arrays), k=rng.choice([0, 1, 1, 2])):
        arrays[name] = damaged_array(rng, arrays[name])
    content = bytearray(written(lambda file: np.savez(file, **arrays)))
    for _ in range(rng.choice([0, 0, 1])):
        content[rng.randrange(len(content))] = rng.randrange(256)
    return bytes(content)


def fuzz(kind, seeds, path):
    """How often each outcome came, in reading a damaged file and in predicting it by the model of a sound one."""
    X, outcomes, models = np.array([[1.0, 0, 2], [0, 3, 0], [4, 5, 0], [0, 0, 6]]), Counter(), []
    for content in [text.encode() for text in TEXTS.get(kind, ())] or [
        written(lambda file: np.savez(file, X, [1, 2, 1, 2]))
    ]:
        path.write_bytes(content)
        data = files.read(path, missing="fill")
        models.append(data.fit(formulation="one_class" if data.y is None else "c_svc", scale="maxabs"))
    for seed in seeds:
        rng = random.Random(seed)
        k, form = rng.randrange(len(models)), files.Format(**rng.choice(FORMS))
        path.write_bytes(damaged_npz(rng, X) if kind == "npz" else damaged_text(rng, TEXTS[kind][k]))
        for action in ("read", "predict"):
            try:
                if action == "read":
                    assert_sound(files.read(path, form=form, **rng.choice(OPTIONS)))
                else:
                    assert files.predict(models[k], path, form=form, keep=rng.choice([(), (), 1])).lines
                outcomes[action] += 1
            except QPSVMError:
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"Seed {seed}: {path.read_bytes()[:300]!r}")
                raise
    return outcomes


def assert_sound(data):
    if sparse.issparse(data.X):
        data.X.check_format(full_check=True)
    assert np.isfinite(data.X.data if sparse.issparse(data.X) else data.X).all()
    assert data.y is None or data.y.shape == data.X.shape[:1]
    assert 0 not in data.X.shape
    assert str(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["tables", "libsvm", "npz"])
def test_a_damaged_file_gives_a_result_or_a_qpsvm_error(kind, tmp_path):
    outcomes = fuzz(kind, range(30 * settings().max_examples), tmp_path / "data")
    assert outcomes.keys() == {"read", "predict", "refused"}
