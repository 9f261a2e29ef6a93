"""The Gaussian annotator models of Yan et al. (2010), for two classes."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import AnnotatorModel, Features, Params, Space


@dataclass(frozen=True)
class Gaussian(AnnotatorModel):
    """y ~ Normal(z, σ_t), with σ_t = floor + sigmoid(γ_t).

    Real-valued scores use this density. On 0/1 votes it is unbounded as σ falls, so it is
    normalised over the two labels, which keeps a vote's log-odds at (2y - 1) / (2σ²).

    Attributes:
        floor: the least σ, which stops one exact annotator from having infinite likelihood.
    """

    floor: float = 0.05
    takes_scores = True
    binary = True

    def prior(self, space: Space) -> Params:
        crowd = pyro.sample("crowd", dist.Normal(0.0, 1.0))
        noise = space.pooled("noise", crowd, 0.6, information=0.3)
        return {"noise": noise, "scores": torch.tensor(space.scores)}

    def noise(self, params: Params, annotator: Tensor, x: Tensor) -> Tensor:
        """The argument of the sigmoid, of shape (V,)."""
        return params["noise"][annotator]

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        sigma = self.floor + torch.sigmoid(self.noise(params, annotator, x))
        if params["scores"]:
            return dist.Normal(truth.to(sigma.dtype), sigma)
        distance = torch.arange(2) - truth[..., None]
        return dist.Categorical(logits=-0.5 * (distance / sigma[:, None]) ** 2)


@dataclass(frozen=True)
class InputGaussian(Gaussian):
    """y ~ Normal(z, σ_t(x)), with σ_t(x) = floor + sigmoid(w_tᵀx + γ_t)."""

    features: Features = 32

    def prior(self, space: Space) -> Params:
        weight = space.pooled("weight", 0.0, 1.5, "feature", information=0.1 / space.features)
        return super().prior(space) | {"weight": weight}

    def noise(self, params: Params, annotator: Tensor, x: Tensor) -> Tensor:
        return torch.linalg.vecdot(params["weight"][annotator], x) + params["noise"][annotator]
