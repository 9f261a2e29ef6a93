"""Truth models: the class distribution, with or without item features."""

from dataclasses import dataclass
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import Features, Params, Space, TruthModel


@dataclass(frozen=True)
class Prevalence(TruthModel):
    """p(z) = π, with π ~ Dirichlet(concentration). Features are not used."""

    concentration: float = 1.0

    def prior(self, space: Space) -> Params:
        counts = torch.full((space.classes,), float(self.concentration))
        return {"prevalence": pyro.sample("prevalence", dist.Dirichlet(counts))}

    def truth(self, params: Params, x: Tensor) -> Distribution:
        return dist.Categorical(params["prevalence"])


@dataclass(frozen=True)
class Logistic(TruthModel):
    """p(z | x) = softmax(αᵀx + β), the classifier of Yan et al.

    Attributes:
        scale: the prior standard deviation of the log-odds of a typical item.
    """

    scale: float = 3.0
    features: Features = 128

    def prior(self, space: Space) -> Params:
        with space.plate("class"):
            params = {"intercept": pyro.sample("intercept", dist.Normal(0.0, 2.0))}
        if space.features:
            with space.plate("feature", "class"):  # a log-odds is a difference of two logits
                params["weight"] = pyro.sample("weight", dist.Normal(0.0, self.scale / 2**0.5))
        return params

    def truth(self, params: Params, x: Tensor) -> Distribution:
        if "weight" not in params:
            return dist.Categorical(logits=params["intercept"])
        return dist.Categorical(logits=x @ params["weight"] + params["intercept"])


@dataclass(frozen=True)
class CrossFitted(TruthModel):
    """p(z | x) = softmax(trust · s + β), where s are a classifier's held-out logits.

    A flexible classifier that is fitted jointly with a latent class can take that class
    over and make it mean whatever the features predict best. Here an item's s never saw
    the item's own labels, so features count only as far as they predict other items.

    Attributes:
        classifier: any scikit-learn classifier, in place of dtal's own logistic regression.
            Copies of it are trained, five folds at a time; it is never changed.
    """

    features: Features = "held-out"
    classifier: Any = None

    def prior(self, space: Space) -> Params:
        with space.plate("class"):
            params = {"intercept": pyro.sample("intercept", dist.Normal(0.0, 1.5))}
        if space.features:
            # dtal's own logits are cautious, and another classifier's are scaled to fit.
            trust = (0.4, 0.2) if self.classifier is None else (0.0, 0.3)
            params["trust"] = pyro.sample("trust", dist.LogNormal(*trust))
        return params

    def truth(self, params: Params, x: Tensor) -> Distribution:
        if "trust" not in params:
            return dist.Categorical(logits=params["intercept"])
        return dist.Categorical(logits=params["trust"] * x + params["intercept"])
