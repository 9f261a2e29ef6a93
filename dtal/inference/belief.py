"""`Belief`: the one thing that a decision sees."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtal.data.labels import ANYONE, EXPERT, LabelData
from dtal.errors import InputError
from dtal.inference import likelihood as lk
from dtal.inference.batch import Batch, grid_size
from dtal.inference.draws import Draws
from dtal.inference.factors import Factors
from dtal.inference.predictive import Predictive
from dtal.inference.tallies import tallies

_TALLIES = 70  # with many classes, look fewer votes ahead
_CELLS = 1 << 22


class Belief:
    """What is believed about N items and K classes, under each of S draws of the parameters.

    Get one from `Posterior.belief`. The draws are equally likely, and every array is read-only.
    Multiply within a draw and average afterwards: a product of averages is another number.

    Wherever a method takes ``who``, it is an annotator's id, ``"anyone"`` for a random member
    of the crowd, or ``"expert"``, whose answer is the true class. An unknown id is a newcomer.

    Attributes:
        items, classes: the ids along the item axis and the class axis.
        answers: what a vote can say: the classes, then any other answers that the model takes.
    """

    def __init__(self, predictive: Predictive, data: LabelData, draws: Draws) -> None:
        self.items, self.classes = data.items, data.classes
        self._predictive, self._draws = predictive, draws
        self._model, self._batch = predictive.model, predictive.batch
        self.answers = data.options[: self._batch.answers]
        self._recent: tuple[np.ndarray, np.ndarray] | None = None

    def __repr__(self) -> str:
        return f"Belief({self._draws.count} draws, {len(self.items):,} items)"

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(S, N, K) p(true class | the item's features and labels, draw)."""
        return self._by_item("classes", _by_class).swapaxes(0, 1)

    def outcomes(self, who: Any) -> np.ndarray:
        """(S, N, K, A) p(``who``'s next answer | true class, the item's labels, draw).

        A class that is ruled out gets the same chances as the item does on the whole.
        """
        if who == EXPERT:
            k = len(self.classes)
            return np.broadcast_to(np.eye(k), (self._draws.count, len(self.items), k, k))
        slot = self._slot(who)

        def given_class(joint: np.ndarray, rows: np.ndarray) -> np.ndarray:
            table, row = self._table(slot, rows)
            both = self._seen_by(slot, joint) @ table[row]
            if (urn := self._urn(slot)) is not None:
                alpha, tally = urn[0][:, None, None], urn[1][rows, None, None]
                both = alpha * both + tally * both.sum(axis=3, keepdims=True)
            both = both + 1e-280 * both.sum(axis=2, keepdims=True)
            return both / both.sum(axis=3, keepdims=True)

        return self._by_item(("outcomes", slot), given_class).swapaxes(0, 1)

    def ahead(self, who: Any, depth: int = 1) -> list[np.ndarray]:
        """For n from 1 to ``depth``, (N, K, O) p(true class, tally of the next n answers).

        Each is worked out within a draw and then averaged. The first has one column for each
        answer. Later answers are taken to come from annotators like ``who``, in the same group.
        The list is shorter for the expert, and where there would be over 70 tallies.
        """
        if depth < 1:
            raise InputError(f"Look 1 or more answers ahead, not {depth}.")
        if who == EXPERT:
            return [(np.eye(len(self.classes))[:, :, None] * self.probabilities.mean(axis=0).T).T]
        slot = self._slot(who)
        counts, log_ways, starts = tallies(self._batch.answers, depth, _TALLIES)

        def with_tallies(joint: np.ndarray, rows: np.ndarray) -> np.ndarray:
            table, row = self._table(slot, rows)
            joint, urn = self._seen_by(slot, joint), self._urn(slot)
            by_class = joint.swapaxes(1, 2).reshape(len(rows), len(self.classes), -1)
            result = np.empty((*by_class.shape[:2], len(counts)))
            kind = row
            if urn is not None:
                kinds = np.column_stack([row, urn[1][rows]])
                kind = np.unique(kinds, axis=0, return_inverse=True)[1].ravel()
            for first in np.unique(kind, return_index=True)[1]:
                own, same = np.maximum(table[row[first]], 1e-300), kind == kind[first]
                if urn is None:
                    log_runs = np.log(own) @ counts.T
                else:
                    log_runs = _log_urn(urn[0][:, None, None] * own + urn[1][rows[first]], counts)
                chances = np.exp(log_runs + log_ways).reshape(-1, len(counts))
                result[same] = np.tensordot(by_class[same], chances, 1)
            return result / self._draws.count

        return np.split(self._by_item(("ahead", slot, depth), with_tallies), starts[1:], axis=2)

    @cached_property
    def _factors(self) -> Factors | None:
        return Factors.of(self._model, self._draws, self._batch)

    def _slot(self, who: Any) -> int | None:
        return None if who in (None, ANYONE) else self._predictive.estimate.slot(who)

    def _seen_by(self, slot: int | None, joint: np.ndarray) -> np.ndarray:
        """To a fallible expert, the class that an item appears to have is its true one."""
        if slot is None or self._batch.crowd.expert[slot] < 0:
            return joint
        k = len(self.classes)
        true = joint.reshape(*joint.shape[:3], k, -1).sum(axis=3, keepdims=True)
        return (true * np.eye(k)[:, :, None]).reshape(joint.shape)

    def _urn(self, slot: int | None) -> tuple[np.ndarray, np.ndarray] | None:
        """For a member of a group, its α (S,) and its answers so far (N, A)."""
        if slot is None or (group := self._batch.crowd.group[slot]) < 0:
            return None
        return self._draws.stacked.annotators["urn"][:, group].numpy(), self._batch.group_tally(
            group
        )

    def _by_item(
        self, key: Any, work: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """(N, ...) ``work(joint, rows)``, redone only where labels changed since the last call.

        The items are last in memory, which makes sums over the short axes quick.
        """
        cache, now = self._draws.cache, self._batch.signatures
        before = cache.get(key, (None,))[0]
        if len(rows := np.flatnonzero(now != before)):
            works = {key: work}
            if cache.get("classes", (None,))[0] is before:  # it would need the same joints again
                works["classes"] = _by_class
            blocks = [[w(joint, at) for w in works.values()] for at, joint in self._joints(rows)]
            for name, parts in zip(works, zip(*blocks, strict=True), strict=True):
                values = np.asfortranarray(np.concatenate(parts))
                if before is not None:
                    values, fresh = cache[name][1].copy("F"), values
                    values[rows] = fresh
                values.flags.writeable = False
                cache[name] = now, values
        return cache[key][1]

    def _joints(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of items, each with (items, S, K, M) p(true class, what votes depend on)."""
        if self._recent is not None and np.array_equal(self._recent[0], rows):
            yield self._recent
            return
        if self._factors is not None:
            self._recent = rows, self._factors.joint(self._batch, rows)
            yield self._recent
            return
        k, model = len(self.classes), self._model
        each = k * k * grid_size(model)
        # Small blocks stay in the processor's cache, but each scores the annotators' votes again.
        most = max(_CELLS // (each * self._draws.count), 1)
        group = np.arange(len(rows)) // np.clip(4 * self._batch.annotators, most // 8, most)
        blocks = np.split(rows, np.flatnonzero(np.diff(group)) + 1)
        for block, batch in zip(blocks, self._batch.take(rows).groups(group), strict=True):

            def states(draw: lk.Draw, batch: Batch = batch) -> Tensor:
                return lk.log_states(model, draw, batch).flatten(0, 2).softmax(0)

            cells = each * len(batch) + batch.cells(model)
            joint = self._draws.each(states, cells).transpose(2, 0, 1)
            self._recent = block, joint.reshape(len(block), self._draws.count, k, -1)
            yield self._recent

    def _table(self, slot: int | None, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(C, S, M, A) p(answer | what votes depend on) by context, and each item's context."""
        batch, cache = self._batch, self._draws.cache
        if not batch.few_contexts:
            contexts, row = np.unique(batch.context[rows], return_inverse=True)
            return self._answers(slot, contexts), row
        if ("table", slot) not in cache:
            cache["table", slot] = self._answers(slot, np.arange(len(batch.vote_x)))
        return cache["table", slot], batch.context[rows]

    def _answers(self, slot: int | None, contexts: np.ndarray) -> np.ndarray:
        batch, model = self._batch, self._model
        who, share = self._predictive.answerers(slot)
        if self._factors is not None:
            return self._factors.answers(who, share, contexts)
        each = len(who) * batch.table_cells(model)
        tables = []
        for block in np.array_split(
            contexts, min(-(-len(contexts) * each // _CELLS), len(contexts))
        ):
            annotator = torch.from_numpy(np.tile(who, len(block)))
            x = torch.from_numpy(self._batch.vote_x[np.repeat(block, len(who))])

            def mixed(draw: lk.Draw, annotator: Tensor = annotator, x: Tensor = x) -> Tensor:
                table = lk.vote_table(model, draw, batch, annotator, x).exp().flatten(1, 2)
                return table.unflatten(2, (-1, len(who))) @ torch.tensor(share)

            tables.append(self._draws.each(mixed, each * len(block)).transpose(3, 0, 2, 1))
        return np.concatenate(tables)


def blind_probabilities(belief: Belief, rows: np.ndarray) -> np.ndarray:
    """(S, N, K) `Belief.probabilities` as they would be without these items' own gold."""
    result = belief.probabilities.copy("K")
    if len(rows):
        blind = copy(belief)
        blind._batch, blind._recent = belief._batch.without_gold(), None
        for block, joint in blind._joints(rows):
            result[:, block] = _by_class(joint, block).swapaxes(0, 1)
    return result


def _by_class(joint: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return joint.sum(axis=3)


def _log_urn(balls: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(..., O) the log chance of one order of each tally (O, A), from an urn (..., A)."""
    steps = np.arange(counts.max())
    each, total = (
        np.insert(np.log(start[..., None] + steps).cumsum(axis=-1), 0, 0, axis=-1)
        for start in (balls, balls.sum(axis=-1))
    )
    return each[..., np.arange(counts.shape[1]), counts].sum(axis=-1) - total[..., counts.sum(1)]
