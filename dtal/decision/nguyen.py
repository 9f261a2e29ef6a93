"""The decision-theoretic policy of Nguyen, Wallace and Lease (2015): Algorithm 2."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dtal.decision.majority_state import MajorityPolicy, MajorityState
from dtal.decision.policy import Assessment, Memory, Query, State, score_table
from dtal.decision.prices import ANYONE, EXPERT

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

    def assess(self, state: State, memory: Memory) -> Assessment:
        return NguyenState(self, state, memory)


def smoothed(reduction: np.ndarray, past: np.ndarray) -> np.ndarray:
    """Equation 9, for the past reductions P_0 ... P_(T-1) of one action."""
    if not len(past):
        return reduction
    return 0.5 * reduction + 0.5 * np.mean(past[::-1] * DECAY ** np.arange(1, len(past) + 1))


def selection_chances(scores: np.ndarray) -> np.ndarray:
    floored = np.maximum(scores, SCORE_FLOOR)
    return floored / floored.sum()


def inverse_weights(chances: np.ndarray) -> np.ndarray:
    """Equation 1, scaled so that uniform sampling gives 1, like the seed set."""
    return np.clip(1 / (chances * len(chances)), 1 / WEIGHT_CAP, WEIGHT_CAP)


class NguyenState(MajorityState):
    policy: Nguyen

    def __init__(self, policy: Nguyen, state: State, memory: Memory) -> None:
        super().__init__(policy, state, memory, weighted=policy.reweight)
        old = memory.arrays
        self.past = {who: old.get(f"past_{who}", np.empty(0)) for who in (ANYONE, EXPERT)}
        done = np.array([self.voted.sum(), (~self.voted & ~self.unlabelled).sum()])
        seeds = state.seed_items(policy.seed_items)
        arrays = dict(self.memory.arrays)
        if "loss" in old:
            # Share the fall in expected loss among the actions that were answered since.
            expert = done[1] - old["done"][1]
            crowd = done.sum() - old["done"].sum()
            for who, count in ((ANYONE, crowd), (EXPERT, expert)):
                each = (old["loss"] - self.expected_loss) / max(crowd + expert, 1)
                self.past[who] = np.append(self.past[who], [each] * int(count))
        if not (self.for_crowd[seeds].any() or state.pending_votes[seeds].any()):
            arrays |= {"loss": np.array(self.expected_loss), "done": done}
        arrays |= {f"past_{who}": past for who, past in self.past.items()}
        self.memory = replace(self.memory, arrays=arrays)

    def candidates(self, who: str) -> np.ndarray:
        mask = self.for_crowd if who == ANYONE else self.for_expert & self.voted
        return self.least_certain(self.probabilities, mask, self.policy.candidates or len(mask))

    def reductions(self, who: str, items: np.ndarray) -> np.ndarray:
        """CL - L[who, x] of Algorithm 2, for all of the items and labels in one computation."""
        if not len(items) or (who == EXPERT and self.policy.approximate_expert):
            return self.risks[items]
        k, loss = len(self.state.loss), self.state.loss
        rows, labels = np.repeat(items, k), np.tile(np.arange(k), len(items))
        own_after = loss[labels, labels] if who == EXPERT else self._crowd_risks(items)
        pool = np.flatnonzero(self.unlabelled)
        others = self.risks[pool].sum() - self.risks[rows] * (who == ANYONE)
        others_after = others
        if self.classifier is not None:
            position = np.searchsorted(pool, rows) if who == ANYONE else np.full(len(rows), -1)
            others_after = self.classifier.risks_after(
                self.x[pool], self.x[rows], labels, loss, position
            )
        fall = self.risks[rows] - own_after + others - others_after
        return (self.probabilities[items] * fall.reshape(-1, k)).sum(axis=1)

    def _crowd_risks(self, items: np.ndarray) -> np.ndarray:
        """(items × K,) an item's expected loss once the crowd's k votes all name a class."""
        predictive, k = self.posterior._predictive, len(self.state.loss)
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
            weights=None,
        )
        chances = self.crowd_probabilities(replace(predictive, batch=batch))
        return (chances * self.state.loss.T[labels]).sum(axis=1)

    @cached_property
    def _scored(self) -> list[tuple[np.ndarray, str, float, np.ndarray, np.ndarray]]:
        result = []
        for who in (ANYONE, EXPERT):
            items = self.candidates(who)
            gain = self.reductions(who, items)
            if self.policy.smooth:
                gain = smoothed(gain, self.past[who])
            result.append((items, who, self.cost(who), gain, gain / max(self.cost(who), 1e-9)))
        return result

    def scores(self) -> pd.DataFrame:
        return pd.concat([score_table(*row) for row in self._scored], ignore_index=True)

    def actions(self, count: int, money: float) -> list[Query]:
        affordable = [row for row in self._scored if row[2] <= money]
        options = [(item, who) for items, who, *_ in affordable for item in items.tolist()]
        if not options:
            return []
        scores = np.concatenate([row[4] for row in affordable])
        if not self.policy.sample:
            return [Query(*options[i]) for i in np.argsort(-scores, kind="stable")[:count]]
        chances = selection_chances(scores)
        weights = inverse_weights(chances)
        size = min(count, len(options))
        picks = self.state.rng().choice(len(options), size, replace=False, p=chances)
        return [Query(*options[i], float(weights[i])) for i in picks]
