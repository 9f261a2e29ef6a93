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
    """p(y | z, t) = softmax_y(logits_t[z, y]), with a learned spread of abilities.

    With a `Logistic` truth model this is the model of Raykar et al. (2009). For two classes,
    an annotator's log-odds of voting 1 is bias_t ± ability_t. For more, each cell varies by one
    unit around crowd[z, y] + ability_t 1[y = z].
    """

    def prior(self, space: Space) -> Params:
        k = space.classes
        eye = torch.eye(k)
        skill = pyro.sample("skill", dist.Normal(1.5 + math.log(k - 1), 0.6))
        if k == 2:
            # Narrow, or a noisy crowd could pass for a single class; heavy-tailed, for real ones.
            lean = pyro.sample("lean", dist.StudentT(5.0, 0.0, 0.2))
            bias = space.pooled("bias", lean, 0.5)
            ability = space.pooled("ability", skill, 0.6)
            return {"logits": ability[:, None, None] * eye + bias[:, None, None] * eye[1]}
        with space.plate("class", "vote"):
            crowd = pyro.sample("crowd", dist.Normal(0.0, 1.5))
        ability = space.pooled("ability", skill, 0.6, limit=k - 1.0)
        # Rows that sum to zero give the same votes, and a quicker fit.
        centre = crowd - crowd.mean(-1, keepdim=True) + ability[:, None, None] * (eye - 1 / k)
        # Too few votes fall in a cell to learn how far the cells spread.
        logits = space.pooled(
            "logits", centre, 1.0, "class", "vote", information=0.3 / k**2, learn=False
        )
        return {"logits": logits}

    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        return dist.Categorical(logits=params["logits"][annotator, truth])
