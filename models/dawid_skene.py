"""Dawid and Skene (1979), with each annotator's confusion matrix pooled toward the crowd's."""

import math
from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import AnnotatorModel, Params, Space


@dataclass(frozen=True)
class DawidSkene(AnnotatorModel):
    """p(y | z, t) = softmax_y(habits_t[z, y] + ability_t 1[y = z] + bias_t[y]).

    With a `Logistic` truth model this is the model of Raykar et al. (2009). With two classes,
    ability and bias already span sensitivity and specificity, so all habits are the crowd's.
    """

    def prior(self, space: Space) -> Params:
        k = space.classes
        eye = torch.eye(k)
        skill = pyro.sample("skill", dist.Normal(1.5 + math.log(k - 1), 0.6))
        # With two classes, a loose prior here lets a noisy crowd pass for a single class.
        with space.plate("class", "vote"):
            crowd = pyro.sample("crowd", dist.Normal(0.0, 0.22 if k == 2 else 1.5))
        if k > 2:  # too few votes fall in a cell to learn how far habits spread
            crowd = space.pooled(
                "habits", crowd, 1.0, "class", "vote", information=0.3 / k**2, learn=False
            )
        ability = space.pooled("ability", skill, 0.6)
        bias = space.pooled("bias", 0.0, 0.4, "vote", information=(k - 1) / k**2)
        logits = crowd + ability[:, None, None] * eye + bias[:, None, :]
        return {"logits": logits}

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        return dist.Categorical(logits=params["logits"][annotator, truth])
