"""A large batch's log-likelihood and its gradient, in one pass over the items in float32.

The model still runs in float64. Only the sums over items, which know nothing of it, are rough:
they are off by about one part in ten million, far less than a fit's tolerance.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dtal.inference import likelihood as lk
from dtal.inference.batch import Batch, grid_size
from dtal.inference.fitters.tape import as_one_step
from dtal.models.base import LabelModel

_LEAST_VOTES = 10_000
_FLOOR, _FAINT = -100.0, 1e-20  # 2^floor is no denormal, which is slow, and nothing beside faint
_BLOCK = 1 << 18  # numbers, so that a block stays in the processor's cache
_SAMPLE = 4096  # items, which show whether many have the same votes


class _Counts:
    """A CSR matrix of whole numbers, as each row's columns with repeats."""

    def __init__(self, matrix: Any) -> None:
        columns, first = matrix.indices, matrix.indptr
        if matrix.data.max(initial=1) > 1:
            times = matrix.data.astype(int)
            columns, first = columns.repeat(times), np.append(0, times.cumsum())[first]
        self.columns = torch.from_numpy(columns)
        self.first = torch.from_numpy(first.astype(columns.dtype))

    def __matmul__(self, table: Tensor) -> Tensor:
        return embedding_bag(self.columns, table, self.first, mode="sum", include_last_offset=True)


Block = tuple[slice, _Counts, _Counts, Tensor]  # rows, their counts, the transpose, their weights


class RoughBatch:
    """A batch's counts of each kind of vote, in blocks of items."""

    def __init__(self, model: LabelModel, batch: Batch) -> None:
        self.model, self.batch = model, batch
        self.counts = batch.distinct[2].matrix
        self.weights = np.ones(len(batch)) if batch.weights is None else batch.weights

    @staticmethod
    def suits(batch: Batch) -> bool:
        on_cpu = torch.get_default_device().type == "cpu"
        plain = batch.merged and batch.by_source[1] is None
        return on_cpu and plain and len(batch.item) >= _LEAST_VOTES

    @classmethod
    def better_whole(cls, model: LabelModel, batch: Batch) -> bool:
        """Whether parts would each repeat a large table, and the whole needs no more memory."""
        alike = not batch.truth_x.shape[1] and not len(batch.known[0])  # one prior serves all items
        return cls.suits(batch) and alike and batch.annotators * batch.table_cells(model) > _BLOCK

    def total(self, draw: lk.Draw) -> Tensor:
        """As the batch's total of `log_marginal`."""
        return _Total.apply(*self._factors(draw), self)

    def scores(self, draw: lk.Draw) -> Tensor:
        """Terms whose squared gradients sum to the information of votes on items of known state."""
        table, start = self._factors(draw)
        return (table * self.sums(table.detach(), start.detach())[1].sqrt()).flatten()

    def _factors(self, draw: lk.Draw) -> tuple[Tensor, Tensor]:
        """The log probability of each kind of vote in each state (a, u), and of the states."""
        model, batch = self.model, self.batch
        weights = torch.tensor(np.log(lk.effect_grid(grid_size(model))[1]))[:, None]
        start = (lk.log_apparent(model, draw, batch) + weights).flatten(0, 1).T
        return lk.distinct_votes(model, draw, batch), start

    @cached_property
    def _items(self) -> list[Block]:
        return self._blocks(self.counts, self.weights)

    @cached_property
    def _patterns(self) -> list[Block]:
        """One row for all the items with the same votes, as in a panel or a batch of tasks."""
        if _pattern(sample := self.counts[:_SAMPLE]).max() > 0.8 * sample.shape[0]:
            return self._items
        pattern = _pattern(self.counts)
        rows = np.unique(pattern, return_index=True)[1]
        return self._blocks(self.counts[rows], np.bincount(pattern, self.weights))

    def _blocks(self, counts: Any, weights: np.ndarray) -> list[Block]:
        step = max(_BLOCK // (self.batch.classes * grid_size(self.model)), counts.shape[1])
        blocks = []
        for start in range(0, len(weights), step):
            rows = slice(start, start + step)
            part, weight = counts[rows], torch.tensor(weights[rows]).float()
            blocks.append((rows, _Counts(part), _Counts(part.T.tocsr()), weight))
        return blocks

    def sums(self, table: Tensor, start: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Σ_i log Σ_s exp(start[i, s] + (counts @ table)[i, s]), and its slope by each argument.

        ``start`` may have just one row.
        """
        # In base 2, whose powers are twice as quick.
        table, start = (each.div(math.log(2)).float().contiguous() for each in (table, start))
        total, ones = torch.zeros((), dtype=torch.float64), table.new_ones(table.shape[1])
        by_table, by_start = torch.zeros_like(table), torch.zeros_like(start)
        shared = len(start) == 1  # and then it scales columns, after they have been summed
        scale = start[0].clamp(min=_FLOOR).exp2() if shared else ones
        for rows, counts, turned, weights in self._patterns if shared else self._items:
            joint, columns = counts @ table, scale
            if not shared:
                joint += start[rows]
            shares = joint.clamp_(min=_FLOOR).exp2_()
            # Finding each item's peak is slow, and most have no need of it.
            if (mass := shares @ scale).min() < _FAINT:
                joint = (counts @ table).add_(start if shared else start[rows])
                peak = joint.amax(1)
                shares = joint.sub_(peak[:, None]).clamp_(min=_FLOOR).exp2_()
                mass, columns = shares @ ones, ones
                total += (weights * peak).sum(dtype=torch.float64) * math.log(2)
            factors = weights / mass
            total += mass.log_().mul_(weights).sum(dtype=torch.float64)
            if shared:
                by_start += (factors @ shares) * columns
            shares *= factors[:, None]
            if not shared:
                by_start[rows] = shares
            by_table.addcmul_(turned @ shares, columns)
        return total, by_table, by_start


def _pattern(counts: Any) -> np.ndarray:
    """(N,) the rows numbered from 0, and equal ones alike."""
    keys = pd.util.hash_array(np.arange(1, counts.shape[1] + 1))
    return pd.factorize(counts.astype(np.uint64) @ keys)[0]


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, start: Tensor, of: RoughBatch) -> Tensor:
        total, *ctx.slopes = as_one_step(of.sums, table, start)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(slope.double().mul_(gradient) for slope in ctx.slopes), None
