"""A small pool's likelihood under each draw, as two tables that no label changes.

Calling a model takes longer than the rest of a decision. With these, a new label needs no call.
"""

from dataclasses import dataclass

import numpy as np
import torch

from dtal.inference import likelihood as lk
from dtal.inference.batch import Batch, grid_size
from dtal.inference.draws import Draws
from dtal.inference.sparse import counted
from dtal.models.base import LabelModel

_CELLS = 1 << 22  # the most numbers in both tables together


@dataclass(frozen=True, eq=False)
class Factors:
    """M is the number of states that votes depend on: each apparent class with each item effect.

    Attributes:
        unlabelled: (N, S, K, M) log p(true class, state | features).
        votes: (C, T, A, S, M) log p(answer | state), by context and annotator.
    """

    unlabelled: np.ndarray
    votes: np.ndarray

    @classmethod
    def of(cls, model: LabelModel, draws: Draws, batch: Batch) -> "Factors | None":
        """None if the tables would be large, or an item's votes do not simply multiply."""
        crowd, contexts, k = batch.crowd, len(batch.vote_x), batch.classes
        states = len(batch) * k * k * grid_size(model)
        cells = contexts * batch.annotators * batch.table_cells(model)
        plain = not (batch.scores or crowd.vote_features or crowd.groups or len(crowd.stated))
        if not plain or draws.count * (states + cells) > _CELLS:
            return None
        if "factors" not in draws.cache:
            bare = batch.take_votes(slice(0)).without_gold()
            context, who = np.divmod(np.arange(contexts * batch.annotators), batch.annotators)
            kinds = torch.from_numpy(who), torch.from_numpy(batch.vote_x[context])
            prior = draws.each(lambda draw: lk.log_states(model, draw, bare).flatten(1, 2), states)
            table = draws.each(lambda draw: lk.vote_table(model, draw, batch, *kinds), cells)
            shape = contexts, batch.annotators, batch.answers, draws.count, -1
            table = np.ascontiguousarray(table.transpose(4, 1, 0, 2, 3)).reshape(shape)
            draws.cache["factors"] = cls(np.ascontiguousarray(prior.transpose(3, 0, 1, 2)), table)
        return draws.cache["factors"]

    def joint(self, batch: Batch, rows: np.ndarray) -> np.ndarray:
        """(rows, S, K, M) p(true class, state | labels), for rows in increasing order."""
        _, count, _, m = self.unlabelled.shape
        given = np.flatnonzero(np.bincount(rows, minlength=len(batch))[batch.item])
        item, table = batch.item[given], self.votes.reshape(-1, count * m)
        kind = batch.context[item] * batch.annotators + batch.annotator[given]
        cells = rows.searchsorted(item), kind * batch.answers + batch.label[given]
        said = counted(*cells, (len(rows), len(table))) @ table
        terms = self.unlabelled[rows]
        terms += said.reshape(-1, count, 1, m)
        terms.swapaxes(1, 2)[batch.ruled_out(rows).T] = -np.inf
        return torch.from_numpy(terms).flatten(2).softmax(2).numpy().reshape(terms.shape)

    def answers(self, who: np.ndarray, share: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """(contexts, S, M, A) p(answer | state), from one of ``who`` by these chances."""
        chances = np.exp(self.votes[contexts[:, None], who])
        return np.einsum("ctasm,t->csma", chances, share)
