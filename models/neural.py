"""A truth model around any torch module."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import Features, Params, Space, TruthModel


@dataclass(frozen=True)
class Neural(TruthModel):
    """p(z | x) = softmax(module(x)), with weights ~ Normal(the module's own, scale).

    The module maps (N, D) to (N, K) logits and must be deterministic: put one with dropout
    or batch normalisation in ``eval()`` mode. Fitting never changes it.
    """

    module: torch.nn.Module
    scale: float = 1.0
    features: Features = 128

    def prior(self, space: Space) -> Params:
        return {
            name: pyro.sample(name, dist.Normal(_plain(weight), self.scale).to_event())
            for name, weight in self.module.named_parameters()
        }

    def truth(self, params: Params, x: Tensor) -> Distribution:
        buffers = {name: _plain(buffer) for name, buffer in self.module.named_buffers()}
        return dist.Categorical(
            logits=torch.func.functional_call(self.module, (params, buffers), x)
        )


def _plain(tensor: Tensor) -> Tensor:
    dtype = torch.get_default_dtype() if tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to(torch.empty(0).device, dtype)
