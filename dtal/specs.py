"""Settings as JSON. Classes are looked up in a fixed list, so a file can run no code."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from dtal.errors import InputError

# The defaults of fields that old files lack, unless they are None.
_ADDED = {"measure": True, "calibrate": True, "effect_nodes": 6}


def describe(value: Any, known: Iterable[type]) -> Any:
    """JSON data for a value. A function, or an object of an unknown class, keeps only a name."""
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
    return {"custom": getattr(value, "__name__", type(value).__name__)}


def matches(stored: Any, described: Any) -> bool:
    """Whether two descriptions agree. A field that an earlier release lacked must be at rest."""
    if not (isinstance(stored, dict) and isinstance(described, dict)):
        return stored == described
    return all(
        matches(stored.get(key, _ADDED.get(key)), described.get(key)) for key in stored | described
    )


def custom_names(spec: Any) -> list[str]:
    """The classes in a description that only their author's code can rebuild."""
    if not isinstance(spec, dict):
        return []
    inside = [name for field in spec.get("fields", {}).values() for name in custom_names(field)]
    return [spec["custom"], *inside] if "custom" in spec else inside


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
