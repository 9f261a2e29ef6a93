"""Draws of a model's parameters, evaluated all at once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtal.data.labels import LabelData
from dtal.inference.contract import refusing_nan
from dtal.inference.estimate import Estimate
from dtal.inference.fitters.objective import Objective
from dtal.inference.fitters.optimizers import fit_map
from dtal.inference.isolation import evaluating, isolated
from dtal.inference.laplace import approximate
from dtal.inference.likelihood import Draw
from dtal.inference.mapping import over
from dtal.inference.refining import recentred, refined
from dtal.models.base import LabelModel
from dtal.progress import working


@dataclass(frozen=True, eq=False)
class Draws:
    """S equally likely values of the parameters.

    Attributes:
        stacked: every tensor has a first axis of draws.
        cache: results that depend on these draws, kept for the next belief that uses them.
    """

    count: int
    stacked: Draw
    cache: dict[Any, Any] = field(default_factory=dict)

    def each(self, quantity: Callable[[Draw], Tensor], cells: int) -> np.ndarray:
        """(S, ...) a quantity under every draw. One draw of it works on about ``cells`` numbers."""
        with evaluating(), torch.no_grad():
            return refusing_nan(over(quantity, self.stacked, cells)).numpy()


def draws_of(
    model: LabelModel, data: LabelData, fit: Estimate, count: int, refine: bool = False
) -> Draws:
    """At most ``count`` of a sampler's draws, or that many Laplace draws around a point.

    To ``refine`` those costs about as much as a few fits.
    """
    key = "draws", count, refine and len(fit) == 1
    if key in fit.cache:
        return fit.cache[key]
    if len(fit) > 1:
        picks = np.unique(np.linspace(0, len(fit) - 1, min(count, len(fit))).round()).astype(int)
        halves = (
            {name: torch.from_numpy(value[picks]) for name, value in half.items()}
            for half in (fit.truth, fit.vote)
        )
        fit.cache[key] = Draws(len(picks), Draw(*halves))
    else:
        fit.cache[key] = Draws(count, _around(model, data, fit, count, refine))
    return fit.cache[key]


def _around(model: LabelModel, data: LabelData, fit: Estimate, count: int, refine: bool) -> Draw:
    with isolated(0):
        batch = fit.batch(model, data if fit.arranged is None else fit.arranged[0])
        mode = {name: np.asarray(value[0, 0]) for name, value in fit.latent.items()}
        posterior = partial(
            Objective, model, batch, mode, workload=fit.workload, overlap=fit.overlap
        )
        objective = posterior(point=True)
        if not _reproduces(objective, fit):  # it was stored under another prior
            objective.origin = fit_map(objective).theta[0, 0]
            fit.cache.pop("laplace", None)
        if "laplace" not in fit.cache:
            fit.cache["laplace"] = recentred(objective, approximate(objective))
        theta = torch.tensor(fit.cache["laplace"].sample(count))
        if refine:
            # Chains that get the same pushes end alike, so one seed would give all fits one error.
            with working("drawing"), isolated(int(np.count_nonzero(batch.label))):
                theta = refined(posterior(), fit.cache["laplace"], theta)
        return over(lambda one: objective.trace(one).draw, theta)


def _reproduces(objective: Objective, fit: Estimate) -> bool:
    """Whether the model's prior turns the objective's origin into the fit's parameters."""
    made = objective.trace(objective.origin).draw.annotators
    return all(np.allclose(made[name], fit.vote[name][0]) for name in made.keys() & fit.vote.keys())
