"""Dawid-Skene with errors that a crowd shares."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import Features, Params, Space, one_hot
from dtal.models.dawid_skene import DawidSkene


@dataclass(frozen=True)
class ItemEffect(DawidSkene):
    """p(y | z, u, s, t) = softmax_y(Dawid-Skene's logits + ease[z] u 1[y = z] + sway s[y]).

    The item effect u ~ N(0, 1) makes an item easy or hard for everyone at once. Where items
    have features, s are the classifier's held-out logits: a crowd that reads the same text as
    the classifier is swayed the same way, and their agreement must not count twice.
    """

    features: Features = "held-out"
    item_effect = True

    def prior(self, space: Space) -> Params:
        params = super().prior(space)
        with space.plate("class"):
            params["ease"] = pyro.sample("ease", dist.HalfNormal(0.45))
        params["misled"] = pyro.sample("misled", dist.Beta(1.0, 11.0))
        if space.features:  # bounded, or the features could explain the votes with no class at all
            params["sway"] = 0.75 * pyro.sample("sway", dist.Beta(1.0, 3.0))
        return params

    def misled(self, params: Params) -> Tensor:
        return params["misled"]

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        ease = params["ease"][truth] * effect
        logits = params["logits"][annotator, truth]
        if "sway" in params:
            logits = logits + params["sway"] * x
        return dist.Categorical(logits=logits + ease[..., None] * one_hot(truth))
