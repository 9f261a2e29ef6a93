"""Gold that was picked for its class says nothing of how common that class is.

Known positives and balanced control tasks are samples of p(x, votes | z). That is their usual
likelihood over p(z), the class's share of the other items. They still show how the crowd votes on
each class, and so how much of it the crowd misses.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dtal.data.labels import NO_GOLD
from dtal.inference.batch import Batch, grid_size
from dtal.inference.likelihood import Draw, log_prior
from dtal.models.base import LabelModel

_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class Quotas:
    """``counts`` (K,) of picked gold labels, and ``others``, items that stand for the rest."""

    model: LabelModel
    counts: Tensor
    others: Batch

    @classmethod
    def of(cls, model: LabelModel, batch: Batch) -> "Quotas | None":
        """None if no gold was picked."""
        if batch.picked is None or not (picked := batch.picked & (batch.gold != NO_GOLD)).any():
            return None
        weights = None if batch.weights is None else batch.weights[picked]
        counts = np.bincount(batch.gold[picked], weights, batch.classes)
        rows = np.flatnonzero(picked if picked.all() else ~picked)
        most = 1 if batch.alike else max(_CELLS // (batch.classes**2 * grid_size(model)), 1)
        others = batch.take_votes(slice(0)).take(rows[:: -(-len(rows) // most)])
        return cls(model, torch.tensor(counts * 1.0), others)

    def log_density(self, draw: Draw) -> Tensor:
        return -self.counts @ log_prior(self.model, draw, self.others).exp().mean(1).log()


def quotas_of(model: LabelModel, batch: Batch) -> list[Quotas]:
    """Those of this job and of the earlier ones."""
    return [found for job in (batch, *batch.earlier) if (found := Quotas.of(model, job))]
