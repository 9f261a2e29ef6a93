"""The gap between a crowd's consensus and the truth, which only gold can teach."""

import math

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import AnnotatorModel, Params, Space, one_hot

_LIGHT = 15  # votes; at this many, an annotator counts as half light and half busy
_CROWD = 7  # annotators; the priors of the gap were chosen on crowds of more


class Gapped(AnnotatorModel):
    """Votes show the class c that the crowd agrees on. The truth z can be another:

        odds(z : c) = gap · (K p(c = z | x))^text · exp(shift[z] - shift[c] - focus · u)

    So errors are likelier on murky items (low u), and where the features point away from c. Gold
    falls on doubtful items, and that power alone would carry their errors too far out. So
    ``taper`` makes the odds fall faster for a class that the features all but rule out.
    A subclass's prior gives ``spread``, how much u matters to the votes, and ``distance`` (K, K),
    which makes the odds of a far class smaller. It may also give ``herding``, from 0 to 1: how far
    annotators may be copying each other. Otherwise ``spread`` stands for that.

    A few people can all overlook the same thing, and their agreement cannot show it. So for a small
    team, the truth is any class alike on a share ``oversight`` of the items.
    """

    item_effect = True

    def gap_prior(
        self,
        space: Space,
        spread: Tensor,
        dissent: Tensor | float = 1.0,
        murk: Tensor | None = None,
    ) -> Params:
        """``dissent`` is the share of usual votes that miss the consensus of a murky item.

        Where the votes show each class's share of such items, that ``murk`` is used in its place.
        """
        params = {"spread": spread} | _oversight_prior(space)
        if murk is not None:
            return params | _prior_from_murk(space, murk.mean())
        # A crowd that hardly ever disagrees has no murky items to be wrong about.
        doubt = torch.as_tensor((dissent / 0.11) ** 2).tanh()
        # Some crowds have no gap at all and some a wide one, so its prior has weight at both ends.
        gap = pyro.sample("gap", dist.Beta(0.35, 3.0))
        gap = doubt * gap / (1 - gap + doubt * gap)
        scale = (spread + doubt / (space.classes - 1)) / 2
        focus = scale * pyro.sample("focus", dist.LogNormal(math.log(3.5), 0.7))
        text = _text_prior(focus, 0.7 if space.features else 0.85)
        with space.plate("class"):
            shift = stretch_of(focus).sqrt() * pyro.sample("shift", dist.Normal(0.0, 0.5))
        params |= {"gap": gap, "focus": focus, "text": text, "shift": shift}
        if space.features:
            params["taper"] = pyro.sample("taper", dist.LogNormal(math.log(0.04), 0.5))
        return params

    def link(
        self, params: Params, consensus: Tensor, effect: Tensor, prior: Tensor
    ) -> Distribution:
        k, gap, focus = len(consensus), params["gap"], params["focus"]
        firmness = (math.log(k - 1) / 2 - gap.logit()) * stretch_of(focus)
        # The true class is on the axis before the items', where a softmax is three times as quick.
        barrier = (firmness + focus * effect[..., None]) * params["distance"][consensus].mT
        prior = prior.T.contiguous()
        support = prior + math.log(k)
        if "taper" in params:
            support = support + params["taper"] * support.clamp(max=0) ** 3
        pull = (1 - one_hot(consensus).mT) * params["text"] * support
        near = (params["shift"][:, None] + pull - barrier).softmax(-2)
        # Annotators who copy each other make items look clear, so no clarity rules out an error.
        lapse = 0.6 * params.get("herding", params["spread"]) ** 2 * gap.sqrt()
        chances = torch.lerp(near, prior.exp(), lapse)
        if "oversight" in params:
            chances = chances + params["oversight"] * (1 / k - chances)
        return dist.Categorical(chances.mT)


def magnified(space: Space, spread: Tensor, usual: Tensor) -> Tensor:
    """(T,) a factor for the information of a vote whose logits are scaled by exp(spread · u).

    For a busy annotator it is exp(``usual`` · spread²). A mode can fit each of a few votes with a
    tiny value that the clearest items magnify, so there it nears those items' as the spread grows.
    """
    return (spread**2 * torch.lerp(usual, 2 + 4.6 * spread, lightness(space.workload))).exp()


def lightness(workload: Tensor) -> Tensor:
    """From 1 for an annotator with next to no votes, to 0 for a busy one."""
    return 1 / (1 + (workload / _LIGHT) ** 2)


def _oversight_prior(space: Space) -> Params:
    """It grows with the chance that two votes are one person's, and is nothing for a crowd.

    It makes up for what agreement seems to prove, so it is also nothing at one vote an item.
    """
    own = space.workload / space.workload.sum().clamp(min=1)
    if space.unnamed is not None:
        own[space.unnamed] = 0
    most = (min(float(own @ own), 1 / 2) - 1 / _CROWD) * min(space.overlap - 1, 1)
    if most <= 0:
        return {}
    # Some teams overlook nothing, so the prior has weight near 0.
    return {"oversight": most * pyro.sample("oversight", dist.Beta(0.5, 1.5))}


def _prior_from_murk(space: Space, share: Tensor) -> Params:
    late = {"late": True}  # while the murk is held, much gold would drive these to make up for it
    # Long tails let gold show a crowd that is unanimous and wrong.
    excess = pyro.sample("excess", dist.SoftLaplace(0.0, 0.45), infer=late)
    gap = ((share**2 / 0.3).log() + excess).sigmoid()  # independent votes can show a little murk
    focus = pyro.sample("reach", dist.LogNormal(math.log(4.0), 0.3), infer=late)
    text = _text_prior(focus, 1.1)
    with space.plate("class"):
        shift = stretch_of(focus) * pyro.sample("favour", dist.Normal(0.0, 0.5))
    return {"gap": gap, "focus": focus, "text": text, "shift": shift, "herding": share}


def _text_prior(focus: Tensor, median: float) -> Tensor:
    return stretch_of(focus) * pyro.sample("text", dist.LogNormal(math.log(median), 0.3))


def stretch_of(focus: Tensor) -> Tensor:
    """About how much averaging over u flattens a log-odds. A sharp focus would drown the rest."""
    return (1 + math.pi / 8 * focus**2).sqrt()
