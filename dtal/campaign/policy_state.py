"""A policy and its memory as they are kept in a campaign file."""

import io
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np

from dtal import __version__, specs
from dtal.decision.policy import Memory, Policy
from dtal.inference import storage
from dtal.inference.fitting import ModelLike, resolve_model
from dtal.policies import CATALOGUE

_CLASSES = [*CATALOGUE.values(), *storage.MODEL_CLASSES]


def describe_policy(policy: Any) -> Any:
    if policy.model is not None:
        policy = replace(policy, model=resolve_model(policy.model))
    return specs.describe(policy, _CLASSES)


def stored_policy(spec: Any, model: ModelLike, path: str) -> Policy:
    """The policy that a file describes. A model with the user's own classes must be given."""
    fields = dict(spec["fields"])
    stored = fields.pop("model")
    if stored is None and model is not None:
        stored = specs.describe(resolve_model(None), _CLASSES)
    policy = specs.rebuild(spec | {"fields": fields}, _CLASSES)
    return replace(policy, model=stored and storage.stored_model(stored, model, path))


def pack_memory(memory: Memory) -> bytes:
    arrays = storage.prefixed("policy", memory.arrays) | {"release": storage.as_json(__version__)}
    if memory.estimate is not None:
        arrays |= storage.pack_estimate(memory.estimate)
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def unpack_memory(state: bytes | None) -> Memory:
    """The cached memory, or an empty one if it is missing, damaged or from another release."""
    try:
        arrays = dict(np.load(io.BytesIO(state or b""), allow_pickle=False))
        if storage.from_json(arrays["release"]) == __version__:
            return Memory(storage.unpack_estimate(arrays), storage.section("policy", arrays))
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        pass
    return Memory()
