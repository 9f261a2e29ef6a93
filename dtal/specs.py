"""Settings as JSON. Classes are looked up in a fixed list, so a file can run no code."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from dtal.errors import InputError


def describe(value: Any, known: Iterable[type]) -> Any:
    """JSON data for a value. An object of a class that is not known keeps only its class name."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) in known:
        fields = {
            f.name: describe(getattr(value, f.name), known) for f in dataclasses.fields(value)
        }
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, Collection):
        return [describe(member, known) for member in value]
    return {"custom": type(value).__name__}


def custom_names(spec: Any) -> list[str]:
    """The classes in a description that only their author's code can rebuild."""
    if not isinstance(spec, dict):
        return []
    if "custom" in spec:
        return [spec["custom"]]
    return [name for field in spec["fields"].values() for name in custom_names(field)]


def rebuild(spec: Any, known: Iterable[type]) -> Any:
    if isinstance(spec, list):
        return tuple(rebuild(member, known) for member in spec)
    if not isinstance(spec, dict):
        return spec
    for kind in known:
        if kind.__name__ == spec.get("class"):
            return kind(**{name: rebuild(field, known) for name, field in spec["fields"].items()})
    raise InputError(f"The stored settings name a class that dtal does not have: {spec}.")


def check_version(found: int, supported: int, path: object) -> None:
    if found > supported:
        raise InputError(
            f"{path} was written by a newer dtal (format {found}; this release reads up to "
            f"{supported}). Upgrade dtal to open it."
        )
