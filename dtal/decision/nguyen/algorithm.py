"""The decision-theoretic policy of Nguyen, Wallace and Lease (2015): Algorithm 2."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from dtal.data.labels import ANYONE, EXPERT
from dtal.decision.nguyen.majority_state import MajorityPolicy, MajorityState
from dtal.decision.policy import Assessment, Memory, Query, State, score_table

_ACTIONS = ANYONE, EXPERT
DECAY = 0.99  # λ of equation 9
SCORE_FLOOR = 1e-6  # a score can be zero or negative, but a probability cannot
WEIGHT_CAP = 10.0  # 1/p is unbounded; weights stay within this factor of uniform sampling's


@dataclass(frozen=True)
class Nguyen(MajorityPolicy):
    """The published policy. Each of its heuristics can be switched off.

    Attributes:
        candidates: score only this many least certain items for each action; None is all.
        approximate_expert: take an expert label's gain to be its own item's expected loss.
        smooth: mix in the gains that each action had before (equation 9).
        sample: choose in proportion to score, instead of the best.
        reweight: train with inverse-probability weights (equations 1 and 2).
    """

    candidates: int | None = 100
    approximate_expert: bool = True
    smooth: bool = True
    sample: bool = True
    reweight: bool = True
    name = "nguyen"
    remembers_choices = True

    def assess(self, state: State, memory: Memory) -> Assessment:
        return NguyenState(self, state, memory)


def smoothed(reduction: np.ndarray, past: np.ndarray) -> np.ndarray:
    """Equation 9, where ``past`` is the action's best predicted reduction at each earlier step."""
    if not len(past):
        return reduction
    return 0.5 * reduction + 0.5 * np.mean(past[::-1] * DECAY ** np.arange(1, len(past) + 1))


def selection_chances(scores: np.ndarray) -> np.ndarray:
    floored = np.maximum(scores, SCORE_FLOOR)
    return floored / floored.sum()


def inverse_weights(chances: np.ndarray) -> np.ndarray:
    """Equation 1, scaled so that uniform sampling gives 1, like the seed set."""
    return np.clip(1 / (chances * len(chances)), 1 / WEIGHT_CAP, WEIGHT_CAP)


class _Options(NamedTuple):
    """One action on its candidates: the item's own loss reduction, the whole, and that smoothed."""

    who: str
    cost: float
    items: np.ndarray
    own: np.ndarray
    predicted: np.ndarray
    gain: np.ndarray

    @property
    def score(self) -> np.ndarray:
        # One SGD step is noisy enough to predict that a label will harm the other items. It
        # cannot, in expectation, so an action keeps at least the gain on its own item.
        return np.maximum(self.gain, self.own) / self.cost


class NguyenState(MajorityState):
    policy: Nguyen

    def __init__(self, policy: Nguyen, state: State, memory: Memory) -> None:
        super().__init__(policy, state, memory, weighted=policy.reweight)
        self.past = {who: memory.arrays.get(f"past_{who}", np.empty(0)) for who in _ACTIONS}

    def candidates(self, who: str) -> np.ndarray:
        """The least certain items. A majority's uncertainty is its expected loss."""
        count = self.policy.candidates or len(self.labels)
        if who == ANYONE:
            return self.most(self.uncertainty, self.for_crowd, count)
        return self.most(self.risks, self.for_expert & self.voted, count)

    def reductions(self, who: str, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """CL - L[who, x] of Algorithm 2 for all items at once: their own share, and the pool's."""
        if not len(items) or (who == EXPERT and self.policy.approximate_expert):
            return self.risks[items], np.zeros(len(items))
        k, loss, chances = len(self.state.loss), self.state.loss, self.probabilities[items]
        rows, labels = np.repeat(items, k), np.tile(np.arange(k), len(items))
        after = loss[labels, labels] if who == EXPERT else self._crowd_risks(items)
        own = self.risks[items] - (chances * after.reshape(-1, k)).sum(axis=1)
        if self.classifier is None:
            return own, np.zeros(len(items))
        pool = np.flatnonzero(self.unlabelled)
        position = np.searchsorted(pool, rows) if who == ANYONE else np.full(len(rows), -1)
        after = self.classifier.risks_after(self.x[pool], self.x[rows], labels, loss, position)
        before = self.risks[pool].sum() - self.risks[items] * (who == ANYONE)
        return own, before - (chances * after.reshape(-1, k)).sum(axis=1)

    def _crowd_risks(self, items: np.ndarray) -> np.ndarray:
        """(items × K,) an item's expected loss once the crowd's k votes all name a class."""
        predictive, k = self.posterior.predictive, len(self.state.loss)
        pool, rows = predictive.batch, np.repeat(items, k)
        labels, cases = np.tile(np.arange(k), len(items)), np.repeat(np.arange(len(rows)), self._k)
        batch = replace(
            pool,
            truth_x=pool.truth_x[rows],
            context=pool.context[rows],
            gold=pool.gold[rows],
            item=cases,
            annotator=np.full(len(cases), pool.annotators - 1),
            label=labels[cases],
            vote_values=np.zeros((len(cases), pool.vote_values.shape[1])),
            weights=None,
            tilt=None if pool.tilt is None else pool.tilt[rows],
        )
        chances = self.crowd_probabilities(replace(predictive, batch=batch))
        return (chances * self.state.loss.T[labels]).sum(axis=1)

    @cached_property
    def _options(self) -> list[_Options]:
        result = []
        for who in _ACTIONS:
            items = self.candidates(who)
            own, others = self.reductions(who, items)
            gain = smoothed(own + others, self.past[who]) if self.policy.smooth else own + others
            result.append(_Options(who, max(self.cost(who), 1e-9), items, own, own + others, gain))
        return result

    def scores(self) -> pd.DataFrame:
        tables = [score_table(o.items, o.who, o.cost, o.gain, o.score) for o in self._options]
        return pd.concat(tables, ignore_index=True)

    def actions(self, count: int, money: float) -> list[Query]:
        options = [o for o in self._options if len(o.items) and self.cost(o.who) <= money]
        past = {f"past_{o.who}": np.append(self.past[o.who], o.predicted.max()) for o in options}
        self.memory = replace(self.memory, arrays={**self.memory.arrays, **past})
        queries = [Query(item, o.who) for o in options for item in o.items.tolist()]
        if not queries:
            return []
        scores = np.concatenate([o.score for o in options])
        if not self.policy.sample:
            return [queries[i] for i in np.argsort(-scores, kind="stable")[:count]]
        chances = selection_chances(scores)
        weights = inverse_weights(chances)
        picks = self.state.rng().choice(len(queries), min(count, len(queries)), False, chances)
        return [queries[i]._replace(weight=float(weights[i])) for i in picks]
