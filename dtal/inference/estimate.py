"""What a fit learned, as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from dtal.data.labels import LabelData
from dtal.inference.arranging import make_batch, relabelled
from dtal.inference.batch import Batch
from dtal.inference.crossfit import Classifier
from dtal.inference.likelihood import Draw
from dtal.inference.own_classifier import Lessons
from dtal.models.base import LabelModel

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Estimate:
    """S = chains × draws values of a model's parameters; S is 1 for a point estimate.

    Attributes:
        annotators: the annotators that were fitted, in the parameters' order.
        truth, vote: (S, ...) what the truth model's and annotator model's priors returned.
        latent: (chains, draws, ...) each site's unconstrained value, to start again from.
        workload, overlap: those of the `Space` that set the units of ``latent``.
        classifier, held_out: the cross-fitted classifier and its (N, K) logits, if used.
        scaling: what the vote features were standardised by, if used.
        tilt: (N, K) what its voters add to each item's class logits, if used.
        arranged: the fitted data with its batch, which is costly to build twice. Never stored.
        cache: what was derived from these values: a point's Laplace approximation, and draws.
    """

    method: str
    annotators: pd.Index
    truth: Arrays
    vote: Arrays
    latent: Arrays
    workload: np.ndarray
    history: np.ndarray
    problem: str
    diverging: np.ndarray
    classifier: Classifier | Lessons | None = None
    held_out: np.ndarray | None = None
    arranged: tuple[LabelData, Batch] | None = None
    scaling: np.ndarray | None = None
    overlap: float | None = None
    tilt: np.ndarray | None = None
    cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)"""
        return next(iter(self.latent.values())).shape[:2]

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def _draws(self) -> list[Draw]:
        def pick(arrays: Arrays, index: int) -> dict[str, torch.Tensor]:
            return {
                name: torch.tensor(value[index], device="cpu") for name, value in arrays.items()
            }

        return [Draw(pick(self.truth, i), pick(self.vote, i)) for i in range(len(self))]

    def draws(self, most: int | None = None) -> Iterator[Draw]:
        """Every draw, or at most ``most`` that are evenly spaced."""
        return iter(self._draws[:: -(-len(self) // (most or len(self)))])

    def only(self, index: int) -> "Estimate":
        """One of the draws, as a point estimate."""
        truth, vote = ({k: v[[index]] for k, v in half.items()} for half in (self.truth, self.vote))
        chain, draw = divmod(index, self.shape[1])
        latent = {name: value[chain, draw][None, None] for name, value in self.latent.items()}
        return replace(self, truth=truth, vote=vote, latent=latent)

    def resampled(self, picks: np.ndarray) -> "Estimate":
        """As many draws again, taken from these positions."""

        def by_chain(values: np.ndarray) -> np.ndarray:
            return values.reshape(len(self), *values.shape[2:])[picks].reshape(values.shape)

        truth, vote = ({k: v[picks] for k, v in half.items()} for half in (self.truth, self.vote))
        latent = {name: by_chain(value) for name, value in self.latent.items()}
        return replace(self, truth=truth, vote=vote, latent=latent)

    def slot(self, annotator: Any) -> int:
        """An annotator's row in the parameters. Anyone unknown gets the last."""
        return self._slots.get(str(annotator), len(self.annotators))

    @cached_property
    def _slots(self) -> dict[str, int]:
        return {str(name): slot for slot, name in enumerate(self.annotators)}

    def batch(self, model: LabelModel, data: LabelData) -> Batch:
        """Arrange the pool that was fitted, with any labels."""
        if self.arranged is not None:
            if self.arranged[0] is data:
                return self.arranged[1]
            if (batch := relabelled(model, *self.arranged, data)) is not None:
                return batch
        return make_batch(model, data, self.annotators, self.held_out, self.scaling, self.tilt)
