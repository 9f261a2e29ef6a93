"""Hold the consensus classes near the votes' own shares, where the votes barely overlap.

With one vote an item, "all items are of one class, and the rest is error" explains the votes as
well as a good crowd does, and with a looser fit of each annotator it explains them better. A
consensus is what the votes say, so for a model with a ``link`` the vote shares count as a sample
of its classes. That sample fades with the square of an item's votes.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dtal.inference.batch import Batch
from dtal.inference.likelihood import Draw, has_link, log_truth
from dtal.models.base import LabelModel

_ITEMS_EACH = 10  # the pull toward one class grows with the annotators, and not with their votes
_SAMPLE = 256  # items whose features stand for all


@dataclass(frozen=True, eq=False)
class Anchor:
    """``counts`` (K,) of consensus classes, among voted items like the ``sample``."""

    model: LabelModel
    counts: Tensor
    sample: Batch

    @classmethod
    def of(cls, model: LabelModel, batch: Batch) -> "Anchor | None":
        """None without a link or votes, and where an earlier job has shown what the crowd is."""
        if not has_link(model) or batch.earlier:
            return None
        crowd = batch.by_source[0]
        tally = crowd.tally(crowd.label)
        votes, weights = np.einsum("nk->n", tally), 1.0 if batch.weights is None else batch.weights
        weights = weights * (votes > 0)
        if not (items := weights.sum()):
            return None
        inverse = 1 / np.maximum(votes, 1)
        each = weights * inverse / items
        size = each @ inverse * min(items, _ITEMS_EACH * (batch.annotators - 1))
        rows = np.flatnonzero(weights)
        rows = rows[:: -(-len(rows) // (_SAMPLE if batch.truth_x.shape[1] else 1))]
        sample = replace(crowd.take_votes(slice(0)).take(rows), weights=weights[rows])
        return cls(model, torch.tensor(size * (each @ tally)), sample)

    def log_density(self, draw: Draw) -> Tensor:
        prior = log_truth(self.model, draw, self.sample)
        if prior.shape[1] > 1:
            weights = torch.tensor(self.sample.weights)
            prior = (prior.exp() @ (weights / weights.sum())).log()
        return self.counts @ prior.flatten()
