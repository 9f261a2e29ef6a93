"""Point estimates: L-BFGS on the marginal, and EM.

Both find the mode in unconstrained coordinates. For a Dirichlet that is its mean, so an
estimated probability is never exactly 0 or 1.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dtal.inference.batch import Batch
from dtal.inference.fitters.climbing import SLOW, UNFINISHED, Result, climb
from dtal.inference.fitters.objective import Objective
from dtal.inference.fitters.starting import well_started
from dtal.inference.likelihood import Draw, log_joint

_FAR = 40  # tolerances; a climb that gains less will be over before a first turn has paid
_BUSY = 150  # votes an annotator; with more, a ridge is narrower and a small gain may hide more


@well_started
def fit_map(objective: Objective, *, steps: int = 1000, tolerance: float = 1e-5) -> Result:
    """Maximise the marginal posterior directly."""
    theta, widths = objective.origin, objective.widths(objective.origin)
    busy = objective.labels / objective.batch.annotators / _BUSY
    far = _FAR / np.clip(busy, 1, _FAR) if objective.has_axes else math.inf
    result = climb(objective, theta, widths, steps, tolerance, far=far)
    while result.problem == SLOW:
        theta, left = result.theta[0, 0], steps + 1 - len(result.history)
        more = climb(objective, theta, objective.axes(theta, widths), left, tolerance, far=1)
        result = replace(more, history=result.history + more.history[1:])
    return replace(result, problem=result.problem and UNFINISHED.format(len(result.history) - 1))


@well_started
def fit_em(objective: Objective, *, steps: int = 500, tolerance: float = 3e-7) -> Result:
    """Alternate an exact E-step with L-BFGS steps on the expected complete log posterior."""
    model, theta = objective.model, objective.origin
    widths = objective.widths(theta)
    history: list[float] = []
    beliefs: dict[Batch, Tensor] = {}

    def expected(draw: Draw, batch: Batch) -> Tensor:
        joint = log_joint(model, draw, batch)
        return (beliefs[batch] * joint.masked_fill(beliefs[batch] == 0, 0.0)).sum((0, 1))

    while True:
        history.append(objective.value_and_gradient(theta)[0])
        if len(history) > 1 and history[-1] - history[-2] < tolerance * objective.labels:
            return Result(theta[None, None], history)
        if len(history) > steps:
            return Result(theta[None, None], history, f"EM was still rising after {steps} steps")
        with torch.no_grad():
            draw = objective.draw(theta)
            for batch in objective.batches:
                joint = log_joint(model, draw, batch)
                beliefs[batch] = joint.flatten(0, 1).softmax(0).view_as(joint)
        theta = climb(objective, theta, widths, 8, tolerance, expected).theta[0, 0]
