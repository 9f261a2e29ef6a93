"""Hold the consensus classes near the votes' own shares, where the votes barely overlap.

With one vote an item, "all items are of one class, and the rest is error" explains the votes as
well as a good crowd does, and with a looser fit of each annotator it explains them better. A
consensus is what the votes say, so for a model with a ``link`` the vote shares count as a sample
of its classes. That sample fades with the square of an item's votes. Features anchor the classes by
themselves, and better: single votes overstate a rare class.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dtal.inference.batch import Batch
from dtal.inference.likelihood import Draw, has_link, log_truth
from dtal.models.base import LabelModel

_ITEMS_EACH = 10  # the pull toward one class grows with the annotators, and not with their votes


@dataclass(frozen=True, eq=False)
class Anchor:
    """``counts`` (K,) of consensus classes. With no features, one ``item`` stands for all."""

    model: LabelModel
    counts: Tensor
    item: Batch

    @classmethod
    def of(cls, model: LabelModel, batch: Batch) -> "Anchor | None":
        """None without a link or votes, with features, and after an earlier job."""
        if not has_link(model) or batch.truth_x.shape[1] or batch.earlier:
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
        item = crowd.take_votes(slice(0)).take(np.arange(1))
        return cls(model, torch.tensor(size * (each @ tally)), item)

    def log_density(self, draw: Draw) -> Tensor:
        return self.counts @ log_truth(self.model, draw, self.item).flatten()
