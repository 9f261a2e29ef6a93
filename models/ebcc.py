"""Enhanced Bayesian classifier combination (Li, Rubinstein and Cohn 2019)."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import AnnotatorModel, Params, Space

_EDGES = [-1.5, -0.5, 0.5, 1.5]  # cut the item effect into subtypes
_SUBTYPES = len(_EDGES) + 1


@dataclass(frozen=True)
class Ebcc(AnnotatorModel):
    """p(y | z, m, t) = v_t[z, m, y], for an item of subtype m within its class z.

    Annotators who err together do so on the same subtype. The paper learns the subtypes' shares,
    under a prior that leaves most of them empty. Here m is a band of the item effect, so the shares
    are fixed, at 5, 24, 41, 24 and 5%. Subtypes that nothing needs would then take over other
    classes' items, so each is a blend with the middle one, and learns how far it stands ``apart``.

    Attributes:
        right, wrong: a_v and b_v, the Dirichlet counts of a right vote and of each wrong one.
    """

    right: float = 4.0
    wrong: float = 1.0
    item_effect = True

    def prior(self, space: Space) -> Params:
        counts = self.wrong + (self.right - self.wrong) * torch.eye(space.classes)
        counts = counts[:, None].expand(-1, _SUBTYPES, -1)
        with space.plate("annotator", "class"):
            own = pyro.sample("own", dist.Dirichlet(counts).to_event(1))
        with space.plate("class"):
            apart = pyro.sample("apart", dist.Beta(1.0, 3.0).expand([_SUBTYPES]).to_event(1))
        return {"confusion": own[:, :, [_SUBTYPES // 2]].lerp(own, apart[..., None])}

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        subtype = (effect[..., None] > torch.tensor(_EDGES)).sum(-1)
        return dist.Categorical(params["confusion"][annotator, truth, subtype])
