"""Classes on a scale: the Gaussian model of Yan et al. (2010), cut at thresholds."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.functional import pad

from dtal.models import details
from dtal.models.base import Params, Space
from dtal.models.gap import Gapped, magnified


@dataclass(frozen=True)
class Ordinal(Gapped):
    """Annotator t reads the item's place c with noise σ_t · blur[c] · exp(-spread · u).

    They give the class y whose thresholds, τ_t[y - 1] and τ_t[y], lie around that reading, or with
    the chance ``slip`` a guess, which leans to the crowd's ``favourite`` classes. The noise is
    logistic: a Gaussian with longer tails. Votes alone cannot place the scale, so the careful
    annotators' thresholds are made to average y + 1/2. `Gapped` links c to the truth.
    """

    takes_answers = takes_vote_features = True

    def prior(self, space: Space) -> Params:
        k, steps = space.classes, torch.arange(space.classes)
        spread = pyro.sample("spread", dist.Beta(1.5, 4.0))
        crowd = pyro.sample("crowd", dist.Normal(-0.7, 0.5)) - details.standing(space)
        noise = space.pooled("noise", crowd, 0.4, information=0.7).exp()
        slips = pyro.sample("slips", dist.Normal(-3.0, 1.0))
        slip = space.pooled("slip", slips, 1.5, information=0.1)
        with space.plate("class"):
            blur = pyro.sample("blur", dist.Normal(0.0, 0.3))
        with space.plate("vote"):
            favourite = pyro.sample("favourite", dist.Normal(0.0, 0.7))
        guess = space.pooled("guess", favourite, 1.0, "vote", information=0.3 / k)
        blur = (blur - blur.mean()).exp()
        gain = magnified(space, spread, torch.zeros(())) * (blur**-2).mean()
        params = {
            "noise": noise,
            "blur": blur,
            "slip": slip,
            "guess": guess.softmax(-1),
            "thresholds": _thresholds(space, noise, slip, gain),
            "distance": ((steps - steps[:, None]).abs() * 1.0).sqrt(),
        }
        # On a murky item, a reading passes each of the thresholds that lie half a step away.
        dissent = 2 * (k - 1) / k * (-0.85 * (-spread - crowd.mean()).exp()).sigmoid()
        return params | details.details_prior(space) | self.gap_prior(space, spread, dissent)

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        noise = params["noise"][annotator] * params["blur"][truth]
        sharpness = 1.7 * (params["spread"] * effect).exp() / noise
        margins = params["thresholds"][annotator] - truth[..., None]
        below = (margins * sharpness[..., None]).sigmoid()
        read = (pad(below, (0, 1), value=1.0) - pad(below, (1, 0))).clamp(min=0)
        slip = (params["slip"][annotator] + 4 * (1 - details.care(params, x))).sigmoid()
        chances = torch.lerp(read, params["guess"][annotator], slip[:, None])
        return details.answer(params, truth, annotator, effect, chances.log())


def _thresholds(space: Space, noise: Tensor, slip: Tensor, gain: Tensor) -> Tensor:
    """(T, K - 1) rising thresholds. A noisy annotator's can lie further from the crowd's."""
    lean = pyro.sample("lean", dist.Normal(0.0, 0.3))
    offset = noise * space.pooled("offset", lean, 0.3, information=gain)
    each = gain[:, None] / space.classes
    width = space.pooled("width", 0.0, 0.2, "vote", information=each)[:, 1:-1]
    weight = (space.workload + 1e-9) * ((-slip).sigmoid() / noise) ** 2
    weight = weight / weight.sum()
    cuts = pad((width - weight @ width).exp().cumsum(1), (1, 0))
    middle = (space.classes - 1) / 2 + offset - weight @ offset
    return cuts - cuts.mean(1, keepdim=True) + middle[:, None]
