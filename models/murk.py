"""Murky items, on which a crowd's votes are near chance, and what they say of its gap.

The votes show how many such items each consensus class has. Across real crowds with two classes,
the more there are, the more often the consensus is wrong. A crowd whose errors are independent
shows next to none, and has no gap.
"""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from dtal.models.base import Params, Space
from dtal.models.gap import stretch_of

_MOST = 0.3  # a class that was mostly murky could take the other's place
_EDGE = 2.5  # how quickly an item clears as its effect u rises
_LATE = {"late": True}  # murk looks much like low ability, so a fit finds the abilities first


def murk_prior(space: Space) -> Params:
    """Nothing, with features or more than two classes.

    ``murk`` (K,) is each class's share of murky items, and ``depth`` the share of their ability
    that annotators lose on one.
    """
    if space.classes > 2 or space.features:
        return {}
    usual = pyro.sample("murkiness", dist.Normal(0.0, 1.5), infer=_LATE)
    with space.plate("class"):
        murk = _MOST * (usual + pyro.sample("murk", dist.Normal(0.0, 1.0), infer=_LATE)).sigmoid()
    # With no depth, any number of items could be murky at no cost, and claim a wide gap.
    depth = pyro.sample("depth", dist.Beta(6.0, 2.0), infer=_LATE).clamp(min=0.5)
    return {"murk": murk, "depth": depth}


def kept(params: Params) -> Tensor | float:
    """The mean of `clarity` over the items."""
    return 1 - params["depth"] * params["murk"].mean() if "murk" in params else 1.0


def clarity(params: Params, consensus: Tensor, effect: Tensor) -> Tensor:
    """The share of their ability that annotators keep on an item; 1 for a model without murk."""
    if "murk" not in params:
        return torch.ones(())
    edge = params["murk"].logit() * stretch_of(torch.tensor(_EDGE))
    return 1 - params["depth"] * (edge[consensus] - _EDGE * effect).sigmoid()
