"""The default policy: buy the label with the most value of information for its price."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dtal.data.labels import ANYONE, EXPERT, NO_GOLD, unpicked_gold
from dtal.decision.basket import Basket
from dtal.decision.blind_spots import spot_chances
from dtal.decision.measuring import Lottery, measure
from dtal.decision.policy import Assessment, Measurement, Memory, Policy, Query, State
from dtal.decision.refitting import refreshed
from dtal.decision.rules import Rule, resolve_rule
from dtal.decision.teaching import Teacher
from dtal.decision.valuation import DEPTH, Valuation, belief_for_deciding
from dtal.errors import InputError
from dtal.inference.belief import blind_probabilities
from dtal.inference.posterior import Posterior
from dtal.inference.resolving import ModelLike, model_for

_START_ITEMS, _START_VOTES = 30, 3  # overlap, from which a cold start learns the crowd
_START_GOLD = 20  # half as much as these first expert labels cost goes to such votes
_MOST_START_ITEMS = 400


@dataclass(frozen=True)
class Voi(Policy):
    """Value of information, on one posterior from features, votes and expert labels.

    Attributes:
        model, method: the label model and its fitter, as for `dtal.fit`.
        depth: how many votes ahead the default rule values a vote.
        teach: whether to credit what a label teaches the classifier and the annotator model.
        refit_growth: refit when the votes or the expert labels have grown by this share.
            In between, answers update the posterior at fixed parameters.
        acquisition: a function of (belief, who, loss), or the name of one of dtal's.
        measure: whether expert questions are drawn with a known chance, or always the best.
        calibrate: whether the default rule credits gold with what it shows about the crowd.
    """

    model: ModelLike = None
    method: str = "map"
    depth: int = DEPTH
    teach: bool = False
    refit_growth: float = 0.15
    acquisition: str | Rule | None = None
    measure: bool = True
    calibrate: bool = True
    name = "voi"
    replay_batch = 25

    def __post_init__(self) -> None:
        if self.depth < 1 or self.refit_growth < 0:
            raise InputError("Voi needs a depth of 1 or more and a refit_growth of 0 or more.")
        resolve_rule(self.acquisition)

    def assess(self, state: State, memory: Memory) -> Assessment:
        model = model_for(state.data, self.model)
        settings = model, self.method, state.seed, memory, self.refit_growth
        posterior, memory = refreshed(state.data, *settings, given=state.starting_gold)
        if (picked := posterior.data.picked) is not None:
            weights = {i: weight for i, weight in state.gold_weights.items() if not picked[i]}
            state = replace(state, data=replace(state.data, picked=picked), gold_weights=weights)
        return _View(self, state, posterior, memory)


class _View(Assessment):
    def __init__(self, policy: Voi, state: State, posterior: Posterior, memory: Memory) -> None:
        self.policy, self.state, self.posterior, self.memory = policy, state, posterior, memory

    @cached_property
    def probabilities(self) -> np.ndarray:  # type: ignore[override]
        return self.posterior.predictive.updated_probabilities()

    @cached_property
    def labels(self) -> np.ndarray:  # type: ignore[override]
        return (self.probabilities @ self.state.loss).round(9).argmin(axis=1)

    @cached_property
    def _valuation(self) -> Valuation:
        policy, belief = self.policy, belief_for_deciding(self.posterior)
        teacher = Teacher(self.posterior, belief, self.state.loss) if policy.teach else None
        rule, memo = resolve_rule(policy.acquisition), self.posterior.estimate.cache
        return Valuation(belief, self.state, rule, policy.depth, teacher, policy.calibrate, memo)

    def without_own_gold(self) -> tuple[np.ndarray, np.ndarray]:
        fitted, (rows, blind) = self.probabilities.copy(), self._blind
        fitted[rows] = blind
        return fitted, blind_probabilities(self._valuation.belief, rows)

    @cached_property
    def _blind(self) -> tuple[np.ndarray, np.ndarray]:
        """The items with gold that was not picked, and their probabilities without it."""
        rows = np.flatnonzero(unpicked_gold(self.state.data) != NO_GOLD)
        if not len(rows):
            return rows, np.empty((0, len(self.state.loss)))
        predictive = self.posterior.predictive
        blind = predictive.batch.take(rows).without_gold()
        return rows, replace(predictive, batch=blind).probabilities()

    @cached_property
    def _checked(self) -> tuple[np.ndarray, np.ndarray]:
        """The gold labels, oldest first, and their items' probabilities without them."""
        (rows, blind), order = self._blind, np.array(list(self.state.gold_weights), int)
        return self.state.data.gold[order], blind[rows.searchsorted(order)]

    @cached_property
    def measurement(self) -> Measurement | None:
        return measure(self.state.gold_weights, *self._checked, self.state.loss)

    def _suspicion(self) -> float:
        return 1 - spot_chances(*self._checked)[0]

    def scores(self) -> pd.DataFrame:
        return self._valuation.scores()

    def choose(self, count: int, money: float) -> list[Query]:
        basket = Basket(self.state, money)
        for item, who in self._cold_start():
            if len(basket.queries) < count and basket.allows(item, who):
                basket.add(item, who)
        if len(basket.queries) < count:
            lottery = Lottery(self.state, self._suspicion) if self.policy.measure else None
            self._valuation.fill(basket, count, lottery)
        return basket.queries

    def _cold_start(self) -> list[tuple[int, str]]:
        """A few votes each on random items, so that the crowd's agreement can be seen.

        A first few can make a useful crowd look useless, so more are bought while the
        expert is preferred.
        """
        state = self.state
        have = state.data.vote_counts + state.pending_votes
        # These are bought blind, so only where a vote costs a tenth of what is at stake.
        worth = np.inf if state.loss_value is None else state.loss_value * self.risks.mean() / 10
        limit = min(worth, np.inf if state.prices.expert is None else state.prices.expert / 10)
        crowd = [o for o in self._valuation.offers if o.who != EXPERT and o.price <= limit]
        due = _START_VOTES * _START_ITEMS - have.sum()
        dearest, labels = max((o.price for o in crowd), default=0), state.settled.sum()
        owed = min(labels, _START_GOLD) * state.prices.of(EXPERT) / 2 / (dearest or np.inf)
        if due + owed > 0 and labels and self._valuation.favourite() == EXPERT:
            due += owed
        if due <= 0:
            return []
        rng, wanted = state.rng(), list[tuple[int, str]]()
        for item in state.seed_items(_MOST_START_ITEMS).tolist():
            if len(wanted) >= due:
                break
            able = [offer.who for offer in crowd if item in offer.rows]
            able += [ANYONE] * (_START_VOTES - 1) * (ANYONE in able)
            missing = max(_START_VOTES - have[item], 0)
            wanted += [(item, str(who)) for who in rng.permutation(able)[:missing]]
        return wanted
