"""Preconditioned L-BFGS, which every fitter uses."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.optimize import OptimizeResult, minimize
from torch import Tensor

from dtal.inference.batch import grid_size
from dtal.inference.fitters.objective import Objective, Terms

_LEG = 30  # steps, after which a slow climb takes new bearings
_HIDDEN = 1  # about what a climb has still to gain when it pauses on a ridge of the prior
_MANY = 10_000  # parameters; with more, a long memory pays only if an item effect makes steps dear
_STEEPEST = 1e100  # L-BFGS multiplies gradients, and would take an overflow for a good step
SLOW = "slow"
UNFINISHED = "L-BFGS could still improve when it stopped after {} steps"


@dataclass(frozen=True)
class Result:
    """What any fitter returns.

    Attributes:
        theta: (chains, draws, P) unconstrained parameters.
        history: the objective at each step; higher is better.
        problem: why the fit cannot be called converged, or "".
        diverging: (chains, draws) NUTS's divergent transitions.
    """

    theta: Tensor
    history: list[float]
    problem: str = ""
    diverging: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=bool))


def _settled(history: list[float], enough: float) -> bool:
    """Whether three steps gained less than ``enough``, or all later ones are on course to."""
    if len(history) < 4:
        return False
    gain = history[-1] - history[-4]
    if gain < enough or len(history) < 7 or enough < _HIDDEN:
        return gain < enough
    # The rest of a geometric series, trusted only near the end, since a climb can pause.
    fall = history[-4] - history[-7] - gain
    return gain < 3 * enough and gain**2 < enough * fall


def climb(
    objective: Objective,
    start: Tensor,
    widths: Tensor,
    steps: int,
    tolerance: float,
    terms: Terms | None = None,
    far: float = math.inf,
) -> Result:
    """Preconditioned L-BFGS, until less than ``tolerance`` for each label is left to gain.

    ``widths`` is (P,), or (P, P) with a direction in each column. A climb that still gains
    ``far`` times the tolerance at the end of its first leg stops there, with the problem `SLOW`.
    """
    history: list[float] = []
    enough = tolerance * objective.labels
    rough = tolerance >= 1e-6
    origin, scales = (each.detach().cpu().numpy() for each in (start, widths))
    times: Any = np.multiply if widths.ndim == 1 else np.matmul

    def position(step: np.ndarray) -> Tensor:
        return torch.as_tensor(origin + times(units, step))

    def descent(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = first if not step.any() else measure(position(step))
        if not np.isfinite(value) or not np.abs(gradient).max() < _STEEPEST:
            return 1e6 + 2 * abs(first[0]), np.zeros_like(step)  # sends the line search back
        return -value, times(gradient, scales) * -reach

    def measure(theta: Tensor) -> tuple[float, np.ndarray]:
        if terms is None:
            value, gradient = objective.repeated(theta, rough)
        else:
            value, gradient = objective.value_and_gradient(theta, terms)
        return value, gradient.cpu().numpy()

    def slow() -> bool:
        return _LEG == len(history) - 1 < steps and history[-1] - history[-4] > far * enough

    def record(intermediate_result: OptimizeResult) -> None:
        history.append(-float(intermediate_result.fun))
        if _settled(history, enough) or slow():
            raise StopIteration

    first = measure(start)
    history.append(first[0])
    # SciPy's first step has length 1. Make that a tenth of a Newton step: a longer one can leap
    # over chance level into the mirror-image mode, where every annotator is a liar.
    reach = max(0.1 * float(np.linalg.norm(times(first[1], scales))), 1e-3)
    units = scales * reach
    memory = 5 if len(start) > _MANY and grid_size(objective.model) == 1 else 10
    result = minimize(
        descent,
        np.zeros(len(start)),
        jac=True,
        method="L-BFGS-B",
        callback=record,
        options={"maxiter": steps, "ftol": 1e-15, "gtol": 1e-10, "maxcor": memory},
    )
    if terms is None and not slow() and not objective.confirms(position(result.x), rough):
        return climb(objective, start, widths, steps, tolerance)
    stuck = result.status == 2 and np.linalg.norm(result.jac) / reach > 1
    problem = SLOW if slow() else ""
    if (result.status == 1 or stuck) and not _settled(history, enough):
        problem = UNFINISHED.format(result.nit)
    return Result(position(result.x)[None, None], history, problem)
