"""A constant sparse matrix whose product with a tensor is fast in both directions."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor


class SparseMatrix:
    """Wraps a SciPy CSR matrix. torch's own autograd transposes it again at every step."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self.shape = matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def forward(self) -> Tensor:
        return _to_torch(self._matrix)

    @cached_property
    def transpose(self) -> Tensor:
        return _to_torch(self._matrix.T.tocsr())

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(dense, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return matrix.forward @ dense.contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transpose @ gradient.contiguous(), None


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
