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
from dtal.models.gap import Gapped, magnified
from dtal.models.murk import clarity, kept, murk_prior

_NEAR = 0.6  # about the least that the link makes of a class's distance to its usual confusions
_MANY = 10  # classes; no real crowd with more has shown that the gap goes on growing


@dataclass(frozen=True)
class Consensus(Gapped):
    """Votes show the class c that the crowd agrees on. `Gapped` links it to the truth.

        p(y | c, u, t) = softmax_y(exp(spread · u) (ability_t 1[y = c] + crowd[c, y] + bias_t[y]))

    The item effect u makes an item clear or murky for everyone, but never turns a vote around.
    ``crowd`` is bounded and the biases average to zero, so c cannot drift from what the crowd
    says. Features help to fix c: with them a skilled crowd may lean further, and the votes
    get the ``ease`` and ``sway`` of `ItemEffect`. With over two classes and enough votes, each
    annotator also has a ``habit`` for each c. With two classes and no features, abilities fall on
    the murkiest items, whose share sets the gap's prior: see `dtal.models.murk`.
    """

    features: Features = "held-out"
    effect_nodes: int = 6
    takes_answers = takes_vote_features = True

    def prior(self, space: Space) -> Params:
        skill = pyro.sample("skill", dist.Normal(1.5 + math.log(space.classes - 1), 0.6))
        spread = pyro.sample("spread", dist.Beta(3.0, 3.0))
        gain = _gain(space, skill, spread)
        centre = skill + details.standing(space)
        params = murk_prior(space)
        # Murky items tell less. A mode that ignored it would find far less murk than NUTS does.
        ability = space.pooled("ability", centre, 0.6, information=gain * kept(params) ** 2 / 4)
        if space.classes == 2:
            params |= self._two_classes(space, skill, gain)
        else:
            params |= self._more_classes(space, gain, ability)
        params["ability"] = ability
        params["bias"] = _centred(space, ability, params["bias"])
        if space.features:
            params["sway"] = 0.55 * pyro.sample("sway", dist.Beta(1.0, 3.0))
            ease = pyro.sample("ease", dist.Beta(1.5, 3.0)).expand(space.classes)
            params["ease"] = softplus(skill) * (skill**2 / 3).tanh() * ease
        params |= details.details_prior(space)
        if "murk" in params:
            params |= self.gap_prior(space, spread, murk=params["murk"])
            # A strong lean may be near misses that pass for a class, so truth follows it partly.
            lean = params["crowd"][0]
            return params | {"shift": params["shift"] + 1.5 * (lean - lean.tanh())}
        murky = (skill * torch.eye(space.classes) + params["crowd"]) * (-spread).exp()
        params |= self.gap_prior(space, spread, 1 - murky.softmax(-1).diagonal().mean())
        if space.classes > _MANY:  # the odds of all other classes together grow as √(K - 1)
            excess = math.log((space.classes - 1) / (_MANY - 1)) / 2
            params["gap"] = (params["gap"].logit() - excess).sigmoid()
        return params

    def _two_classes(self, space: Space, skill: Tensor, gain: Tensor) -> Params:
        eye = torch.eye(2)
        # Near chance, or with few votes an item, votes alone cannot tell a lean from a rare class.
        if space.features:
            room = 0.01 + (skill**2).sinh() / 2
        else:
            room = 0.01 + min(space.overlap / 3, 2) * (skill**4 / 2).tanh()
        lean = room * (pyro.sample("lean", dist.StudentT(5.0, 0.0, 0.25)) / room).tanh()
        bias = space.pooled("bias", 0.0, 0.5, information=gain / 4)
        return {"crowd": lean * eye[[1, 1]], "bias": bias[:, None] * eye[1], "distance": 1 - eye}

    def _more_classes(self, space: Space, gain: Tensor, ability: Tensor) -> Params:
        k, wrong = space.classes, 1 - torch.eye(space.classes)
        share = (space.workload + 1e-9) / (space.workload + 1e-9).sum()
        # Near chance, confusions and habits would fit the noise, or pass for a rare class.
        edge = (k * (ability - math.log(k - 1)).sigmoid() - 1) / (k - 1)
        room = (share @ edge**2 / 0.15).tanh()
        with space.plate("class", "vote"):
            distance = wrong * (room * pyro.sample("distance", dist.Normal(0.0, 0.35))).exp()
        # Scaled by ``skill``, which few annotators hardly bind, a wrong class could pass the right.
        crowd = softplus(share @ ability) * (wrong - distance)
        bias = space.pooled("bias", 0.0, 0.5, "vote", information=gain[:, None] / (2 * k))
        # To put a class that is seldom voted for far away, a fit raises the abilities and draws the
        # other classes together. The link must not take that for a wide gap between them.
        usual = ((crowd + wrong.log()).softmax(-1) * distance).sum(-1, keepdim=True)
        params = {"crowd": crowd, "bias": bias, "distance": distance / (usual / _NEAR).tanh()}
        if space.workload.sum() >= 3 * space.annotators * k**2:  # three votes for each cell
            scale, each = 0.5 * room + 1e-3, 0.7 * gain[:, None, None] / k**2
            params["habit"] = space.pooled(
                "habit", 0.0, scale, "class", "vote", information=each, learn=False
            )
        return params

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        right = one_hot(truth)
        ability = clarity(params, truth, effect) * params["ability"][annotator]
        logits = ability[..., None] * right + params["crowd"][truth]
        logits = details.care(params, x)[..., None] * logits + params["bias"][annotator]
        if "habit" in params:
            logits = logits + params["habit"][annotator, truth]
        logits = (params["spread"] * effect).exp()[..., None] * logits
        if "ease" in params:  # a posterior of format 5 can have it without sway
            logits = logits + (params["ease"][truth] * effect)[..., None] * right
        if "sway" in params:
            logits = logits + params["sway"] * x[:, : len(truth)]
        return details.answer(params, truth, annotator, effect, logits)


def _centred(space: Space, ability: Tensor, bias: Tensor) -> Tensor:
    """(T, K) biases that average zero over the votes that tell something of c.

    An annotator who always gives one class would push the others the opposite way, and c with them.
    So one whose votes tell far less than is usual loses their say. Nobody gains any, and it goes by
    biases that are centred already, or a mode could hand all the say to a few.
    """

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return weights @ values / weights.sum().clamp(min=1)

    bias = bias - mean(bias, space.workload)
    hits = (ability[:, None] + bias.softmax(-1).logit(1e-12)).sigmoid()
    tells = ((hits.sum(-1) - 1) / (space.classes - 1)) ** 2  # Youden's J, squared
    say = ((tells + 1e-3) / (0.3 * mean(tells, space.workload) + 1e-3)).tanh()
    return bias - mean(bias, space.workload * say)


def _gain(space: Space, skill: Tensor, spread: Tensor) -> Tensor:
    """(T,) how much more a vote tells for the item effect. A mode that ignored it would overfit.

    Near chance it is E exp(2 spread · u). A skilled crowd's votes on clear items are nearly sure,
    and tell less.
    """
    near_chance = 1 / (1 + (skill / (0.6 * (1 + math.log(space.classes - 1)))) ** 2)
    return magnified(space, spread, 0.5 + 1.5 * near_chance)
