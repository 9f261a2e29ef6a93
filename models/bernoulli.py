"""The Bernoulli annotator models of Yan et al. (2010)."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import AnnotatorModel, Features, Params, Space, noisy_label


@dataclass(frozen=True)
class Bernoulli(AnnotatorModel):
    """Annotator t is right with probability η_t = sigmoid(γ_t), whatever the item."""

    def prior(self, space: Space) -> Params:
        crowd = pyro.sample("crowd", dist.Normal(1.0, 0.75))
        return {"ability": space.pooled("ability", crowd, 0.6)}

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        return noisy_label(truth, params["ability"][annotator])


@dataclass(frozen=True)
class InputBernoulli(Bernoulli):
    """Annotator t is right with probability η_t(x) = sigmoid(w_tᵀx + γ_t)."""

    features: Features = 32

    def prior(self, space: Space) -> Params:
        weight = space.pooled("weight", 0.0, 1.5, "feature", information=0.1 / space.features)
        return super().prior(space) | {"weight": weight}

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        local = torch.linalg.vecdot(params["weight"][annotator], x)
        return noisy_label(truth, local + params["ability"][annotator])
