"""The seam between the loop and a policy."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from dtal.data.labels import ANYONE, EXPERT, NO_GOLD, LabelData
from dtal.decision.prices import Prices

if TYPE_CHECKING:
    from dtal.inference.estimate import Estimate
    from dtal.inference.posterior import Posterior


class Query(NamedTuple):
    """One label to buy. ``weight`` is the inverse of its chance to be chosen."""

    item: int
    who: str
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class State:
    """All that a policy may know. It holds the labels that were bought and no others.

    Attributes:
        loss: (K, K) indexed [true class, label].
        loss_value: what a unit of loss is worth in money, if that is known.
        skipped: the (item, who) of questions that were declined.
        weights: the sampling weight of each item that was asked about.
        asked: how many questions were ever asked, which varies the random choices.
        gold_weights: the items with gold, oldest first, each with its expert question's weight.
        starting_gold: the items that had gold before the first question.
    """

    data: LabelData
    loss: np.ndarray
    prices: Prices
    loss_value: float | None = None
    pending: Sequence[Query] = ()
    skipped: Collection[tuple[int, str]] = ()
    weights: Mapping[int, float] = field(default_factory=dict)
    seed: int = 0
    asked: int = 0
    gold_weights: Mapping[int, float] = field(default_factory=dict)
    starting_gold: Collection[int] = ()

    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.asked])

    def seed_items(self, count: int) -> np.ndarray:
        """The random items that every policy with this seed starts from."""
        # Salted, since a pool that was shuffled with the same small seed would come unshuffled.
        return np.random.default_rng([self.seed, 0, 0, 1]).permutation(len(self.data.items))[:count]

    @cached_property
    def pending_votes(self) -> np.ndarray:
        """(N,) the votes that were asked for and have not come back."""
        items = [query.item for query in self.pending if query.who != EXPERT]
        return np.bincount(np.array(items, dtype=int), minlength=len(self.data.items))

    @cached_property
    def settled(self) -> np.ndarray:
        """(N,) whether the expert has answered or been asked."""
        settled = self.data.gold != NO_GOLD
        settled[[query.item for query in self.pending if query.who == EXPERT]] = True
        return settled

    @cached_property
    def room(self) -> np.ndarray:
        """(N,) how many more votes each item can get."""
        limit = np.iinfo(np.int32).max if self.prices.max_votes is None else self.prices.max_votes
        return np.maximum(limit - self.data.vote_counts - self.pending_votes, 0)

    def available(self, who: str) -> np.ndarray:
        """(N,) the items that ``who`` can be asked about."""
        mask = ~self.settled
        mask[[item for item, name in self.skipped if name == who]] = False
        if who == EXPERT:
            return mask & (self.prices.expert is not None)
        mask &= self.room > 0
        if who == ANYONE:
            return mask & (self.prices.vote is not None)
        mask[self._taken(who)] = False
        items = next(a.items for a in self.prices.annotators if str(a.name) == who)
        if items is not None:
            mask &= self.data.items.astype(str).isin([str(item) for item in items])
        return mask & (self.capacity(who) > 0)

    def capacity(self, who: str) -> float:
        """How many more questions ``who`` will take."""
        limit = next((a.capacity for a in self.prices.annotators if str(a.name) == who), None)
        return np.inf if limit is None else limit - len(self._taken(who))

    def _taken(self, who: str) -> list[int]:
        slot = self.data.annotators.astype(str).get_indexer([who])[0]
        voted = self.data.item[self.data.annotator == slot].tolist()
        return voted + [query.item for query in self.pending if query.who == who]


@dataclass(frozen=True, eq=False)
class Memory:
    """What a policy carries from one ask to the next. The ledger can give it again."""

    estimate: "Estimate | None" = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    """By how much the loss of the items without gold exceeds the model's expectation.

    Attributes:
        excess: an estimate that is unbiased however wrong the model is, and very noisy.
        surprising: whether the model gives an excess this large a chance of under 1%.
        refuted: whether the same holds of the loss on the items with gold, however they were drawn.
    """

    excess: float
    surprising: bool
    refuted: bool = False


class Assessment(ABC):
    """A policy's view of one state.

    Attributes:
        posterior: the label model, given every answer so far.
        probabilities: (N, K) each item's class probabilities.
        labels: (N,) the class index that each item would get now.
        memory: what to remember if this assessment's questions are asked.
    """

    state: State
    posterior: "Posterior"
    probabilities: np.ndarray
    labels: np.ndarray
    memory: Memory

    @cached_property
    def risks(self) -> np.ndarray:
        """(N,) the expected loss of each item's label."""
        return np.einsum("nz,zn->n", self.probabilities, self.state.loss[:, self.labels])

    @property
    def expected_loss(self) -> float:
        """Algorithm 1 of Nguyen et al.: the expected loss of the state."""
        return float(self.risks.sum())

    def without_own_gold(self) -> tuple[np.ndarray, np.ndarray] | None:
        """With each item's unpicked gold left out: `probabilities`, and (S, N, K) each draw's."""
        return None

    @cached_property
    def measurement(self) -> Measurement | None:
        """What the expert questions that were drawn by chance say of the expected loss."""
        return None

    def ranking(self) -> pd.DataFrame:
        """`scores` as users see it."""
        return ranked(self.scores(), self.state.data.items)

    @abstractmethod
    def scores(self) -> pd.DataFrame:
        """The open actions: item (a position), annotator, cost, gain and score."""

    @abstractmethod
    def choose(self, count: int, money: float) -> list[Query]:
        """About ``count`` questions that together cost no more than ``money``."""


class Policy(ABC):
    """Decides what to buy next."""

    name: str
    model: Any = None  # the label model, as `dtal.fit` takes it
    replay_batch = 1  # how many questions a replay asks for at a time
    remembers_choices = False  # whether `Assessment.choose` changes the memory

    @abstractmethod
    def assess(self, state: State, memory: Memory) -> Assessment:
        """Update on the state. The result depends on the arguments alone."""


def score_table(
    items: np.ndarray, who: str, cost: float, gain: np.ndarray, score: np.ndarray
) -> pd.DataFrame:
    """Rows of `Assessment.scores`."""
    columns = {"item": items, "annotator": who, "cost": cost, "gain": gain, "score": score}
    return pd.DataFrame(columns)


def ranked(scores: pd.DataFrame, items: pd.Index) -> pd.DataFrame:
    """Rows of `Assessment.scores` with the items' own ids, best first."""
    table = scores.sort_values("score", ascending=False, ignore_index=True, kind="stable")
    return table.assign(item=items[table["item"].to_numpy(int)])
