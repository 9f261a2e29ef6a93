"""Majority vote, written as a label model so that it also gives probabilities."""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import AnnotatorModel, Params, Space, TruthModel, one_hot


@dataclass(frozen=True)
class EqualClasses(TruthModel):
    """p(z) = 1/K, so that only the votes decide."""

    def prior(self, space: Space) -> Params:
        return {"logits": torch.zeros(space.classes)}

    def truth(self, params: Params, x: Tensor) -> Distribution:
        return dist.Categorical(logits=params["logits"])


@dataclass(frozen=True)
class Majority(AnnotatorModel):
    """Every vote adds the same positive weight to the logit of its class."""

    def prior(self, space: Space) -> Params:
        return {"weight": pyro.sample("weight", dist.LogNormal(0.5, 0.5))}

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        return dist.Categorical(logits=params["weight"] * one_hot(truth))
