"""What each open action is worth, and the best batch of them."""

import heapq
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from dtal.data.labels import ANYONE, EXPERT
from dtal.decision.basket import Basket
from dtal.decision.calibrating import Calibration, hedge
from dtal.decision.measuring import Lottery
from dtal.decision.policy import State, score_table
from dtal.decision.reuse import by_item
from dtal.decision.rules import Rule, gains_by, loss_reduction, loss_reductions
from dtal.decision.runs import best_rate
from dtal.decision.teaching import Teacher
from dtal.inference.belief import Belief
from dtal.inference.draws import draws_of
from dtal.inference.posterior import Posterior

DEPTH = 5
_DRAWS = 32
_WORK = 10_000_000  # the most draws × (items + annotators) × classes² in a decision
_PATIENCE = 0.5  # a question is worth this much less for each one open on the same item
_NEAR_DISCOUNT = 0.1  # and this much less if one is open on a near-duplicate
_FREE = 1e-9  # stands in for a price of zero


def belief_for_deciding(posterior: Posterior, draws: int = _DRAWS) -> Belief:
    """A belief with as many draws as a problem of this size can afford, and unrefined."""
    size = len(posterior.data.items) + len(posterior.estimate.annotators)
    affordable = _WORK * draws // (_DRAWS * size * len(posterior.data.classes) ** 2)
    count = int(np.clip(affordable // 2 * 2, 4, draws))
    sample = draws_of(posterior.model, posterior.data, posterior.estimate, count)
    return Belief(posterior.predictive, posterior.data, sample)


@dataclass(frozen=True, eq=False)
class Offer:
    """One source of labels, valued on the items at ``rows``.

    Attributes:
        gains: (rows, depth) the item's own gain after each number of answers.
        thrift: (rows,) how many times more a vote gains in a run that can stop early.
        credit: (rows,) the other items' gain from one answer.
        boost: a factor for what the answer teaches about a little-known annotator.
    """

    who: str
    price: float
    rows: np.ndarray
    gains: np.ndarray
    thrift: np.ndarray
    credit: np.ndarray
    boost: float


def gain_per_vote(gains: np.ndarray, pending: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The best mean gain of a run of votes that follows the pending ones and fits the room."""
    gains = np.vstack([np.zeros(len(gains)), gains.T])
    run = np.arange(len(gains))[:, None] - pending
    base = gains[np.minimum(pending, len(gains) - 1), np.arange(len(pending))]
    return np.where((run > 0) & (run <= room), (gains - base) / np.maximum(run, 1), 0.0).max(axis=0)


def _run_values(loss: np.ndarray, room: np.ndarray, *runs: np.ndarray) -> np.ndarray:
    """(N, 1 + runs) an `Offer`'s ``thrift``, then its ``gains``."""
    gains = loss_reductions(runs, loss)
    fixed, thrift = gain_per_vote(gains, 0 * room, room), np.ones(len(room))
    if len(live := np.flatnonzero(fixed > 0)):
        ahead, fixed = [run.T.take(live, axis=2).T for run in runs], fixed[live]
        rate = best_rate(ahead, lambda joint: (loss.T @ joint).min(axis=-2), room[live], fixed)
        thrift[live] = rate / fixed
    return np.vstack([thrift, gains.T]).T


@dataclass(frozen=True, eq=False)
class Valuation:
    """A rule applied to a belief, for the actions that a state leaves open.

    Attributes:
        depth: how many votes ahead `loss_reduction` looks. Other rules value one answer.
        memo: where to keep each item's values for the next valuation.
    """

    belief: Belief
    state: State
    rule: Rule
    depth: int = DEPTH
    teacher: Teacher | None = None
    calibrate: bool = False
    memo: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def calibration(self) -> Calibration | None:
        wanted = self.calibrate and self.rule is loss_reduction
        return Calibration.of(self.belief, self.state) if wanted else None

    @cached_property
    def offers(self) -> list[Offer]:
        state = self.state
        names = [ANYONE, *(str(annotator.name) for annotator in state.prices.annotators), EXPERT]
        open_rows = {who: np.flatnonzero(state.available(who)) for who in names}
        return [self._offer(who, rows) for who, rows in open_rows.items() if len(rows)]

    def _offer(self, who: str, rows: np.ndarray) -> Offer:
        loss = self.state.loss
        credit, boost, thrift = np.zeros(len(rows)), 1.0, np.ones(len(rows))
        if self.rule is not loss_reduction:
            gains = gains_by(self.rule, self.belief, who, loss)[:, None]
        elif len(runs := self.belief.ahead(who, self.depth)) == 1:
            gains = loss_reductions(runs, loss)
        else:
            key = "runs", who, loss.tobytes()
            values = by_item(self.memo, key, partial(_run_values, loss), self._room, *runs)
            thrift, gains = values[rows, 0], values[:, 1:]
        if self.teacher is not None:
            credit, boost = self.teacher.credit(who, rows), self.teacher.boost(who)
        return Offer(who, self.state.prices.of(who), rows, gains[rows], thrift, credit, boost)

    @cached_property
    def _hedges(self) -> dict[str, np.ndarray]:
        if self.calibration is None:
            return {}
        crowd = (offer.who for offer in self.offers if offer.who not in self.calibration.gains)
        doubt = self.calibration.apart, self.calibration.spread, self._room
        return {
            who: by_item(
                self.memo, ("hedge", who), hedge, *doubt, *self.belief.ahead(who, self.depth)
            )
            for who in crowd
        }

    @cached_property
    def _room(self) -> np.ndarray:
        """(N,) the votes that each item can get, the pending ones included."""
        return self.state.room + self.state.pending_votes

    def _gain(self, offer: Offer, at: Any, pending: np.ndarray, gold: int | None = 0) -> np.ndarray:
        """The worth of one more answer on the offer's rows ``at``.

        It follows the ``pending`` votes, and ``gold`` more questions to experts.
        """
        items = offer.rows[at]
        waiting, own = pending[items], offer.gains[at, 0]
        if offer.who != EXPERT and self.rule is loss_reduction:
            room = self._room[items] - waiting
            own = gain_per_vote(offer.gains[at], waiting, room) * offer.thrift[at]
        if gold is not None and self.calibration and offer.who in self.calibration.gains:
            own = own + self.calibration.credit(offer.who, items, gold)
        elif gold is not None and offer.who in self._hedges:
            own = np.maximum(own, self._hedges[offer.who][items])
        return (own + offer.credit[at]) * offer.boost * _PATIENCE**waiting

    def scores(self, calibrated: bool = False) -> pd.DataFrame:
        """Every open action. Gold's credit for calibrating counts only if it is asked for."""
        tables = [score_table(np.empty(0, dtype=int), EXPERT, 0.0, np.empty(0), np.empty(0))]
        for offer in self.offers:
            gain = self._gain(
                offer, slice(None), self.state.pending_votes, 0 if calibrated else None
            )
            score = gain / max(offer.price, _FREE)
            tables.append(score_table(offer.rows, offer.who, offer.price, gain, score))
        return pd.concat(tables, ignore_index=True)

    def favourite(self) -> str | None:
        """Whose answer has the best score."""
        table = self.scores(calibrated=True)
        return table["annotator"][table["score"].idxmax()] if len(table) else None

    def fill(self, basket: Basket, count: int, lottery: Lottery | None = None) -> None:
        """Lazy greedy: a score can only fall as the batch grows, so recheck just the best."""
        state, rng = self.state, self.state.rng()
        floor = 0.0 if state.loss_value is None else 1 / state.loss_value
        offers = [offer for offer in self.offers if basket.affords(offer.price)]
        heap: list[tuple[float, float, int, int, int]] = []
        for index, offer in enumerate(offers):
            gains = self._gain(offer, slice(None), basket.pending)
            keys = -(gains / max(offer.price, _FREE)).astype(np.float32)
            chance = rng.random(len(keys))  # ties go to chance, never to row order
            best = _least(keys, chance, 4 * count + 100)
            waiting = basket.pending[offer.rows[best]]
            columns = keys[best], chance[best], np.full(len(best), index), best, waiting
            heap += zip(*(column.tolist() for column in columns), strict=True)
        heapq.heapify(heap)
        discounted, experts = set(), () if self.calibration is None else self.calibration.gains

        def to_experts() -> int:
            return sum(basket.load[who] for who in experts)

        def changes(offer: Offer, item: int) -> int:
            """Grows whenever the batch gains a question that lowers this one's score."""
            return int(basket.pending[item]) + (to_experts() if offer.who in experts else 0)

        while heap and len(basket.queries) < count:
            key, chance_key, index, at, seen = heapq.heappop(heap)
            offer = offers[index]
            item = int(offer.rows[at])
            if -key <= floor:
                break
            if not basket.allows(item, offer.who):
                continue
            if seen == changes(offer, item):
                if item not in discounted and basket.has_near_duplicate(item):
                    discounted.add(item)
                elif offer.who == EXPERT and lottery is not None:
                    basket.add(*lottery.draw(item, basket.pending > state.pending_votes))
                else:
                    basket.add(item, offer.who)
            score = self._gain(offer, [at], basket.pending, to_experts())[0]
            score *= (_NEAR_DISCOUNT if item in discounted else 1) / max(offer.price, _FREE)
            entry = -float(np.float32(score)), chance_key, index, at, changes(offer, item)
            heapq.heappush(heap, entry)


def _least(keys: np.ndarray, ties: np.ndarray, count: int) -> np.ndarray:
    """The positions of the ``count`` least keys, without sorting the rest."""
    rows = np.flatnonzero(keys <= np.partition(keys, last := min(count, len(keys)) - 1)[last])
    return rows[np.lexsort((ties[rows], keys[rows]))[:count]]
