"""Class shares that depend on who voted, as when a sorted pool is handed out in batches."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import Params, Space, TruthModel


@dataclass(frozen=True)
class Caseloads(TruthModel):
    """p(c | voters) = softmax(β + Σ_t caseload_t / √n), over an item's n voters.

    Its x is (N, T), with 1 / √n for each voter. The caseloads' spread is learned, and is near 0
    where items were handed out at random. `dtal.inference.caseloads` decides when it is used.
    """

    def prior(self, space: Space) -> Params:
        with space.plate("class"):
            intercept = pyro.sample("intercept", dist.Normal(0.0, 1.5))
        information = 0.15 / (space.classes - 1) / max(space.overlap, 1)
        caseload = space.pooled("caseload", 0.0, 1.0, "class", information=information)
        return {"intercept": intercept, "caseload": caseload}

    def truth(self, params: Params, x: Tensor) -> Distribution:
        return dist.Categorical(logits=x @ params["caseload"] + params["intercept"])
