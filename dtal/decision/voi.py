"""The default policy: buy the label with the most value of information for its price."""

import heapq
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dtal.data.labels import NO_GOLD
from dtal.decision import teaching
from dtal.decision.basket import Basket
from dtal.decision.lookahead import gain_per_vote, look_ahead
from dtal.decision.policy import Assessment, Memory, Policy, Query, State, score_table
from dtal.decision.prices import ANYONE, EXPERT
from dtal.decision.refitting import refreshed
from dtal.errors import InputError
from dtal.inference.fitting import ModelLike, resolve_model
from dtal.inference.posterior import Posterior

_DRAWS = 16  # of an svi or nuts posterior, in each decision
_START_ITEMS, _START_VOTES = 30, 3  # overlap, from which a cold start learns the crowd
_PATIENCE = 0.5  # a question is worth this much less for each one open on the same item
_NEAR_DISCOUNT = 0.1  # and this much less if one is open on a near-duplicate
_FREE = 1e-9  # stands in for a price of zero


@dataclass(frozen=True)
class Voi(Policy):
    """Value of information, on one posterior from features, votes and expert labels.

    Attributes:
        model, method: the label model and its fitter, as for `dtal.fit`.
        depth: how many votes ahead a vote is valued.
        teach: whether to credit what a label teaches the classifier and the annotator model.
        refit_growth: refit when the votes or the expert labels have grown by this share.
            In between, answers update the posterior at fixed parameters.
    """

    model: ModelLike = None
    method: str = "map"
    depth: int = 5
    teach: bool = True
    refit_growth: float = 0.15
    name = "voi"
    replay_batch = 25

    def __post_init__(self) -> None:
        if self.depth < 1 or self.refit_growth < 0:
            raise InputError("Voi needs a depth of 1 or more and a refit_growth of 0 or more.")

    def assess(self, state: State, memory: Memory) -> Assessment:
        model = resolve_model(self.model)
        posterior, memory = refreshed(
            state.data, model, self.method, state.seed, memory, self.refit_growth
        )
        return _Valuation(self, state, posterior, memory)


@dataclass(frozen=True, eq=False)
class _Offer:
    """One source of labels, valued on the items at ``rows``.

    Attributes:
        gains: (rows, 1 + depth) the item's own gain after each number of answers.
        credit: (rows,) the other items' gain from one answer.
        boost: a factor for what the answer teaches about a little-known annotator.
    """

    who: str
    price: float
    rows: np.ndarray
    gains: np.ndarray
    credit: np.ndarray
    boost: float = 1.0


class _Valuation(Assessment):
    def __init__(self, policy: Voi, state: State, posterior: Posterior, memory: Memory) -> None:
        self.policy, self.state, self.posterior = policy, state, posterior
        self.predictive = replace(posterior._predictive, most=_DRAWS)
        self.belief = self.predictive.belief()
        self.probabilities = self.belief.probabilities
        self.labels = (self.probabilities @ state.loss).argmin(axis=1)
        if "reach" not in memory.arrays:  # the costly part, renewed with each refit
            data = (
                state.data if posterior.model.truth.features != 0 else state.data.without_features()
            )
            errors = teaching.classifier_errors(data, self.belief.prior, self.probabilities)
            lesson = teaching.lesson(errors, self._regrets)
            arrays = {**memory.arrays, "variance": lesson.variance, "reach": lesson.reach}
            memory = replace(memory, arrays=arrays)
        self.memory = memory
        self.classifier = teaching.Lesson(memory.arrays["variance"], memory.arrays["reach"])

    @cached_property
    def _regrets(self) -> np.ndarray:
        """(N, K) each label's expected loss, beyond what even the truth would leave."""
        loss = self.state.loss
        return self.probabilities @ (loss - loss.min(axis=1, keepdims=True))

    @cached_property
    def _calibration(self) -> np.ndarray:
        data, from_votes = self.state.data, self.probabilities.copy()
        known = np.flatnonzero(data.gold != NO_GOLD)
        if len(known):
            batch = replace(self.predictive.batch.take(known), gold=np.full(len(known), NO_GOLD))
            from_votes[known] = replace(self.predictive, batch=batch).probabilities()
        return teaching.calibration_errors(data, self.belief.prior, from_votes)

    def doubt(self) -> np.ndarray:
        focus = np.eye(len(self.state.loss))[teaching.focus_class(self.probabilities)]
        return focus[:, :, None] * self._calibration[:, None, :]

    @cached_property
    def _offers(self) -> list[_Offer]:
        state = self.state
        names = [ANYONE, *(str(annotator.name) for annotator in state.prices.annotators), EXPERT]
        open_rows = {who: np.flatnonzero(state.available(who)) for who in names}
        return [self._offer(who, rows) for who, rows in open_rows.items() if len(rows)]

    def _offer(self, who: str, rows: np.ndarray) -> _Offer:
        state, teach, price = self.state, self.policy.teach, self.state.prices.of(who)
        if who == EXPERT:
            information = teaching.impurity(self.probabilities[rows])
            calibration = teaching.lesson(self._calibration, self._regrets)
            credit = self.classifier.gain(information, rows) + calibration.gain(information, rows)
            return _Offer(who, price, rows, self._regrets[rows].min(axis=1), teach * credit)
        slot = None if who == ANYONE else self.posterior._slot(who)
        table, context = self.predictive.vote_table(slot), self.predictive.batch.context
        gains, information = look_ahead(
            self.belief, table, context, state.loss, self.policy.depth, rows
        )
        credit = teach * self.classifier.gain(information, rows)
        boost = 1.0
        if slot is not None and teach:
            boost += 2 / np.sqrt(1 + self.predictive.estimate.workload[slot])
        return _Offer(who, price, rows, gains, credit, boost)

    def _gain(self, offer: _Offer, at: Any, pending: np.ndarray) -> np.ndarray:
        """The worth of one more answer on the offer's rows ``at``, given the pending votes."""
        items = offer.rows[at]
        waiting = pending[items]
        own = offer.gains[at]
        if offer.who != EXPERT:
            room = self.state.room[items] + self.state.pending_votes[items] - waiting
            own = gain_per_vote(own, waiting, room)
        return (own + offer.credit[at]) * offer.boost * _PATIENCE**waiting

    def scores(self) -> pd.DataFrame:
        tables = [score_table(np.empty(0, dtype=int), EXPERT, 0.0, np.empty(0), np.empty(0))]
        for offer in self._offers:
            gain = self._gain(offer, slice(None), self.state.pending_votes)
            score = gain / max(offer.price, _FREE)
            tables.append(score_table(offer.rows, offer.who, offer.price, gain, score))
        return pd.concat(tables, ignore_index=True)

    def choose(self, count: int, money: float) -> list[Query]:
        basket = Basket(self.state, money)
        for item, who in self._cold_start():
            if len(basket.queries) < count and basket.allows(item, who):
                basket.add(item, who)
        if len(basket.queries) < count:
            self._fill(basket, count)
        return basket.queries

    def _cold_start(self) -> list[tuple[int, str]]:
        """A few votes each on random items, so that the crowd's agreement can be seen."""
        state = self.state
        have = state.data.vote_counts + state.pending_votes
        if have.sum() >= _START_ITEMS * _START_VOTES:
            return []
        # These are bought blind, so only where a vote costs a tenth of what is at stake.
        worth = np.inf if state.loss_value is None else state.loss_value * self.risks.mean() / 10
        limit = min(worth, np.inf if state.prices.expert is None else state.prices.expert / 10)
        crowd = [offer for offer in self._offers if offer.who != EXPERT and offer.price <= limit]
        rng, wanted = state.rng(), []
        for item in state.seed_items(_START_ITEMS).tolist():
            able = [offer.who for offer in crowd if item in offer.rows]
            able += [ANYONE] * (_START_VOTES - 1) * (ANYONE in able)
            missing = max(_START_VOTES - have[item], 0)
            wanted += [(item, str(who)) for who in rng.permutation(able)[:missing]]
        return wanted

    def _fill(self, basket: Basket, count: int) -> None:
        """Lazy greedy: a score can only fall as the batch grows, so recheck just the best."""
        state, rng = self.state, self.state.rng()
        floor = 0.0 if state.loss_value is None else 1 / state.loss_value
        offers = [offer for offer in self._offers if basket.affords(offer.price)]
        heap: list[tuple[float, float, int, int, int]] = []
        for index, offer in enumerate(offers):
            scores = self._gain(offer, slice(None), basket.pending) / max(offer.price, _FREE)
            chance = rng.random(len(scores))  # ties go to chance, never to row order
            best = np.lexsort((chance, -scores.astype(np.float32)))[: 4 * count + 100]
            waiting = basket.pending[offer.rows[best]]
            keys = -scores[best].astype(np.float32), chance[best], np.full(len(best), index)
            heap += zip(*(k.tolist() for k in (*keys, best, waiting)), strict=True)
        heapq.heapify(heap)
        discounted = set()
        while heap and len(basket.queries) < count:
            key, chance_key, index, at, seen = heapq.heappop(heap)
            offer = offers[index]
            item = int(offer.rows[at])
            if -key <= floor:
                break
            if not basket.allows(item, offer.who):
                continue
            if seen == basket.pending[item]:
                if item not in discounted and basket.has_near_duplicate(item):
                    discounted.add(item)
                else:
                    basket.add(item, offer.who)
            score = self._gain(offer, [at], basket.pending)[0] / max(offer.price, _FREE)
            score *= _NEAR_DISCOUNT if item in discounted else 1
            entry = -float(np.float32(score)), chance_key, index, at, int(basket.pending[item])
            heapq.heappush(heap, entry)
