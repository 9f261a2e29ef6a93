"""The default model: a crowd's consensus, and a link from it to the truth that gold teaches."""

import math
from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.functional import softplus

from dtal.models import details
from dtal.models.base import Features, Params, Space, one_hot
from dtal.models.gap import Gapped

_GOLD = 50  # labels that give the votes half of the freedom that they can get


@dataclass(frozen=True)
class Consensus(Gapped):
    """Votes show the class c that the crowd agrees on. `Gapped` links it to the truth.

        p(y | c, u, t) = softmax_y(exp(spread · u) (ability_t 1[y = c] + crowd[c, y] + bias_t[y]))

    The item effect u makes an item clear or murky for everyone.
    ``crowd`` is bounded and the biases average to zero, so c cannot drift from what the crowd
    says. Features anchor c by themselves, and gold lets the link undo a drift. With either, a crowd
    may lean further and its votes get the ``ease`` of `ItemEffect`; with features also its
    ``sway``. With over two classes and enough votes, each annotator has a ``habit`` for each c.
    """

    features: Features = "held-out"
    effect_nodes: int = 6
    takes_answers = takes_vote_features = True

    def prior(self, space: Space) -> Params:
        skill = pyro.sample("skill", dist.Normal(1.5 + math.log(space.classes - 1), 0.6))
        spread = pyro.sample("spread", dist.Beta(3.0, 3.0))
        gain = (spread**2 / 2).exp()  # clear items tell more; a mode that ignored it would overfit
        centre = skill + details.standing(space)
        ability = space.pooled("ability", centre, 0.6, information=gain / 4)
        freedom = 1.0 if space.features else space.gold / (space.gold + _GOLD)
        if space.classes == 2:
            params = self._two_classes(space, skill, gain, freedom)
        else:
            params = self._more_classes(space, skill, gain, ability)
        params["ability"] = ability
        mean = space.workload @ params["bias"] / space.workload.sum().clamp(min=1)
        params["bias"] = params["bias"] - mean
        if space.features:
            params["sway"] = 0.55 * pyro.sample("sway", dist.Beta(1.0, 3.0))
        if freedom:
            params |= self._ease(space, skill, spread, freedom)
        murky = (skill * torch.eye(space.classes) + params["crowd"]) * (-spread).exp()
        dissent = 1 - murky.softmax(-1).diagonal().mean()
        drift = 0.0 if space.features or space.classes > 2 else freedom
        return params | details.details_prior(space) | self.gap_prior(space, spread, dissent, drift)

    def _ease(self, space: Space, skill: Tensor, spread: Tensor, freedom: float) -> Params:
        with space.plate("class"):
            ease = freedom * pyro.sample("ease", dist.Beta(1.5, 3.0))
        params = {"ease": softplus(skill) * (skill**2 / 3).tanh() * ease}
        if not space.features:  # votes that move together may show an easy item, or copying
            copying = (skill**2 / 3).tanh() * pyro.sample("copying", dist.Beta(1.0, 2.0))
            params["herding"] = spread + (1 - spread) * copying * ease.mean()
        return params

    def _two_classes(self, space: Space, skill: Tensor, gain: Tensor, freedom: float) -> Params:
        eye = torch.eye(2)
        # Near chance, votes alone cannot tell a lean from a rare class.
        if space.features:
            room = 0.01 + (skill**2).sinh() / 2
        else:
            earned = 1 + 2 * freedom * ((skill / 2) ** 4).tanh()
            room = 0.01 + earned * softplus(skill) * (skill**4).tanh() / 3
        lean = room * (pyro.sample("lean", dist.StudentT(5.0, 0.0, 0.25)) / room).tanh()
        bias = space.pooled("bias", 0.0, 0.5, information=gain / 4)
        return {"crowd": lean * eye[[1, 1]], "bias": bias[:, None] * eye[1], "distance": 1 - eye}

    def _more_classes(self, space: Space, skill: Tensor, gain: Tensor, ability: Tensor) -> Params:
        k, wrong = space.classes, 1 - torch.eye(space.classes)
        # Near chance, votes cannot tell a rare class from one that the crowd often misses.
        edge = (k * (ability - math.log(k - 1)).sigmoid() - 1) / (k - 1)
        room = ((space.workload + 1e-9) @ edge**2 / (space.workload + 1e-9).sum() / 0.36).tanh()
        with space.plate("class", "vote"):
            distance = wrong * (room * pyro.sample("distance", dist.Normal(0.0, 0.35))).exp()
        crowd = softplus(skill) * (wrong - distance)
        bias = space.pooled("bias", 0.0, 0.5, "vote", information=gain / (2 * k))
        params = {"crowd": crowd, "bias": bias, "distance": distance}
        if space.workload.sum() >= 3 * space.annotators * k**2:  # three votes for each cell
            params["habit"] = space.pooled(
                "habit", 0.0, 0.5, "class", "vote", information=0.7 * gain / k**2, learn=False
            )
        return params

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        right = one_hot(truth)
        logits = params["ability"][annotator, None] * right + params["crowd"][truth]
        logits = details.care(params, x)[..., None] * logits + params["bias"][annotator]
        if "habit" in params:
            logits = logits + params["habit"][annotator, truth]
        logits = (params["spread"] * effect).exp()[..., None] * logits
        if "ease" in params:
            logits = logits + (params["ease"][truth] * effect)[..., None] * right
        if "sway" in params:
            logits = logits + params["sway"] * x[:, : len(truth)]
        return details.answer(params, truth, annotator, effect, logits)
