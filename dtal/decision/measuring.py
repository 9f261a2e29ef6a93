"""Expert questions that also measure: each is drawn with a known chance, and no item's is 0.

Gold that is chosen by doubt alone says nothing of the errors that the model is sure of.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from dtal.data.labels import EXPERT
from dtal.decision.policy import Assessment, Measurement, Query

_EVEN = 0.25  # the share of a free draw's chance that ignores the items' risks
_LEAST_FREE = 0.03
_REPLICATES = 1000
_SURPRISE = 0.01


class Lottery:
    """Turns the best expert question into a draw, which most often is that question.

    After n expert questions, a draw is free with the chance 2 / (5 + n), or at least 3%. A free
    draw can fall on any open item, more or less in proportion to its expected loss.
    """

    def __init__(self, view: Assessment) -> None:
        self._view, self._asked = view, int(view.state.settled.sum())

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._view.state.seed, self._view.state.asked, 2])

    @cached_property
    def _open(self) -> np.ndarray:
        return self._view.state.available(EXPERT)

    def draw(self, best: int, busy: np.ndarray) -> Query:
        """``busy`` (N,) marks the items that have just been put to the crowd."""
        rows = np.flatnonzero(self._open & ~busy)
        risks, free = self._view.risks[rows] + 1e-12, max(2 / (5 + self._asked), _LEAST_FREE)
        chances = free * (_EVEN / len(rows) + (1 - _EVEN) * risks / risks.sum())
        chances[rows == best] += 1 - free
        at = self._rng.choice(len(rows), p=chances)
        self._open[rows[at]] = False
        self._asked += 1
        return Query(int(rows[at]), EXPERT, float(1 / chances[at]))


def measure(
    weights: Mapping[int, float], gold: np.ndarray, blind: np.ndarray, loss: np.ndarray
) -> Measurement | None:
    """Weigh the model's errors on the drawn items by their inverse chances.

    Each draw gives a Horvitz-Thompson estimate for the items that were open then. Taking off the
    items that have had gold since leaves one for those that are open now.

    Args:
        weights: every item with gold, oldest first, and its inverse chance; 1 if it was not drawn.
        gold, blind: their classes (n,), and their probabilities (n, K) with the gold left out.
    """
    weight = np.array(list(weights.values()))
    drawn = weight > 1
    if not drawn.any():
        return None
    factors = (weight * drawn - drawn.cumsum()) / drawn.sum()
    losses = loss.T[(blind @ loss).argmin(axis=1)]
    excess = factors[:, None] * (losses - (blind * losses).sum(axis=1, keepdims=True))
    chance = np.random.default_rng(0).random((_REPLICATES, len(gold), 1))
    possible = (chance > blind.cumsum(axis=1)[:, :-1]).sum(axis=2)
    totals = excess[np.arange(len(gold)), np.vstack([gold, possible])].sum(axis=1)
    rare = (totals >= totals[0] - 1e-9).mean() < _SURPRISE
    return Measurement(float(totals[0]), bool(rare and totals[0] > 0))
