"""Hold the consensus classes near the votes' own shares, where the votes barely overlap.

With one vote an item, "all items are of one class, and the rest is error" explains the votes as
well as a good crowd does, and with a looser fit of each annotator it explains them better. A
consensus is what the votes say, so for a model with a ``link`` the vote shares count as a sample
of its classes. That sample fades with the square of an item's votes.

Where annotators favour different classes, one class and unequal abilities explain that too, and in
a small pool the mode often lies there, at the edge of a wide posterior. So a point estimate, and
the Laplace approximation around it, get a ``firm`` anchor that does not fade. Samplers keep the
fading one, since a firm one would make the shares seem known.

With few votes from each annotator, a pool of any size can have that mode. So there is also a
``floor``, which grows with the pool, and acts only where one class leaves the others under half
of their share of the votes.

Features seldom take the anchor's place: a fit can as well put the few items that they favour in
one class, and all others in another. But single votes overstate a rare class, which features can
find. So the anchor gives way to them for two classes, unless the annotators differ much in
which of them they favour.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dtal.inference.batch import Batch
from dtal.inference.likelihood import Draw, has_link, log_truth
from dtal.models.base import LabelModel
from dtal.models.gap import lightness

_ITEMS_EACH = 10  # the pull toward one class grows with the annotators, and not with their votes
_FIRM = 100  # the items that a firm anchor is worth
_FLOOR = 0.75  # the share of the items that the floor is worth, if all annotators are light
_DIVIDED = 0.1  # the `partiality` from which the firm anchor and the floor have their full worth
_SAMPLE = 1000  # items whose features stand for all


@dataclass(frozen=True, eq=False)
class Anchor:
    """``shares`` (K,) of the votes, and the items that they are worth as anchor and as floor.

    Some ``items`` stand for all that have a vote.
    """

    model: LabelModel
    shares: Tensor
    size: float
    floor: float
    items: Batch

    @classmethod
    def of(cls, model: LabelModel, batch: Batch, firm: bool = False) -> "Anchor | None":
        """None without a link or votes, after an earlier job, or where features take its place."""
        features = batch.truth_x.shape[1]
        raw = features and model.truth.features != "held-out"
        if not has_link(model) or batch.earlier or raw:
            return None
        crowd = batch.by_source[0]
        tally = crowd.tally(crowd.label)
        votes, weights = np.einsum("nk->n", tally), 1.0 if batch.weights is None else batch.weights
        weights = weights * (votes > 0)
        if not (items := weights.sum()):
            return None
        inverse = 1 / np.maximum(votes, 1)
        each = weights * inverse / items
        shares, partial = each @ tally, partiality(crowd) if firm or features else 0.0
        if not (need := _need(shares, partial) if features else 1.0):
            return None
        size = each @ inverse * min(items, _ITEMS_EACH * (batch.annotators - 1))
        divided = min(partial / _DIVIDED, 1) if firm else 0.0
        size = max(size, min(items, _FIRM * divided))
        workload = torch.tensor(np.bincount(crowd.annotator) * 1.0)
        floor = _FLOOR * items * divided * float(lightness(workload) @ workload / workload.sum())
        rows = _spread_over(batch.truth_x[:, 0], weights) if features else np.arange(1)
        sample = replace(crowd.take_votes(slice(0)).take(rows), tilt=None)
        return cls(model, torch.tensor(shares), float(need * size), need * floor, sample)

    def log_density(self, draw: Draw) -> Tensor:
        each = log_truth(self.model, draw, self.items)
        prior = each.logsumexp(1) - math.log(each.shape[1]) if each.shape[1] > 1 else each.flatten()
        sample = self.size * self.shares @ prior
        if not self.floor:
            return sample
        rest = (1 - self.shares).clamp(min=1e-9)
        short = ((1e-12 - prior.expm1()) / (rest / 2)).clamp(max=1)
        return sample + self.floor * rest @ (short.log() + 1 - short)


def _need(shares: np.ndarray, partial: float) -> float:
    """How much of the anchor stays beside a classifier."""
    if len(shares) > 2:
        return 1.0
    return float(np.interp(partial, [_DIVIDED, 2 * _DIVIDED], [0, 1]))


def _spread_over(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows at even quantiles of some weighted values."""
    order, count = np.argsort(values, kind="stable"), min(int((weights > 0).sum()), _SAMPLE)
    below = weights[order].cumsum()
    return order[below.searchsorted((np.arange(count) + 0.5) / count * below[-1])]


def partiality(batch: Batch) -> float:
    """The share of the votes' variance that is due to who gave them: Cramér's V², less chance."""
    classes, k = batch.leaning(batch.label), batch.classes
    weights = None if batch.weights is None else batch.weights[batch.item][classes >= 0]
    cells = (batch.annotator * k + classes)[classes >= 0]
    table = np.bincount(cells, weights, batch.annotators * k).reshape(-1, k)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return 0.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    excess = ((table - expected) ** 2 / expected).sum() / (table.shape[1] - 1) - (len(table) - 1)
    return max(excess, 0) / max(table.sum() - len(table), 1)
