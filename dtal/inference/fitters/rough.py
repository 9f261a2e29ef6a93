"""A large batch's log-likelihood and its gradient, in one pass over the items in float32.

The model still runs in float64. Only the sums over items, which know nothing of it, are rough:
they are off by about one part in ten million, far less than a fit's tolerance.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dtal.inference import likelihood as lk
from dtal.inference.batch import Batch, grid_size
from dtal.inference.fitters.tape import as_one_step
from dtal.models.base import LabelModel

_LEAST_VOTES = 10_000
_FLOOR, _FAINT = -70.0, 1e-20  # exp(floor) is no denormal, which is slow, and nothing beside faint
_BLOCK = 1 << 18  # numbers, so that a block stays in the processor's cache


class RoughBatch:
    """A batch's counts of each kind of vote, in blocks of items."""

    def __init__(self, model: LabelModel, batch: Batch) -> None:
        self.model, self.batch = model, batch
        counts = batch.distinct[2].matrix.astype(np.float32)
        step = max(_BLOCK // (batch.classes * grid_size(model)), counts.shape[1])
        self.rows = [slice(start, start + step) for start in range(0, len(batch), step)]
        self.blocks = [counts[rows] for rows in self.rows]
        self.turned = [block.T.tocsr() for block in self.blocks]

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

    def sums(self, table: Tensor, start: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Σ_i log Σ_s exp(start[i, s] + (counts @ table)[i, s]), and its slope by each argument.

        ``start`` may have just one row.
        """
        table, start = table.float().contiguous(), start.float().contiguous()
        total, ones = torch.zeros((), dtype=torch.float64), table.new_ones(table.shape[1])
        by_table, by_start = torch.zeros_like(table), torch.zeros_like(start)
        shared = len(start) == 1  # and then it scales columns, after they have been summed
        scale = start[0].clamp(min=_FLOOR).exp() if shared else ones
        for rows, counts, turned in zip(self.rows, self.blocks, self.turned, strict=True):
            joint, peak = _product(counts, table), torch.zeros((), dtype=table.dtype)
            if not shared:
                joint += start[rows]
            shares = joint.clamp_(min=_FLOOR).exp_()
            # Finding each item's peak is slow, and most have no need of it.
            if (mass := shares @ scale).min() < _FAINT:
                joint = _product(counts, table).add_(start if shared else start[rows])
                peak = joint.amax(1)
                shares = joint.sub_(peak[:, None]).clamp_(min=_FLOOR).exp_()
                mass = shares @ ones
            columns = ones if peak.ndim else scale
            weights = 1.0 if self.batch.weights is None else torch.tensor(self.batch.weights[rows])
            total += (weights * (mass.log() + peak)).sum(dtype=torch.float64)
            factors = (weights / mass).float()
            if shared:
                by_start += (factors @ shares) * columns
            shares *= factors[:, None]
            if not shared:
                by_start[rows] = shares
            by_table.addcmul_(_product(turned, shares), columns)
        return total, by_table, by_start


def _product(counts: Any, table: Tensor) -> Tensor:
    kinds, first, times = map(torch.from_numpy, (counts.indices, counts.indptr, counts.data))
    return embedding_bag(kinds, table, first[:-1], mode="sum", per_sample_weights=times)


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, start: Tensor, of: RoughBatch) -> Tensor:
        total, *ctx.slopes = as_one_step(of.sums, table, start)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(slope.double().mul_(gradient) for slope in ctx.slopes), None
