"""Class shares that depend on who voted, as when a sorted pool is handed out in batches."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import Params, Space, TruthModel


@dataclass(frozen=True, eq=False)
class Caseloads(TruthModel):
    """p(c | voters) = softmax(β + Σ_t caseload_t / √n - that sum's mean on items with n votes).

    Votes often decide how many more are bought, so n itself must say nothing. The caseloads'
    spread is learned, and is near 0 where items were handed out at random.
    `dtal.inference.caseloads` decides when this model is used.

    Attributes:
        usual: (S, T) the mean of x's first T columns, on the items with each of S numbers of votes.
            Those columns have 1 / √n for each voter, and the last S mark the item's number.
    """

    usual: Tensor

    def prior(self, space: Space) -> Params:
        with space.plate("class"):
            intercept = pyro.sample("intercept", dist.Normal(0.0, 1.5))
        information = 0.15 / (space.classes - 1) / max(space.overlap, 1)
        caseload = space.pooled("caseload", 0.0, 1.0, "class", information=information)
        return {"intercept": intercept, "weight": torch.cat([caseload, -self.usual @ caseload])}

    def truth(self, params: Params, x: Tensor) -> Distribution:
        return dist.Categorical(logits=x @ params["weight"] + params["intercept"])
