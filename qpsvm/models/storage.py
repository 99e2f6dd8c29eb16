"""The model file: a NumPy .npz archive of plain arrays, with everything else in one JSON header."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from dataclasses import asdict, fields
from enum import Enum
from math import isqrt
from typing import Any

import numpy as np

from qpsvm._util.arrays import is_sparse, read_only
from qpsvm._util.atomic import replacing
from qpsvm.errors import InputError
from qpsvm.kernel.functions import Kernel
from qpsvm.models.expansion import Expansion
from qpsvm.models.formulations import Settings
from qpsvm.preparation import Preparation
from qpsvm.qp.certificate import Certificate
from qpsvm.solving.protocol import Claim
from qpsvm.solving.solution import Attempt, Convexity, Solution, Status, Timings

FORMAT, VERSION = "qpsvm-model", 1
_CSR = ("data", "indices", "indptr")


def write(path: str | os.PathLike[str], model: dict[str, Any]) -> None:
    """Store a model's fields."""
    f, classes, solutions = model["expansion"], model["classes"], model["solutions"]
    if f.kernel.function is not None:
        raise InputError('A kernel function cannot be stored in a model file. Use pickle, or kernel="precomputed".')
    as_objects = classes is not None and classes.dtype.hasobject  # Such an array would need pickle.
    for label in classes if as_objects else ():
        if isinstance(label, Enum) or not isinstance(label, (str, int, float, np.integer, np.floating, np.bool_)):
            raise InputError(f"Labels of type {type(label).__name__} cannot be stored. Use numbers or text, or pickle.")
    header = {
        "format": FORMAT,
        "version": VERSION,
        **{name: model[name] for name in ("formulation", "n_rows", "n_features", "feature_names")},
        "settings": asdict(model["settings"]),
        "kernel": asdict(f.kernel),
        "compiled": f.compiled,
        "labels": classes.tolist() if as_objects else None,
        "preparation": None if model["preparation"] is None else model["preparation"].to_json(),
        "solutions": [{**_state(each), "size": len(each.alpha)} for each in solutions],
    }
    arrays = {name: getattr(f, name) for name in ("support", "vectors", "shift", "coefficients", "bias")}
    arrays |= {"classes": None if as_objects else classes, "support_classes": model["support_classes"]}
    arrays["alpha"] = np.concatenate([each.alpha for each in solutions])
    # Checksums do not cover an archive's list of members, and a model that had lost `shift` would still predict.
    header["arrays"] = [name for name, array in arrays.items() if array is not None]
    arrays["header"] = np.frombuffer(json.dumps(header, default=lambda scalar: scalar.item()).encode(), np.uint8)
    plain: dict[str, Any] = {}
    for name, array in arrays.items():
        if is_sparse(array):
            plain |= {f"{name}.{part}": np.asarray(getattr(array, part)) for part in (*_CSR, "shape")}
        elif array is not None:
            plain[name] = array
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **plain)


def _state(solution: Solution) -> dict[str, Any]:
    state = {field.name: getattr(solution, field.name) for field in fields(solution) if field.name != "alpha"}
    state |= {name: asdict(state[name]) for name in ("certificate", "raw")}
    return state | {"attempts": [asdict(each) for each in solution.attempts], "convexity": solution.convexity.name}


def is_archive(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"PK"


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of the stored model."""
    with open(path, "rb") as file:
        try:
            if (damaged := zipfile.ZipFile(file).testzip()) is not None:  # Before NumPy trusts an array's stated size.
                raise zipfile.BadZipFile(f"bad checksum for {damaged}")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["format"] != FORMAT:
                    raise KeyError("format")
                if header["version"] <= VERSION:
                    return _fields(header, dict(archive))
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            KeyError,
            ValueError,
            TypeError,
            RuntimeError,
        ) as error:
            raise InputError(
                f"{path} is not a qpsvm model file, or is truncated or damaged ({type(error).__name__}: {error}). "
                "Copy it again, or fit and save the model again. A pickle that you trust needs allow_pickle=True."
            ) from None
    raise InputError(
        f"{path} has format version {header['version']}, from a newer qpsvm; this one reads up to version {VERSION}. "
        "Upgrade qpsvm."
    )


def _fields(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    for name in ("vectors", "coefficients"):
        if name not in arrays:
            from scipy.sparse import csr_array

            shape = tuple(arrays[f"{name}.shape"].tolist())
            arrays[name] = csr_array(tuple(arrays[f"{name}.{part}"] for part in _CSR), shape=shape)
            arrays[name].check_format()  # The compiled loops trust the indices.
    if header["labels"] is not None:
        arrays["classes"] = np.array(header["labels"], object)
    _check_shapes(header, arrays)
    alphas = np.split(arrays["alpha"], np.cumsum([state.pop("size") for state in header["solutions"]])[:-1])
    return {
        **{name: header[name] for name in ("formulation", "n_rows", "n_features")},
        "settings": Settings(**header["settings"]),
        "expansion": Expansion(
            Kernel(**header["kernel"]), arrays["support"], arrays["vectors"], arrays.get("shift"),
            arrays["coefficients"], arrays["bias"], header["compiled"],
        ),
        "solutions": tuple(map(_solution, alphas, header["solutions"])),
        "classes": arrays.get("classes"),
        "support_classes": arrays.get("support_classes"),
        "feature_names": header["feature_names"] and tuple(header["feature_names"]),
        "preparation": None if header["preparation"] is None else Preparation.from_json(header["preparation"]),
    }  # fmt: skip


def _check_shapes(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    count, pairs, d = len(arrays["support"]), len(header["solutions"]), header["n_features"]
    shapes = {
        "vectors": (count, 0 if header["kernel"]["name"] == "precomputed" else d),
        "coefficients": (count, pairs) if pairs > 1 else (count,),
        "bias": (pairs,),
        "shift": (d,),
        "classes": (isqrt(2 * pairs) + 1,),
        "support_classes": (count,),
    }
    if set(header["arrays"]) - set(arrays) or any(n in arrays and arrays[n].shape != shapes[n] for n in shapes):
        raise ValueError("its arrays do not fit together")


def _solution(alpha: Any, state: dict[str, Any]) -> Solution:
    for name in ("certificate", "raw"):
        state[name] = Certificate(**state[name] | {"multipliers": tuple(state[name]["multipliers"])})
    state["attempts"] = tuple(Attempt(**each | {"claim": Claim(each["claim"])}) for each in state["attempts"])
    state |= {"status": Status(state["status"]), "claim": Claim(state["claim"]), "timings": Timings(state["timings"])}
    state["convexity"] = Convexity[state["convexity"]]
    return Solution(read_only(alpha), **state)
