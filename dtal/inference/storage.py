"""Posteriors on disk: a NumPy archive of plain arrays with a JSON header. See docs/formats.md."""

import dataclasses
import json
import os
import zipfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dtal.data.features import Features, Transform
from dtal.data.labels import Earlier, LabelData
from dtal.errors import InputError
from dtal.inference.crossfit import Classifier
from dtal.inference.estimate import Arrays, Estimate
from dtal.inference.laplace import Laplace
from dtal.inference.own_classifier import Lessons
from dtal.inference.resolving import ModelLike, resolve_model
from dtal.io.files import replacing
from dtal.io.outputs import check_output
from dtal.models import Consensus, LabelModel, Neural
from dtal.models import __all__ as model_names
from dtal.specs import check_version, custom_names, describe, matches, rebuild

FORMAT = 11
MODEL_CLASSES = [
    kind
    for kind in map(vars(import_module("dtal.models")).get, model_names)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and kind is not Neural
]
_PLAIN = ("classes", "notes", "ordered", "answers", "leans", "vote_features")
_TABLES = ("roster", "panel")
_WORDS = ("numeric", "text", "terms")


def as_json(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value, default=str).encode(), dtype=np.uint8)


def from_json(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def prefixed(prefix: str, arrays: Mapping[str, Any]) -> Arrays:
    return {f"{prefix}/{name}": np.asarray(v) for name, v in arrays.items() if v is not None}


def section(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    start = f"{prefix}/"
    return {name[len(start) :]: value for name, value in arrays.items() if name.startswith(start)}


def pack_estimate(fit: Estimate) -> Arrays:
    header = {"method": fit.method, "annotators": fit.annotators.tolist(), "problem": fit.problem}
    header["overlap"] = fit.overlap
    names = "workload", "history", "diverging", "held_out", "scaling", "tilt"
    plain = {name: getattr(fit, name) for name in names}
    arrays = {"estimate": as_json(header), **prefixed("fit", plain)}
    for name in ("truth", "vote", "latent"):
        arrays |= prefixed(name, getattr(fit, name))
    if isinstance(fit.classifier, Classifier):
        arrays |= prefixed("classifier", vars(fit.classifier))
    elif fit.classifier is not None:
        arrays |= prefixed("lessons", vars(fit.classifier))
    return arrays | prefixed(
        "laplace", vars(fit.cache["laplace"]) if "laplace" in fit.cache else {}
    )


def unpack_estimate(arrays: Mapping[str, np.ndarray]) -> Estimate:
    header, classifier = from_json(arrays["estimate"]), section("classifier", arrays)
    parts: dict[str, Any] = {name: section(name, arrays) for name in ("truth", "vote", "latent")}
    parts |= section("fit", arrays)
    lessons, laplace = section("lessons", arrays), section("laplace", arrays)
    fit = Estimate(
        method=header["method"],
        annotators=pd.Index(header["annotators"]),
        problem=header["problem"],
        overlap=header.get("overlap"),
        classifier=Classifier(**classifier)
        if classifier
        else Lessons(**lessons)
        if lessons
        else None,
        **parts,
    )
    if laplace:
        fit.cache["laplace"] = Laplace(**laplace)
    return fit


def stored_model(spec: Any, given: ModelLike, path: object) -> Any:
    """The model that a file describes; one with the user's own classes must be given."""
    custom = custom_names(spec)
    if given is None and not custom:
        return rebuild(spec, MODEL_CLASSES)
    if given is None:
        raise InputError(
            f"{path} uses your own {' and '.join(custom)}, and a file holds no code. "
            "Pass the same model as model=..., or on the command line as --model module:name."
        )
    if not matches(spec, describe(resolve_model(given), MODEL_CLASSES)):
        raise InputError(f"{path} was made with another model: {json.dumps(spec)}.")
    return resolve_model(given)


def pack_data(data: LabelData) -> tuple[dict[str, Any], Arrays]:
    """JSON and arrays. The items' own columns and a user's transformer are left out."""
    header = {name: getattr(data, name) for name in _PLAIN}
    header |= {"items": data.items.tolist(), "annotators": data.annotators.tolist()}
    columns = ("item", "annotator", "label", "gold", "weights", "vote_values", "picked")
    arrays = prefixed("data", {name: getattr(data, name) for name in columns})
    if data.features is not None:
        transform, matrix = dict(vars(data.features.transform)), data.features.matrix
        header["transform"] = {name: transform.pop(name).tolist() for name in _WORDS}
        arrays |= prefixed("transform", transform | {"encoder": None})
        if sparse.issparse(matrix):
            arrays |= _pack_sparse("sparse", matrix)
        else:
            arrays["dense"] = matrix
        if data.features.echoes is not None:
            arrays |= _pack_sparse("echoes", data.features.echoes)
    tables = {name: getattr(data, name) for name in _TABLES}
    header |= {name: table.to_dict("split") for name, table in tables.items() if table is not None}
    if data.earlier is not None:
        arrays |= prefixed("earlier", pack_earlier(data.earlier))
    return header, arrays


def unpack_data(header: dict[str, Any], arrays: Arrays) -> LabelData:
    parts: dict[str, Any] = {name: pd.Index(header[name]) for name in ("items", "annotators")}
    for name in set(_PLAIN) & set(header):
        parts[name] = tuple(header[name]) if isinstance(header[name], list) else header[name]
    parts |= {name: pd.DataFrame(**header[name]) for name in _TABLES if name in header}
    parts |= section("data", arrays)
    earlier = section("earlier", arrays)
    return LabelData(
        features=_features(header, arrays),
        earlier=unpack_earlier(earlier) if earlier else None,
        **parts,
    )


def pack_features(features: Features) -> Arrays:
    header, arrays = pack_data(LabelData.empty(pd.Index([]), (), features=features))
    if sparse.issparse(features.matrix):
        arrays["components"] = features.components  # quicker to read than to work out
    return arrays | {"header": as_json(header)}


def unpack_features(arrays: Arrays) -> Features | None:
    features = _features(from_json(arrays["header"]), arrays)
    if "components" in arrays:
        vars(features)["components"] = arrays["components"]
    return features


def pack_earlier(earlier: Earlier) -> Arrays:
    header, arrays = pack_data(earlier.data)
    logits = {"log_prior": earlier.log_prior, "held_out": earlier.held_out}
    return arrays | prefixed("job", logits) | {"header": as_json(header)}


def unpack_earlier(arrays: Arrays) -> Earlier:
    data = unpack_data(from_json(arrays["header"]), arrays)
    return Earlier(data, arrays["job/log_prior"], arrays.get("job/held_out"))


def write(model: LabelModel, data: LabelData, fit: Estimate, path: str | os.PathLike[str]) -> None:
    header, arrays = pack_data(data)
    header |= {"format": FORMAT, "model": describe(model, MODEL_CLASSES)}
    arrays |= pack_estimate(fit)
    header["entries"] = list(arrays)
    check_output(path, "posterior")
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, header=as_json(header), **arrays)  # type: ignore[arg-type]


def read(path: str | os.PathLike[str], model: ModelLike) -> tuple[LabelModel, LabelData, Estimate]:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    try:
        with file, np.load(file, allow_pickle=False) as archive:
            # NumPy stops at an array's end, which can be before the checksum is reached.
            if archive.zip.testzip() or any(part.comment for part in archive.zip.infolist()):
                raise zipfile.BadZipFile
            header = from_json(archive["header"])
            check_version(header["format"], FORMAT, path)
            arrays = dict(archive)
        if set(header.get("entries", ())) - set(arrays):
            raise zipfile.BadZipFile
        data, found = unpack_data(header, arrays), stored_model(header["model"], model, path)
        if header["format"] < 3 and type(found.annotators) is Consensus:
            then = dataclasses.replace(found.annotators, effect_nodes=9)
            found = dataclasses.replace(found, annotators=then)
        return found, data, unpack_estimate(arrays)
    except (InputError, MemoryError):
        raise
    except Exception:  # zipfile, zlib and NumPy each have their own
        raise InputError(f"{path} is not a saved dtal posterior, or it is damaged.") from None


def _features(header: dict[str, Any], arrays: Arrays) -> Features | None:
    if "transform" not in header:
        return None
    words = {name: np.array(header["transform"][name], dtype=object) for name in _WORDS}
    transform = Transform(**words, **section("transform", arrays))
    if "dense" in arrays:
        return Features(arrays["dense"], transform)
    return Features(_unpack_sparse("sparse", arrays), transform, _unpack_sparse("echoes", arrays))


def _pack_sparse(prefix: str, matrix: Any) -> Arrays:
    parts = ("data", "indices", "indptr", "shape")
    return prefixed(prefix, {name: getattr(matrix, name) for name in parts})


def _unpack_sparse(prefix: str, arrays: Arrays) -> Any:
    if not (parts := section(prefix, arrays)):
        return None
    matrix = sparse.csr_matrix(
        (parts["data"], parts["indices"], parts["indptr"]), tuple(parts["shape"])
    )
    matrix.check_format(full_check=True)
    return matrix
