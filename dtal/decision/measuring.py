"""Expert questions that also measure: each is drawn with a known chance, and no item's is 0.

Gold that is chosen by doubt alone says nothing of the errors that the model is sure of.
"""

from collections.abc import Callable, Mapping
from functools import cache, cached_property

import numpy as np

from dtal.data.labels import EXPERT
from dtal.decision.policy import Measurement, Query, State

_LEAST_FREE = 0.02
_REPLICATES = 1000
_SURPRISE = 0.01


class Lottery:
    """Turns the best expert question into a draw, which most often is that question.

    A free draw falls on any open item alike. Its chance is ``suspicion``, that of a blind spot.
    After n expert questions it is at most 12 / (30 + n), and never under 2%.
    """

    def __init__(self, state: State, suspicion: Callable[[], float]) -> None:
        self._state, self._asked = state, int(state.settled.sum())
        self._suspicion = cache(suspicion)  # most batches have no expert question

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._state.seed, self._state.asked, 2])

    @cached_property
    def _open(self) -> np.ndarray:
        return self._state.available(EXPERT)

    def draw(self, best: int, busy: np.ndarray) -> Query:
        """``busy`` (N,) marks the items that have just been put to the crowd."""
        rows = np.flatnonzero(self._open & ~busy)
        free, most = _LEAST_FREE, 12 / (30 + self._asked)
        if most > free:  # the suspicion is costly with much gold, and then changes nothing
            free = max(free, min(self._suspicion(), most))
        chances = np.full(len(rows), free / len(rows))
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
    excess = losses - (blind * losses).sum(axis=1, keepdims=True)
    chance = np.random.default_rng(0).random((_REPLICATES, len(gold), 1))
    possible = (chance > blind.cumsum(axis=1)[:, :-1]).sum(axis=2)
    each = excess[np.arange(len(gold)), np.vstack([gold, possible])]
    totals = each @ factors
    return Measurement(float(totals[0]), _rare(totals), _rare(each.sum(axis=1)))


def _rare(totals: np.ndarray) -> bool:
    """Whether the first is above 0, and above nearly all the replicates that follow it."""
    return bool(totals[0] > 0 and (totals >= totals[0] - 1e-9).mean() < _SURPRISE)
