"""A large batch's log-likelihood and its gradient, in one pass over the items in float32.

The model still runs in float64. Only the sums over items, which know nothing of it, are rough:
they are off by about one part in ten million, far less than a fit's tolerance.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from dtal.inference import likelihood as lk
from dtal.inference.batch import Batch, grid_size
from dtal.inference.fitters.tape import as_one_step
from dtal.inference.isolation import current_device
from dtal.models.base import LabelModel

_LEAST_VOTES = 10_000
_FLOOR, _FAINT = -100.0, 1e-20  # 2^floor is no denormal, which is slow, and nothing beside faint
_NO_SLOPE = 1e-9  # less may be the floor's alone, and a steep model would multiply it up
_BLOCK = 1 << 18  # numbers, so that a block stays in the processor's cache
_ABREAST = 8  # items
# Without AVX-512, summing a row that ends inside a register takes more than twice as long.
_LANES = 8 if torch.backends.cpu.get_cpu_capability() == "AVX2" else 1
_SAMPLE = 4096  # items, which show whether many have the same votes


class _Block:
    """Some rows of a CSR matrix of counts, padded with empty ones to a multiple of `_ABREAST`."""

    def __init__(self, counts: Any, weights: np.ndarray, rows: slice) -> None:
        self.rows, self.size = rows, len(weights[rows])
        first, padding = counts.indptr[rows.start : rows.stop + 1], (0, -self.size % _ABREAST)
        columns, times = (each[first[0] : first[-1]] for each in (counts.indices, counts.data))
        first = np.pad(first - first[0], padding, "edge")
        if times.max(initial=1) > 1:  # a count of n becomes its column n times
            times = times.astype(int)
            columns, first = columns.repeat(times), np.append(0, times.cumsum())[first]
        shape = len(first) - 1, counts.shape[1]
        ones = sparse.csr_matrix((np.ones(len(columns), np.int8), columns, first), shape)
        self.times, self.turned_times = _product(ones), _product(ones.tocsc())
        self.weights = torch.tensor(np.pad(weights[rows], padding)).float()


def _product(ones: Any) -> Callable[[Tensor], Tensor]:
    columns, first = torch.from_numpy(ones.indices), torch.from_numpy(ones.indptr)
    return partial(embedding_bag, columns, offsets=first, mode="sum", include_last_offset=True)


class RoughBatch:
    """A batch's counts of each kind of vote, in blocks of items."""

    def __init__(self, model: LabelModel, batch: Batch) -> None:
        self.model, self.batch = model, batch
        self.counts = batch.distinct[2].matrix
        self.weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        self._last: tuple[Any, ...] = ()  # a tape is checked at the place where it last ran

    @staticmethod
    def suits(batch: Batch) -> bool:
        on_cpu = current_device().type == "cpu"
        plain = batch.merged and batch.by_source[1] is None
        return on_cpu and plain and len(batch.item) >= _LEAST_VOTES

    @classmethod
    def better_whole(cls, model: LabelModel, batch: Batch) -> bool:
        """Whether parts would each repeat a large table, and the whole needs no more memory."""
        alike = batch.alike and not len(batch.known[0])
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
    def _items(self) -> list[_Block]:
        return self._blocks(self.counts, self.weights)

    @cached_property
    def _patterns(self) -> list[_Block]:
        """One row for all the items with the same votes, as in a panel or a batch of tasks."""
        if _pattern(sample := self.counts[:_SAMPLE]).max() > 0.8 * sample.shape[0]:
            return self._items
        pattern = _pattern(self.counts)
        rows = np.unique(pattern, return_index=True)[1]
        return self._blocks(self.counts[rows], np.bincount(pattern, self.weights))

    def _blocks(self, counts: Any, weights: np.ndarray) -> list[_Block]:
        step = max(_BLOCK // (self.batch.classes * grid_size(self.model)), counts.shape[1])
        return [_Block(counts, weights, slice(i, i + step)) for i in range(0, len(weights), step)]

    def sums(self, table: Tensor, start: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Σ_i log Σ_s exp(start[i, s] + (counts @ table)[i, s]), and its slope by each argument.

        ``start`` may have just one row.
        """
        given = _in_lanes(table, 0), _in_lanes(start, -np.inf)
        if not self._last or not all(map(np.array_equal, given, self._last[:2])):
            value, *slopes = self._sums(*map(torch.from_numpy, given))
            cut = (each.numpy()[:, : table.shape[1]].astype(float) for each in slopes)
            self._last = *given, np.array(value), *cut
        total, by_table, by_start = map(torch.from_numpy, self._last[2:])
        return total, by_table, by_start

    def _sums(self, table: Tensor, start: Tensor) -> tuple[float, Tensor, Tensor]:
        total, states = 0.0, table.shape[1]
        by_table, by_start = torch.zeros_like(table), torch.zeros_like(start)
        shared = len(start) == 1  # and then it scales columns, after they have been summed
        ones = table.new_ones(states)
        weigh = scale = start[0].clamp(min=_FLOOR).exp2() if shared else ones
        spread = None
        if states < _ABREAST:  # loops over short rows are slow, so several items share a row
            abreast = torch.eye(_ABREAST, dtype=table.dtype)
            weigh, spread = torch.kron(abreast, scale[:, None]), torch.kron(abreast, ones[None])
        for block in self._patterns if shared else self._items:
            shares, columns = block.times(table), scale
            if not shared:
                shares[: block.size] += start[block.rows]
            wide = shares.clamp_(min=_FLOOR).exp2_().view(-1, len(weigh))
            # Finding each item's peak is slow, and most have no need of it.
            if (mass := (wide @ weigh).view(-1)).min() < _FAINT:
                joint = block.times(table)
                joint[: block.size] += start if shared else start[block.rows]
                peak = joint.amax(1)
                torch.exp2(joint.sub_(peak[:, None]).clamp_(min=_FLOOR), out=shares)
                mass, columns = shares @ ones, ones
                total += _total(block.weights * peak) * math.log(2)
            factors = (block.weights / mass).view(len(wide), -1)
            total += _total(mass.log_().mul_(block.weights))
            wide *= factors if spread is None else factors @ spread
            if shared:
                by_start += wide.sum(0).view(-1, states).sum(0) * columns
            else:
                by_start[block.rows] = shares[: block.size]
            by_table.addcmul_(block.turned_times(shares), columns)
        for slopes in (by_table, by_start):
            torch.threshold_(slopes, _NO_SLOPE, 0)
        return total, by_table, by_start


def _in_lanes(logs: Tensor, spare: float) -> np.ndarray:
    """In float32 and base 2, whose powers are twice as quick. Spare states fill the lanes."""
    rows, states = logs.shape
    result = np.full((rows, states + -states % _LANES), spare, np.float32)
    with np.errstate(over="ignore"):  # minus infinity serves as well
        result[:, :states] = logs.detach().numpy() / math.log(2)
    return result


def _total(values: Tensor) -> float:
    return float(values.numpy().sum(dtype=float))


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
        return *(slope * gradient for slope in ctx.slopes), None
