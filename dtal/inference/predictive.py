"""Posterior predictive quantities, averaged over draws. Axes are as in `likelihood`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from dtal.inference import likelihood as lk
from dtal.inference.batch import Batch, grid_size
from dtal.inference.estimate import Estimate
from dtal.inference.isolation import evaluating
from dtal.inference.likelihood import Draw
from dtal.models.base import LabelModel

SUMMARY_DRAWS = 400  # the most draws that a table or plot is worked out from
_TABLE_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Predictive:
    """A fitted model applied to a batch of items, over at most ``most`` draws."""

    model: LabelModel
    estimate: Estimate
    batch: Batch
    most: int | None = None

    def each(self, quantity: Callable[[LabelModel, Draw, Batch], Tensor]) -> np.ndarray:
        """(S, ..., N) a per-item quantity under every draw."""
        with evaluating():
            parts = self.batch.split(self.model)
            return np.array(
                [
                    torch.cat([quantity(self.model, draw, part) for part in parts], -1).numpy()
                    for draw in self.estimate.draws(self.most)
                ]
            )

    def mean(self, quantity: Callable[[LabelModel, Draw, Batch], Tensor]) -> np.ndarray:
        """(N, ...) the mean over draws of a quantity whose last axis is the items."""
        with evaluating():
            draws = list(self.estimate.draws(self.most))
            totals = [
                reduce(torch.add, (quantity(self.model, draw, part) for draw in draws))
                for part in self.batch.split(self.model)
            ]
        total = torch.cat(totals, -1) if len(totals) > 1 else totals[0].contiguous()
        return np.moveaxis((total / len(draws) if len(draws) > 1 else total).numpy(), -1, 0)

    def probabilities(self) -> np.ndarray:
        """(N, K) p(z | labels), for labels that the draws are already conditioned on."""
        return self.mean(lambda *at: lk.log_class_joint(*at).softmax(0))

    def updated_probabilities(self) -> np.ndarray:
        """As `probabilities` for the fitted pool, redone only where its labels have changed."""
        before, chances = self.estimate.cache.get("probabilities", (None, None))
        if before is None:
            chances = self.probabilities()
        elif len(rows := np.flatnonzero(self.batch.signatures != before)):
            chances = chances.copy()
            chances[rows] = replace(self, batch=self.batch.take(rows)).probabilities()
        self.estimate.cache["probabilities"] = self.batch.signatures, chances
        return chances

    def log_class_joint(self) -> np.ndarray:
        """(N, K) log p(z, labels), for labels that the draws have not seen."""
        each = torch.from_numpy(self.each(lk.log_class_joint))
        return (each.logsumexp(0) - np.log(len(each))).T.numpy()

    def priors(self) -> np.ndarray:
        """(N, K) p(z | x)."""
        return self.mean(lambda *at: lk.log_prior(*at).exp())

    def table(self, draw: Draw, annotators: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """(C, T, A, K, G) p(vote | apparent class, item effect) under one draw."""
        k, g = self.batch.classes, grid_size(self.model)
        who, where = np.tile(annotators, len(contexts)), np.repeat(contexts, len(annotators))
        step = max(_TABLE_CELLS // self.batch.table_cells(self.model), 1)
        with evaluating():
            parts = [
                lk.vote_table(
                    self.model,
                    draw,
                    self.batch,
                    torch.tensor(who[start : start + step]),
                    torch.tensor(self.batch.vote_x[where[start : start + step]]),
                ).exp()
                for start in range(0, len(who), step)
            ]
        table = torch.cat(parts, -1).permute(3, 0, 1, 2).numpy()
        return table.reshape(len(contexts), len(annotators), -1, k, g)

    def answerers(self, annotator: int | None, size: int = 32) -> tuple[np.ndarray, np.ndarray]:
        """Who answers next, in proportion to work done; a large crowd is sampled evenly."""
        if annotator is not None:
            return np.array([annotator]), np.ones(1)
        share = self.estimate.workload.copy()
        share[-1] = 1 + (share == 1).sum()  # Good and Turing's chance of someone new
        if len(share) <= size:
            return np.arange(len(share)), share / share.sum()
        picks = np.searchsorted(share.cumsum(), (np.arange(size) + 0.5) / size * share.sum())
        who, counts = np.unique(picks, return_counts=True)
        return who, counts / size

    def next_vote(self, annotator: int | None) -> np.ndarray:
        """(N, A) p(the next vote | labels)."""
        who, share = self.answerers(annotator)

        def chances(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
            contexts, row = np.unique(batch.context, return_inverse=True)
            table = np.einsum("cayzg,a->cyzg", self.table(draw, who, contexts), share)
            states = lk.log_joint_for(model, draw, batch, torch.arange(len(batch)), who[-1])
            own = torch.einsum(
                "nys,sn->yn", torch.tensor(table[row]).flatten(2), states.flatten(0, 1).softmax(0)
            )
            if annotator is None or (group := batch.crowd.group[annotator]) < 0:
                return own
            urn = lk.urns(draw, batch, annotator) * own + torch.tensor(batch.group_tally(group).T)
            return urn / urn.sum(0)

        return self.mean(chances)

    def confusions(self, draw: Draw, rows: np.ndarray) -> np.ndarray:
        """(rows, T, K true, K votes) p(vote | z, x, t) for some items under one draw.

        An answer counts as the class that it leans to, and is left out if there is none.
        """
        batch = self.batch.take_votes(slice(0)).take(rows)
        batch = batch.without_gold()
        contexts, row = np.unique(batch.context, return_inverse=True)
        weights = lk.effect_grid(grid_size(self.model))[1]
        table = self.table(draw, np.arange(batch.annotators), contexts)
        if batch.answers > batch.classes:
            leans = batch.crowd.leans[:, None] == np.arange(batch.classes)
            table = np.einsum("ctazg,ay->ctyzg", table, leans)
            table /= table.sum(axis=2, keepdims=True)
        direct = (table @ weights).swapaxes(2, 3)[:, batch.crowd.expert >= 0]
        with evaluating():
            classes = lk.log_classes(self.model, draw, batch)
        if classes.shape[2] == 1:  # the class says nothing of the item effect
            table = (table @ weights)[..., None]
        else:
            classes = classes + torch.from_numpy(np.log(weights))[:, None]
        states = classes.flatten(1, 2).softmax(1).nan_to_num().expand(-1, -1, len(batch)).numpy()
        table = table.reshape(*table.shape[:3], -1)
        result = np.empty((len(batch), batch.annotators, batch.classes, batch.classes))
        for context, each in enumerate(table):
            same = row == context
            result[same] = np.einsum("zsn,tys->ntzy", states[:, :, same], each, optimize=True)
        result[:, batch.crowd.expert >= 0] = direct[row]
        return result

    def per_vote(self, quantity: Callable[[LabelModel, Draw, Batch], Tensor]) -> np.ndarray:
        """(V,) the mean over draws of a per-vote quantity, in the votes' own order."""
        batch, draws = self.batch, list(self.estimate.draws(self.most))
        step = max(_TABLE_CELLS // batch.table_cells(self.model), 1)
        group = np.cumsum(batch.vote_counts) // step
        with evaluating():
            totals = [
                reduce(torch.add, (quantity(self.model, draw, part) for draw in draws))
                for part in batch.groups(group)
            ]
        result = np.empty(len(batch.item))
        result[np.argsort(group[batch.item], kind="stable")] = torch.cat(totals).numpy()
        return result / len(draws)

    def left_out_votes(self) -> np.ndarray:
        """(V,) p(a vote | its item's other labels, x).

        The draws have seen the vote, so the harmonic mean over them takes it out again.
        """

        def surprise(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
            joint = lk.log_joint_for(model, draw, batch, batch.votes[0], batch.annotator)
            others = joint - lk.log_each_after(model, draw, batch, batch)
            return (others.logsumexp((0, 1)) - joint.logsumexp((0, 1))).exp()

        return 1 / self.per_vote(surprise)

    def vote_log_odds(self, label: int, against: int) -> np.ndarray:
        """(V,) the log likelihood ratio of each vote on its own."""

        def ratio(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
            weights = torch.tensor(lk.effect_grid(grid_size(model))[1]).log()[:, None]
            votes = (lk.log_each_vote(model, draw, batch) + weights).logsumexp(1)
            return votes[label] - votes[against]

        return self.per_vote(ratio)
