"""A model's state is plain arrays and a header of plain values. Its file is a NumPy .npz archive of those."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from qpsvm import memory
from qpsvm._util.arrays import checked_csr, is_sparse, read_only
from qpsvm._util.atomic import replacing
from qpsvm.errors import InputError, TooLargeError
from qpsvm.kernel.functions import Kernel
from qpsvm.models.expansion import Expansion
from qpsvm.models.formulations import Settings
from qpsvm.preparation import Preparation
from qpsvm.qp.certificate import Certificate
from qpsvm.solving.protocol import Claim
from qpsvm.solving.solution import Attempt, Convexity, Solution, Status, Timings
from qpsvm.solving.solutions import Solutions

FORMAT, VERSION = "qpsvm-model", 2
ALWAYS_UNPACKED, MOST_EXPANSION = 1 << 20, 100
"""A member may unpack to 1 MiB plus so many times the file's size. `write` compresses nothing, but a user may."""
JSON_COPIES = 32
"""Python's objects take up to so many times the bytes of their JSON."""
_CSR = ("data", "indices", "indptr")
_EXPANSION = ("support", "vectors", "shift", "coefficients", "bias", "weights")
_ARRAYS = (*_EXPANSION, "classes", "support_classes", "sigmoids", "alpha", "witnesses", "columns")
_IMPORTED = ("first_index", "label_order", "extras")


def to_state(model: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the arrays of a model's fields."""
    f = model["expansion"]
    arrays = {name: getattr(f, name) for name in _EXPANSION}
    arrays |= {name: model[name] for name in ("classes", "support_classes", "sigmoids")}
    header = {
        "format": FORMAT,
        "version": VERSION,
        **{name: model[name] for name in ("formulation", "n_features", "feature_names")},
        "kernel": dict(vars(f.kernel)),
        "labels": None,
        "preparation": None if model["preparation"] is None else model["preparation"].to_json(),
    }
    if solutions := model.get("solutions"):
        witnesses = [each.w for each in solutions if each.w is not None]
        arrays["alpha"] = np.concatenate([each.alpha for each in solutions])
        arrays["witnesses"] = np.array(witnesses) if witnesses else None
        header |= {"n_rows": model["n_rows"], "settings": asdict(model["settings"])}
        header["solutions"] = [_state(each) for each in solutions]
    else:
        header["libsvm"], arrays["columns"] = {name: model[name] for name in _IMPORTED}, model["columns"]
    return header, {name: array for name, array in arrays.items() if array is not None}


def write(path: str | os.PathLike[str], model: dict[str, Any]) -> None:
    header, arrays = to_state(model)
    if header["kernel"]["function"] is not None:
        raise InputError('A kernel function cannot be stored in a model file. Use pickle, or kernel="precomputed".')
    if "classes" in arrays and arrays["classes"].dtype.hasobject:  # Such an array would need pickle.
        header["labels"] = arrays.pop("classes").tolist()
    for label in header["labels"] or ():
        if isinstance(label, Enum) or not isinstance(label, (str, int, float, np.integer, np.floating, np.bool_)):
            raise InputError(f"Labels of type {type(label).__name__} cannot be stored. Use numbers or text, or pickle.")
    # Checksums do not cover an archive's list of members, and a model that had lost `shift` would still predict.
    header["arrays"] = list(arrays)
    arrays["header"] = np.frombuffer(json.dumps(header, default=lambda scalar: scalar.item()).encode(), np.uint8)
    plain: dict[str, Any] = {}
    for name, array in arrays.items():
        if is_sparse(array):
            plain |= {f"{name}.{part}": np.asarray(getattr(array, part)) for part in (*_CSR, "shape")}
        else:
            plain[name] = array
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **plain)


def _state(solution: Solution) -> dict[str, Any]:
    state = {name: value for name, value in vars(solution).items() if name not in ("alpha", "w")}
    return state | {
        "size": len(solution.alpha),
        "witness": solution.w is not None,
        "status": str(solution.status),
        "claim": str(solution.claim),
        "convexity": solution.convexity.name,
        "certificate": dict(vars(solution.certificate)),
        "raw": dict(vars(solution.raw)),
        "timings": dict(solution.timings),
        "attempts": [vars(each) | {"claim": str(each.claim)} for each in solution.attempts],
    }


def is_archive(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"PK"


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of the stored model."""
    from qpsvm.models.validation import check  # It loads pydantic.

    with open(path, "rb") as file:
        try:
            if not (size := os.fstat(file.fileno()).st_size):
                raise EOFError("the file is empty")
            archive = zipfile.ZipFile(file)
            member = partial(_member, archive, size)
            header = json.loads(member("header", copies=JSON_COPIES).tobytes())
            if header["format"] != FORMAT:
                raise KeyError("format")
            if not header["version"] > VERSION:
                check(fields := from_state(header, _arrays(header, archive.namelist(), member)))
                return fields | ({"solutions": Solutions.of(fields["solutions"])} if "solutions" in fields else {})
        except TooLargeError:
            raise
        except Exception as error:  # zipfile, NumPy and json have a dozen kinds between them.
            raise InputError(
                f"{path} is not a qpsvm model file or a LIBSVM one, or is truncated or damaged "
                f"({type(error).__name__}: {error}). Copy it again, or fit and save the model again. "
                "A pickle that you trust needs allow_pickle=True."
            ) from None
    raise _too_new(path, header)


def _member(archive: zipfile.ZipFile, file_size: int, name: str, copies: int = 2) -> Any:
    """One array of the archive. Nothing is unpacked before its size is known to be reasonable."""
    entry = archive.getinfo(f"{name}.npy")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile unpacks others without a limit.
        raise ValueError(f"{name} is compressed in a way that NumPy does not use")
    if entry.file_size > ALWAYS_UNPACKED + MOST_EXPANSION * file_size:
        raise ValueError(f"{name} would unpack to {entry.file_size:,} bytes, from a file of {file_size:,}")
    memory.require(copies * entry.file_size, f"Reading the model's {name}", "Load it where more memory is free.")
    with archive.open(entry) as stream:  # Read whole, so that the checksum is checked before NumPy trusts a shape.
        array = np.lib.format.read_array(io.BytesIO(stream.read(entry.file_size)), allow_pickle=False)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _too_new(what: object, header: dict[str, Any]) -> InputError:
    return InputError(
        f"{what} has format version {header['version']}, from a newer qpsvm; this one reads up to version {VERSION}. "
        "Upgrade qpsvm."
    )


def _arrays(header: dict[str, Any], members: list[str], member: Callable[[str], Any]) -> dict[str, Any]:
    """The arrays of a state. Any other member stays unread."""
    arrays = {name: member(name) for name in _ARRAYS if f"{name}.npy" in members}
    for name in ("vectors", "coefficients"):
        if name not in arrays:
            from scipy.sparse import csr_array

            parts, shape = tuple(member(f"{name}.{part}") for part in _CSR), tuple(member(f"{name}.shape"))
            arrays[name] = checked_csr(csr_array(parts, shape=shape), name)
            arrays[name].sum_duplicates()
    if lost := set(header["arrays"]) - set(arrays):
        raise KeyError(min(lost))
    if header["labels"] is not None:
        arrays["classes"] = np.array(header["labels"], object)
    return arrays


def from_state(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """The fields of a model. What version 1 lacks, such as `loss`, `witnesses` and `sigmoids`, has a default."""
    if header["version"] > VERSION:
        raise _too_new("The model", header)
    return {
        **{name: header[name] for name in ("formulation", "n_features")},
        **(_imported if "libsvm" in header else _solved)(header, arrays),
        "expansion": Expansion(
            Kernel(**header["kernel"]), arrays["support"], arrays["vectors"], arrays.get("shift"),
            arrays["coefficients"], arrays["bias"], arrays.get("weights"),
        ),
        **{name: arrays.get(name) for name in ("classes", "support_classes", "sigmoids")},
        "feature_names": header["feature_names"] and tuple(header["feature_names"]),
        "preparation": None if header["preparation"] is None else Preparation.from_json(header["preparation"]),
    }  # fmt: skip


def _imported(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    fields = {name: header["libsvm"][name] for name in _IMPORTED}
    return fields | {"label_order": tuple(fields["label_order"]), "columns": arrays["columns"]}


def _solved(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    alphas = np.split(arrays["alpha"], np.cumsum([state["size"] for state in header["solutions"]])[:-1])
    witnesses = iter(arrays.get("witnesses", ()))
    ws = [read_only(next(witnesses)) if state.get("witness") else None for state in header["solutions"]]
    solutions = tuple(map(_solution, alphas, ws, header["solutions"]))
    return {"n_rows": header["n_rows"], "settings": Settings(**header["settings"]), "solutions": solutions}


def _solution(alpha: Any, w: Any, stored: dict[str, Any]) -> Solution:
    state = {name: value for name, value in stored.items() if name not in ("size", "witness")}
    for name in ("certificate", "raw"):
        state[name] = Certificate(**state[name] | {"multipliers": tuple(state[name]["multipliers"])})
    state["attempts"] = tuple(Attempt(**each | {"claim": Claim(each["claim"])}) for each in state["attempts"])
    state |= {"status": Status(state["status"]), "claim": Claim(state["claim"])}
    state["timings"] = Timings({phase: float(seconds) for phase, seconds in state["timings"].items()})
    state["convexity"], state["message"] = Convexity[state["convexity"]], str(state["message"])
    state["iterations"] = None if state["iterations"] is None else int(state["iterations"])  # A plug-in's own types.
    return Solution(read_only(alpha), w=w, **state)
