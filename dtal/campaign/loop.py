"""The one ask/tell loop behind live campaigns and replays."""

import json
import math
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dtal.campaign.ledger import Event, Ledger
from dtal.data.labels import LabelData, joined_panels, with_known_annotators
from dtal.data.loss import Loss
from dtal.decision.policy import Assessment, Memory, Policy, Query, State
from dtal.decision.prices import Prices, panel_of
from dtal.errors import InputError, listing
from dtal.progress import counted


def check_terms(pool: LabelData, model: Any, loss: Loss, prices: Prices) -> None:
    """Refuse settings that cannot work on this pool, before anything is stored or run."""
    loss.table(pool.classes)
    if model is not None:
        from dtal.inference.resolving import check_suits, resolve_model

        check_suits(resolve_model(model), pool)
    for annotator in prices.annotators:
        ids = [str(item) for item in (() if annotator.items is None else annotator.items)]
        if ids and not pool.items.astype(str).isin(ids).any():
            raise InputError(
                f"The pool has none of the items that {annotator.name!r} can take: {listing(ids)}."
            )


def _deciding() -> AbstractContextManager[None]:
    from dtal.inference.isolation import one_blas_thread  # storing answers needs no torch

    return one_blas_thread()


def labelled(pool: LabelData, ledger: Ledger) -> LabelData:
    """The pool with the ledger's labels in place of any that it has."""
    names = tuple(dict.fromkeys([*pool.vote_features, *ledger.vote_values]))
    values = np.full((len(ledger.vote_items), len(names)), np.nan)
    for name, known in ledger.vote_values.items():
        values[list(known), names.index(name)] = list(known.values())
    data = replace(
        pool,
        annotators=pd.Index(list(ledger.annotators), dtype=object),
        item=np.array(ledger.vote_items, dtype=int),
        annotator=np.array(ledger.vote_annotators, dtype=int),
        label=np.array(ledger.vote_labels, dtype=int),
        gold=ledger.gold_array(len(pool.items)),
        vote_features=names,
        vote_values=values if names else None,
    )
    return with_known_annotators(data)


@dataclass
class Loop:
    """A policy at work on a pool. The policy sees the ledger's answers and nothing else.

    Attributes:
        pool: the items, classes and features. Any labels in it are ignored.
        offered, declined: if not all can be asked now, who can, and the (item, who) that cannot.
    """

    pool: LabelData
    policy: Policy
    loss: Loss
    prices: Prices
    seed: int
    ledger: Ledger
    memory: Memory = field(default_factory=Memory)
    offered: Prices | None = None
    declined: Collection[tuple[int, str]] = ()

    def __post_init__(self) -> None:
        if any(a.accuracy is not None or a.group is not None for a in self.prices.annotators):
            panel = joined_panels(panel_of(self.prices), self.pool.panel)
            self.pool = replace(self.pool, panel=panel)

    def state(self) -> State:
        ledger = self.ledger
        return State(
            data=labelled(self.pool, ledger),
            loss=self.loss.table(self.pool.classes),
            prices=self.offered or self.prices,
            loss_value=self.loss.value,
            pending=[Query(q.item, q.who, q.weight) for q in ledger.pending.values()],
            skipped=frozenset(ledger.skipped).union(self.declined),
            weights=dict(ledger.weights),
            seed=self.seed,
            asked=ledger.asked,
            gold_weights=dict(ledger.gold_weights),
            starting_gold=frozenset(ledger.starting_gold),
        )

    def assess(self) -> Assessment:
        """The policy's view of the present. Looking changes no later question."""
        with _deciding():
            return self.policy.assess(self.state(), self.memory)

    def open(
        self, view: Assessment, count: int, step: float = math.inf, money: float = math.inf
    ) -> list[Event]:
        """Open up to ``count`` of a view's questions, and stop early once they cost ``step``."""
        queries = self._choose(view, count, money)
        if math.isfinite(step):
            costs = np.cumsum([self.prices.of(query.who) for query in queries])
            queries = queries[: np.searchsorted(costs, step) + 1]
        note = json.dumps({"batch": int(count), "items": len(self.pool.items)})
        return self.ledger.ask(queries, self.prices, note)

    def _choose(self, view: Assessment, count: int, money: float = math.inf) -> list[Query]:
        with _deciding():
            # The ledger's exact arithmetic has the last word on what the budget covers.
            queries = view.choose(count, min(float(self.ledger.available), money) * (1 + 1e-12))
        self.memory = view.memory
        return queries

    def ask(self, count: int, step: float = math.inf) -> tuple[Assessment, list[Event]]:
        view = self.assess()
        return view, self.open(view, count, step)

    def retrace(self) -> Assessment | None:
        """Work the memory out by going through this pool's batches again. Returns the last view."""
        events, past = self.ledger.events, replace(self, ledger=Ledger(), memory=Memory())
        starts = [i for i, event in enumerate(events) if event.starts_batch]
        starts = [i for i in starts if events[i].details()["items"] == len(self.pool.items)]
        view = None
        for start in counted(starts, "refitting"):
            for event in events[len(past.ledger.events) : start]:
                past.ledger.record(event)
            view = past.assess()
            if self.policy.remembers_choices:
                past._choose(view, events[start].details()["batch"])
            past.memory = view.memory
        self.memory = past.memory
        return view
