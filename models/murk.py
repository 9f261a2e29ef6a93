"""Murky items, on which a crowd's votes are near chance, and what they say of its gap.

The votes show how many such items each consensus class has. Across real crowds with two classes,
the consensus is wrong about as often as an item is murky, within a factor of two or so.
"""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from dtal.models.base import Params, Space
from dtal.models.gap import doubt_of, stretch_of, text_prior

_MOST = 0.3  # a class that was mostly murky could take the other's place
_LEAST = 0.015  # real crowds that show no murk still have some gap
_VOTES = 30_000  # with more, a fit can stall on the ridge between murk and low ability
_EDGE = 2.5  # how quickly an item clears as its effect u rises
_FOCUS = 4.0  # hundreds of gold labels hardly move it, and a Gaussian draws it badly


def shows_murk(space: Space) -> bool:
    return space.classes == 2 and not space.features and bool(space.workload.sum() <= _VOTES)


def murk_prior(space: Space, spread: Tensor, dissent: Tensor) -> Params:
    """Takes the place of `Gapped.gap_prior`.

    ``murk`` (K,) is each class's share of murky items, and ``depth`` the share of their ability
    that annotators lose on one. The murkier class is the likelier to be wrong.
    """
    usual = pyro.sample("murkiness", dist.Normal(-1.0, 1.5))
    with space.plate("class"):
        murk = _MOST * (usual + pyro.sample("murk", dist.Normal(0.0, 1.0))).sigmoid()
        favour = pyro.sample("favour", dist.Normal(0.0, 0.5))
    # With no depth, any number of items could be murky at no cost, and claim a wide gap.
    depth = pyro.sample("depth", dist.Beta(6.0, 2.0)).clamp(min=0.5)
    # Long tails let gold show a crowd that is unanimous and wrong.
    excess = pyro.sample("excess", dist.SoftLaplace(0.1, 0.45))
    odds = (murk.mean() + _LEAST) * doubt_of(dissent)
    focus = torch.tensor(_FOCUS)
    return {
        "spread": spread,
        "murk": murk,
        "depth": depth,
        "herding": murk.mean(),
        "gap": (odds.log() + excess).sigmoid(),
        "focus": focus,
        "text": text_prior(focus),
        "shift": stretch_of(focus) * (favour - 0.45 * (murk.log() - murk.log().mean())),
    }


def clarity(params: Params, consensus: Tensor, effect: Tensor) -> Tensor:
    """The share of their ability that annotators keep on an item; 1 for a model without murk."""
    if "murk" not in params:
        return torch.ones(())
    edge = params["murk"].logit() * stretch_of(torch.tensor(_EDGE))
    return 1 - params["depth"] * (edge[consensus] - _EDGE * effect).sigmoid()
