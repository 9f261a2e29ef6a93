"""Data as a model sees it, in parts that fit in memory. Axes are as in `likelihood`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from dtal.data.labels import NO_GOLD
from dtal.inference.sparse import SparseMatrix, counted
from dtal.models.base import LabelModel

_CONTEXTS = 64
_FEW_VOTES = 16  # quicker to score one by one
_CELLS = 1 << 20  # the most numbers in one of a batch's working tensors


@dataclass(frozen=True, eq=False)
class Crowd:
    """What a model may know of its T annotators and their answers; see `Space`.

    Attributes:
        leans: (A,) each answer's class, or -1.
        scaling: (2, F) the mean and standard deviation that vote features were standardised by.
        typical: (T, Q, F) features that each annotator's next vote is as likely to have.
        expert, stated: (T,) each annotator's number as a fallible expert, or -1, and their (E,)
            stated accuracies.
        group, groups: (T,) each annotator's group, or -1, and how many groups there are.
    """

    ids: pd.Index
    leans: np.ndarray
    covariates: pd.DataFrame
    vote_features: tuple[str, ...]
    scaling: np.ndarray
    typical: np.ndarray
    expert: np.ndarray
    stated: np.ndarray
    group: np.ndarray
    groups: int


@dataclass(frozen=True, eq=False)
class Batch:
    """Some items as a model sees them.

    Attributes:
        truth_x: (N, D) the truth model's features.
        vote_x, context: the annotator model's features (C, D), and each item's row in them.
        annotator: (V,) indices into the model's T annotators.
        vote_values: (V, F) each vote's own features.
        fixed_prior: (N, K) log p(z | x) for an earlier job's items, in place of the truth model.
        earlier: earlier jobs' items, which only a fit uses.
        tilt: (N, K) added to the truth model's logits; see `dtal.inference.caseloads`.
        picked: (N,) whose gold was picked for its class; see `dtal.inference.quotas`.
    """

    classes: int
    annotators: int
    truth_x: Any
    vote_x: np.ndarray
    context: np.ndarray
    item: np.ndarray
    annotator: np.ndarray
    label: np.ndarray
    gold: np.ndarray
    weights: np.ndarray | None
    crowd: Crowd
    vote_values: np.ndarray
    fixed_prior: np.ndarray | None = None
    earlier: tuple["Batch", ...] = ()
    tilt: np.ndarray | None = None
    picked: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.gold)

    @property
    def scores(self) -> bool:
        return self.label.dtype.kind == "f"

    @property
    def answers(self) -> int:
        return len(self.crowd.leans)

    @property
    def alike(self) -> bool:
        """Whether one prior of the classes serves all items."""
        return not self.truth_x.shape[1] and self.fixed_prior is None and self.tilt is None

    @property
    def few_contexts(self) -> bool:
        return len(self.vote_x) <= _CONTEXTS

    @property
    def merged(self) -> bool:
        """Whether items share contexts, so that identical votes are worth scoring once."""
        plain = not self.scores and not self.crowd.vote_features
        return plain and self.few_contexts and len(self.item) > _FEW_VOTES

    @cached_property
    def vote_counts(self) -> np.ndarray:
        return np.bincount(self.item, minlength=len(self))

    @cached_property
    def distinct(self) -> tuple[Tensor, Tensor, SparseMatrix, Tensor]:
        """The M distinct kinds of vote: annotator, x, each item's counts (N, M A), and `kin`."""
        annotator, x, counts, kin = self._distinct
        return torch.tensor(annotator), torch.tensor(x), SparseMatrix(counts), torch.tensor(kin)

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray, Any, np.ndarray]:
        key, kin = self.annotator, np.ones((2, 1))
        if len(self.vote_x) > 1:
            key = key + self.context[self.item] * self.annotators
        if self.crowd.groups:
            size = self.kin.max(initial=0) + 1
            codes, code = np.unique(self.kin[0] * size + self.kin[1], return_inverse=True)
            key, kin = key * len(codes) + code, np.array(np.divmod(codes, size), dtype=float)
            kinds, kind = np.unique(key, return_inverse=True)
        else:
            occurs = np.bincount(key) > 0
            kinds, kind = np.flatnonzero(occurs), key
            if not occurs.all():
                kind = (occurs.cumsum() - 1)[key]
        context, annotator = np.divmod(kinds // kin.shape[1], self.annotators)
        shape = len(self), self.answers * len(kinds)
        counts = counted(self.item, kind * self.answers + self.label, shape, self.vote_counts)
        return annotator, self.vote_x[context], counts, kin[:, kinds % kin.shape[1]]

    @cached_property
    def kin(self) -> np.ndarray:
        """(2, V) how many of its group's votes on its item say the same, and how many there are."""
        return np.maximum(self.kin_of(self), 1)

    def kin_of(self, other: "Batch") -> np.ndarray:
        """(2, V) as `kin`, among this batch's votes, for other votes on the same items."""
        mine, theirs = (
            np.where(group >= 0, votes.item * self.crowd.groups + group, -1)
            for votes in (self, other)
            for group in [self.crowd.group[votes.annotator]]
        )
        same = mine * self.answers + self.label, theirs * self.answers + other.label
        counts = [
            pd.Series(keys[mine >= 0]).value_counts().reindex(wanted, fill_value=0).to_numpy()
            for keys, wanted in (same, (mine, theirs))
        ]
        return np.array(counts)

    def group_tally(self, group: int) -> np.ndarray:
        """(N, A) how often a group gave each answer on each item."""
        cells = (self.item * self.answers + self.label)[self.crowd.group[self.annotator] == group]
        return np.bincount(cells, minlength=len(self) * self.answers).reshape(-1, self.answers)

    @property
    def by_source(self) -> tuple["Batch", "Batch | None"]:
        """The crowd's votes, and the fallible experts' if there are any."""
        return (len(self.crowd.stated) and self._by_source) or (self, None)

    @cached_property
    def _by_source(self) -> tuple["Batch", "Batch"] | None:
        stated = self.crowd.expert[self.annotator] >= 0
        return (self.take_votes(~stated), self.take_votes(stated)) if stated.any() else None

    @cached_property
    def x(self) -> Any:
        """The truth model's features."""
        wrap = SparseMatrix if sparse.issparse(self.truth_x) else torch.tensor
        return wrap(self.truth_x)

    @cached_property
    def votes(self) -> tuple[Tensor, ...]:
        """Each vote's item, annotator, features and label."""
        x = np.hstack([self.vote_x[self.context[self.item]], self.vote_values])
        return tuple(torch.tensor(column) for column in (self.item, self.annotator, x, self.label))

    @cached_property
    def known(self) -> tuple[Tensor, Tensor]:
        """The positions of the items that have gold, and their classes."""
        rows = np.flatnonzero(self.gold != NO_GOLD)
        return torch.tensor(rows), torch.tensor(self.gold[rows])

    @cached_property
    def clamp(self) -> Tensor | None:
        """(K, N) minus infinity for the classes that gold rules out."""
        if (self.gold == NO_GOLD).all():
            return None
        return torch.as_tensor(np.where(self.ruled_out(), -np.inf, 0.0))

    def ruled_out(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(K, rows) whether an item's gold is another class."""
        gold = self.gold[rows]
        return (gold != np.arange(self.classes)[:, None]) & (gold != NO_GOLD)

    @cached_property
    def signatures(self) -> np.ndarray:
        """(N,) a hash of each item's labels, whatever their order."""
        votes = pd.util.hash_array(self.label) + self.annotator.astype(np.uint64)
        for column in self.vote_values.T:
            votes = pd.util.hash_array(votes) + pd.util.hash_array(column)
        signatures = pd.util.hash_array(self.gold)
        np.add.at(signatures, self.item, pd.util.hash_array(votes))
        return signatures

    def leaning(self, labels: np.ndarray) -> np.ndarray:
        """(V,) the class that each of these votes leans to, or a negative number for none."""
        return (labels > 0.5) * 1 if self.scores else self.crowd.leans[labels]

    def tally(self, labels: np.ndarray) -> np.ndarray:
        """(N, K) each item's count of these votes for each class."""
        classes = self.leaning(labels)
        cells = (self.item * self.classes + classes)[classes >= 0]
        return np.bincount(cells, minlength=len(self) * self.classes).reshape(-1, self.classes)

    def total(self, terms: Tensor) -> Tensor:
        """The weighted sum of one term for each item."""
        return terms.sum() if self.weights is None else terms @ torch.tensor(self.weights)

    def cells(self, model: LabelModel) -> int:
        """About how many numbers an evaluation of the likelihood works on."""
        states, votes = self.classes * grid_size(model), len(self.item)
        if self.merged and votes:
            votes = len(self._distinct[0])
        return states * len(self) + votes * (states * self.answers + self.vote_x.shape[1])

    def table_cells(self, model: LabelModel) -> int:
        """The same, for the chances of every answer of one annotator in one context."""
        each = self.answers * self.classes * grid_size(model) + self.vote_x.shape[1]
        return each * self.crowd.typical.shape[1]

    def without_gold(self) -> "Batch":
        return replace(self, gold=np.full(len(self), NO_GOLD))

    def take_votes(self, keep: np.ndarray | slice) -> "Batch":
        """The same items with only some of their votes."""
        columns = ("item", "annotator", "label", "vote_values")
        return replace(self, **{name: getattr(self, name)[keep] for name in columns})

    def take(self, rows: np.ndarray) -> "Batch":
        """The items at these distinct positions."""
        position = np.full(len(self), -1)
        position[rows] = np.arange(len(rows))
        return self._part(rows, np.flatnonzero((position >= 0)[self.item]), position)

    def split(self, model: LabelModel) -> list["Batch"]:
        """Consecutive parts that are small enough to evaluate at once."""
        states = self.classes * grid_size(model)
        cells, most = np.full(len(self), states), _CELLS
        if self.merged:
            # Each part works out a table of its own, which must not be most of its work.
            most *= int(np.clip(self.annotators * self.table_cells(model) >> 16, 2, 16))
        else:
            per_vote = states * self.answers + self.vote_x.shape[1]
            cells = cells + self.vote_counts * per_vote
        if cells.sum() <= most:
            return [self]
        if states not in self._splits:
            self._splits[states] = list(self.groups(np.cumsum(cells) // most))
        return self._splits[states]

    @cached_property
    def _splits(self) -> dict[int, list["Batch"]]:
        """Parts are kept, so that predictions use the sparse matrices that the fit built."""
        return {}

    def groups(self, group: np.ndarray) -> Iterator["Batch"]:
        """One part for each value of ``group`` (N,), in increasing order."""
        group = np.unique(group, return_inverse=True)[1]
        group = group.astype(np.min_scalar_type(group.max()))  # small integers sort in linear time
        members = [
            np.split(np.argsort(of, kind="stable"), np.bincount(of, minlength=n).cumsum()[:-1])
            for n in [int(group.max()) + 1]
            for of in (group, group[self.item])
        ]
        position = np.empty(len(self), dtype=int)
        for rows, votes in zip(*members, strict=True):
            position[rows] = np.arange(len(rows))
            yield self._part(rows, votes, position)

    def _part(self, rows: np.ndarray, votes: np.ndarray, position: np.ndarray) -> "Batch":
        return Batch(
            self.classes,
            self.annotators,
            self.truth_x[rows],
            self.vote_x,
            self.context[rows],
            position[self.item[votes]],
            self.annotator[votes],
            self.label[votes],
            self.gold[rows],
            None if self.weights is None else self.weights[rows],
            self.crowd,
            self.vote_values[votes],
            None if self.fixed_prior is None else self.fixed_prior[rows],
            tilt=None if self.tilt is None else self.tilt[rows],
            picked=None if self.picked is None else self.picked[rows],
        )


def grid_size(model: LabelModel) -> int:
    return model.annotators.effect_nodes if model.annotators.item_effect else 1


def wants_held_out(model: LabelModel) -> bool:
    return "held-out" in (model.truth.features, model.annotators.features)
