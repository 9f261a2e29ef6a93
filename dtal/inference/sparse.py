"""A constant sparse matrix whose product with a tensor is fast in both directions."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_BLOCK = 1 << 14
_NARROW = 10


class SparseMatrix:
    """Wraps a SciPy CSR matrix. torch's own autograd transposes it again at every step."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape = matrix.shape

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix, (self.matrix,)  # torch cannot deep-copy its sparse tensors

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def forward(self) -> Tensor:
        return _to_torch(self.matrix)

    @cached_property
    def transposes(self) -> list[Tensor]:
        """One for each block of rows, so that the gradient that it reads stays in the cache."""
        starts = range(0, max(len(self), 1), _BLOCK)
        blocks = (_to_torch(self.matrix[i : i + _BLOCK].T.tocsr()) for i in starts)
        # A backward pass asks for these, and does not see the fit's default device.
        return [block.to(self.forward.device) for block in blocks]

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(dense.reshape(len(dense), -1), self).view(len(self), *dense.shape[1:])


def counted(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], sizes: np.ndarray | None = None
) -> Any:
    """A CSR matrix of how often each cell occurs. One sort is thrice as quick as SciPy's way.

    ``sizes`` is how often each row occurs, if the caller has counted that.
    """
    bits = shape[1].bit_length()
    kind = np.min_scalar_type(max(shape[0] << bits, 1 << 16))
    cells = rows.astype(kind)
    cells <<= bits
    cells |= columns.astype(kind)
    cells.sort()
    cells &= (1 << bits) - 1
    sizes = np.bincount(rows, minlength=shape[0]) if sizes is None else sizes
    matrix = sparse.csr_matrix((np.ones(len(cells)), cells, np.append(0, sizes.cumsum())), shape)
    matrix.sum_duplicates()
    return matrix


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(dense: Tensor, matrix: SparseMatrix) -> Tensor:
        if dense.shape[1] > _NARROW:
            return matrix.forward @ dense.contiguous()
        # Column-major, because callers reduce over the few columns of very many rows.
        result = dense.new_empty(dense.shape[1], len(matrix)).T
        return torch.addmm(result, matrix.forward, dense.contiguous(), beta=0, out=result)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.matrix = inputs[1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Transposed.apply(gradient, ctx.matrix), None

    @staticmethod
    def vmap(info: Any, axes: Any, dense: Tensor, matrix: SparseMatrix) -> tuple[Tensor, int]:
        return matrix @ dense.movedim(axes[0], 1), 1


class _Transposed(_Product):
    @staticmethod
    def forward(dense: Tensor, matrix: SparseMatrix) -> Tensor:
        blocks = zip(matrix.transposes, dense.split(_BLOCK), strict=True)
        return torch.stack([block @ rows for block, rows in blocks]).sum(0)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix @ gradient, None

    @staticmethod
    def vmap(info: Any, axes: Any, dense: Tensor, matrix: SparseMatrix) -> tuple[Tensor, int]:
        dense = dense.movedim(axes[0], 1)
        return _Transposed.apply(dense.flatten(1), matrix).unflatten(1, dense.shape[1:]), 1


def _to_torch(matrix: Any) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")
        return torch.sparse_csr_tensor(
            torch.as_tensor(matrix.indptr),
            torch.as_tensor(matrix.indices),
            torch.as_tensor(np.asarray(matrix.data, dtype=float)),
            size=matrix.shape,
            check_invariants=False,
        )
