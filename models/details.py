"""How the default models use answers that are not classes, vote features and covariates.

Each part adds nothing to a model whose data lacks it.
"""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from dtal.models.base import Params, Space


def standing(space: Space) -> Tensor:
    """(T,) or () how far an annotator's covariates put them above the crowd, in logits."""
    if not space.covariate_names:
        return torch.zeros(())
    with space.plate("covariate"):
        slopes = pyro.sample("standing", dist.Normal(0.0, 0.5 / len(space.covariate_names) ** 0.5))
    return space.covariates @ slopes


def details_prior(space: Space) -> Params:
    params = {}
    if space.vote_features:
        with space.plate("vote_feature"):
            params["care"] = pyro.sample("care", dist.StudentT(3.0, 0.0, 0.5))
    if space.answers > space.classes:
        with space.plate("answer"):
            usual = pyro.sample("usual", dist.Normal(2 * space.leans.sum(1) - 2, 2.0))
        with space.plate("class", "answer"):
            # Both are bounded, or the classes would turn into the crowd's reasons for an answer.
            tell = 0.5 * pyro.sample("tell", dist.Normal(0.0, 0.5)).tanh()
            params["clear"] = 0.15 * pyro.sample("clear", dist.Normal(0.0, 0.5)).tanh()
        params["tell"] = tell * (1 - space.leans.sum(1))
        style = space.pooled("style", usual, 0.5, "answer", information=0.5 / space.answers)
        params |= {"style": style, "leans": space.leans}
    return params


def care(params: Params, x: Tensor) -> Tensor:
    """(V,) or () between 0 and 2: how much of the annotator's usual ability went into a vote."""
    if "care" not in params:
        return torch.ones(())
    return 2 * (x[:, -len(params["care"]) :] @ params["care"]).sigmoid()


def answer(
    params: Params, truth: Tensor, annotator: Tensor, effect: Tensor, logits: Tensor
) -> Distribution:
    """Share each class's chance among the answers that lean to it, and add those that don't lean.

    ``tell`` is what an answer without a lean says of the class, and ``clear`` is what any answer
    says of the item effect.
    """
    if "leans" not in params:
        return _categorical(logits)
    says = params["tell"][truth] + params["clear"][truth] * effect[..., None]
    leans, weights = params["leans"], (params["style"][annotator] + says).exp()
    shares = (logits.softmax(-1) / (weights @ leans)) @ leans.T
    return dist.Categorical(weights * (shares + 1 - leans.sum(1)))


def _categorical(logits: Tensor) -> Distribution:
    """``Categorical(logits=logits)``, whose own way of normalising takes three times as long.

    ``logits`` are (..., V, A). The result has the votes first in memory, as their sums want it.
    """
    result = dist.Categorical(logits=torch.zeros(logits.shape[-1])).expand(logits.shape[:-1])
    result.logits = logits.movedim((-2, -1), (0, 1)).log_softmax(1).movedim((0, 1), (-2, -1))
    return result
