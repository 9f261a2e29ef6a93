"""The crowd accuracy model of Nguyen, Wallace and Lease (2015), equations 3-5."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import AnnotatorModel, Params, Space


@dataclass(frozen=True)
class CrowdAccuracy(AnnotatorModel):
    """p(y | z) = θ[z, y] for every annotator, with θ[z] ~ Dirichlet(α[z]).

    Given gold labels, the ``map`` and ``em`` estimates are equation 3, the posterior mean.

    Attributes:
        right: α where the vote is the true class.
        wrong: α summed over the other classes.
        counts: the whole of α as a (true class, vote) table, instead of those two.
    """

    right: float = 4.0
    wrong: float = 1.0
    counts: Sequence[Sequence[float]] | None = None

    def prior(self, space: Space) -> Params:
        if self.counts is None:
            eye = torch.eye(space.classes)
            alpha = self.right * eye + self.wrong * (1 - eye) / (space.classes - 1)
        else:
            alpha = torch.tensor([[float(count) for count in row] for row in self.counts])
        if alpha.shape != (space.classes, space.classes) or not bool((alpha > 0).all()):
            raise ValueError(
                f"CrowdAccuracy needs {space.classes} x {space.classes} positive prior counts."
            )
        with space.plate("class"):
            return {"rates": pyro.sample("rates", dist.Dirichlet(alpha))}

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        return dist.Categorical(params["rates"][truth])
