"""Votes, gold labels and features of one pool of items."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dtal.data.features import Features
from dtal.errors import InputError, listing

NO_GOLD = -1
EXPERT = "expert"  # whose answer is gold
ANYONE = "anyone"  # a member of the crowd whom the user cannot choose


@dataclass(frozen=True, eq=False)
class Earlier:
    """An earlier job, whose labels go on teaching about the annotators.

    Attributes:
        log_prior, held_out: (N, K) its items' log p(class | x), and its classifier's logits.
    """

    data: "LabelData"
    log_prior: np.ndarray
    held_out: np.ndarray | None


@dataclass(frozen=True, eq=False, repr=False)
class LabelData:
    """A pool of N items and V votes in long form. Make one with `dtal.read_labels`.

    Attributes:
        items, annotators, classes: the user's own ids, which the index arrays point into.
        item, annotator: (V,) whose item and annotator each vote is.
        label: (V,) indices into `options`, or floats when the votes are real-valued scores.
        gold: (N,) each item's known class index, or -1.
        features: the transformed item features, if there are any.
        table: the items' own columns as they were read, indexed by item.
        weights: (N,) each item's weight in the likelihood; None means 1.
        notes: what the reader set aside or merged.
        ordered: whether the classes are a scale.
        answers, leans: the answers that are not classes, and each one's class index, or -1.
        vote_features, vote_values: the names of what is known of each vote, and its (V, F)
            values, with NaN for a blank.
        roster: numbers that describe annotators, indexed by their ids as text.
        panel: the stated ``accuracy`` (or NaN) and ``group`` (or "") of annotators, likewise.
        earlier: the job that serves as the prior.
        picked: (N,) whether an item has its gold because of its class, as known positives do.
            With None, `dtal.fit` judges whether all of the gold does.
    """

    items: pd.Index
    annotators: pd.Index
    classes: tuple[Any, ...]
    item: np.ndarray
    annotator: np.ndarray
    label: np.ndarray
    gold: np.ndarray
    features: Features | None = None
    table: pd.DataFrame | None = None
    weights: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    ordered: bool = False
    answers: tuple[Any, ...] = ()
    leans: tuple[int, ...] = ()
    vote_features: tuple[str, ...] = ()
    vote_values: np.ndarray | None = None
    roster: pd.DataFrame | None = None
    panel: pd.DataFrame | None = None
    earlier: Earlier | None = None
    picked: np.ndarray | None = None

    @classmethod
    def empty(cls, items: pd.Index, classes: tuple[Any, ...], **more: Any) -> "LabelData":
        """A pool that has no labels yet."""
        none, gold = np.empty(0, dtype=int), np.full(len(items), NO_GOLD)
        return cls(items, pd.Index([]), classes, none, none, none, gold, **more)

    def __repr__(self) -> str:
        return (
            f"LabelData({len(self.items):,} items, {len(self.item):,} votes, "
            f"{len(self.annotators):,} annotators, {(self.gold != NO_GOLD).sum():,} gold, "
            f"classes {list(self.classes)})"
        )

    @property
    def scores(self) -> bool:
        """Whether the votes are real-valued scores."""
        return self.label.dtype.kind == "f"

    @property
    def options(self) -> tuple[Any, ...]:
        """All that a vote can say: the classes, then the other answers."""
        return self.classes + self.answers

    @cached_property
    def _by_class(self) -> "LabelData":
        label = np.array([*range(len(self.classes)), *self.leans])[self.label]
        return replace(self, label=label).take_votes(label >= 0)

    def by_class(self) -> "LabelData":
        """The same pool with each answer as the class that it leans to, or as no vote."""
        return self._by_class if self.answers and (self.label >= len(self.classes)).any() else self

    @cached_property
    def vote_counts(self) -> np.ndarray:
        """(N,) how many votes each item has."""
        counts = np.bincount(self.item, minlength=len(self.items))
        counts.flags.writeable = False
        return counts

    def tally(self) -> np.ndarray:
        """(N, K) how many votes each item has for each class."""
        if self.scores:
            raise InputError("This needs votes for classes, but these are real-valued scores.")
        shape, votes = (len(self.items), len(self.classes)), self.by_class()
        cells = votes.item * shape[1] + votes.label
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    def votes(self) -> pd.DataFrame:
        """The votes as a table with the columns item, annotator, label and the vote features."""
        values = () if self.vote_values is None else self.vote_values.T
        return pd.DataFrame(
            {
                "item": self.items[self.item],
                "annotator": self.annotators[self.annotator],
                "label": self.label if self.scores else pd.Index(self.options)[self.label],
                **dict(zip(self.vote_features, values, strict=False)),
            }
        )

    def take_votes(self, keep: np.ndarray) -> "LabelData":
        """The same pool with only the votes at these positions, or under this mask."""
        return replace(
            self,
            item=self.item[keep],
            annotator=self.annotator[keep],
            label=self.label[keep],
            vote_values=None if self.vote_values is None else self.vote_values[keep],
        )

    def take_items(self, rows: np.ndarray) -> "LabelData":
        """The items at these distinct positions, with their votes."""
        position = np.full(len(self.items), -1)
        position[rows] = np.arange(len(rows))
        kept = self.take_votes(position[self.item] >= 0)
        return replace(
            kept,
            items=self.items[rows],
            item=position[kept.item],
            gold=self.gold[rows],
            features=None if self.features is None else self.features.take(rows),
            table=None if self.table is None else self.table.iloc[rows],
            weights=None if self.weights is None else self.weights[rows],
            picked=None if self.picked is None else self.picked[rows],
        )

    def without_gold(self) -> "LabelData":
        """The same pool with no gold labels."""
        return replace(self, gold=np.full(len(self.items), NO_GOLD), picked=None)

    def without_features(self) -> "LabelData":
        """The same pool with no item features."""
        return replace(self, features=None, table=None)


def unpicked_gold(data: LabelData) -> np.ndarray:
    """(N,) the gold that a model's predictions can be tested on."""
    return data.gold if data.picked is None else np.where(data.picked, NO_GOLD, data.gold)


def with_known_annotators(data: LabelData) -> LabelData:
    """Add those who have not voted, but whom a table or an earlier job describes."""
    known = [who for table in (data.roster, data.panel) if table is not None for who in table.index]
    known += [] if data.earlier is None else data.earlier.data.annotators.tolist()
    if not known:
        return data
    ids = pd.Index(known, dtype=object)
    ids = ids[~(ids.astype(str).isin(data.annotators.astype(str)) | ids.astype(str).duplicated())]
    return (
        replace(data, annotators=data.annotators.astype(object).append(ids)) if len(ids) else data
    )


def joined_panels(*panels: pd.DataFrame | None) -> pd.DataFrame | None:
    """The declarations of all of them. Where two speak of one annotator, the first counts."""
    given = [panel.mask(panel == "") for panel in panels if panel is not None and len(panel)]
    if not given:
        return None
    table = pd.concat([panel.astype(object) for panel in given]).groupby(level=0).first()
    table = table.dropna(how="all").astype({"accuracy": float})
    table["group"] = [group if isinstance(group, str) else "" for group in table["group"]]
    return table if len(table) else None


def source_of(who: str) -> str:
    """``anyone#17``, the unnamed answerer of question 17, is ``anyone`` to a model."""
    return ANYONE if who.startswith(f"{ANYONE}#") else who


def class_index(classes: tuple[Any, ...], label: Any) -> int:
    """The position of a class, given as itself or as text."""
    names = [str(name) for name in classes]
    if str(label) not in names:
        raise InputError(f"{label!r} is not one of the classes {listing(classes, 12)}.")
    return names.index(str(label))
