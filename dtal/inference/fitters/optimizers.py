"""Point estimates: L-BFGS on the marginal, and EM.

Both find the mode in unconstrained coordinates. For a Dirichlet that is its mean, so an
estimated probability is never exactly 0 or 1.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import OptimizeResult, minimize
from torch import Tensor

from dtal.inference.batch import grid_size
from dtal.inference.fitters.objective import Objective, Terms
from dtal.inference.likelihood import Draw, log_joint

_LEG = 30  # steps, after which a slow climb takes new bearings
_FAR = 40  # tolerances; a climb that gains less will be over before a first turn has paid
_BUSY = 150  # votes an annotator; with more, a ridge is narrower and a small gain may hide more
_HIDDEN = 1  # about what a climb has still to gain when it pauses on a ridge of the prior
_MANY = 10_000  # parameters; with more, a long memory pays only if an item effect makes steps dear
_STEEPEST = 1e100  # L-BFGS multiplies gradients, and would take an overflow for a good step
_SLOW = "slow"
_UNFINISHED = "L-BFGS could still improve when it stopped after {} steps"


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
    ``far`` times the tolerance at the end of its first leg stops there, with the problem `_SLOW`.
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
    problem = _SLOW if slow() else ""
    if (result.status == 1 or stuck) and not _settled(history, enough):
        problem = _UNFINISHED.format(result.nit)
    return Result(position(result.x)[None, None], history, problem)


def fit_map(objective: Objective, *, steps: int = 1000, tolerance: float = 1e-5) -> Result:
    """Maximise the marginal posterior directly."""
    theta, widths = objective.origin, objective.widths(objective.origin)
    busy = objective.labels / objective.batch.annotators / _BUSY
    far = _FAR / np.clip(busy, 1, _FAR) if objective.has_axes else math.inf
    result = climb(objective, theta, widths, steps, tolerance, far=far)
    while result.problem == _SLOW:
        theta, left = result.theta[0, 0], steps + 1 - len(result.history)
        more = climb(objective, theta, objective.axes(theta, widths), left, tolerance, far=1)
        result = replace(more, history=result.history + more.history[1:])
    return replace(result, problem=result.problem and _UNFINISHED.format(len(result.history) - 1))


def fit_to_vote(objective: Objective) -> Result:
    """One M-step from the vote shares: the annotators as the plain vote would judge them."""
    model, origin, batches = objective.model, objective.origin, list(objective.batches)

    def expected(draw: Draw, index: int) -> Tensor:
        batch = batches[index]
        tally = batch.tally(batch.label).T + 1e-9
        shares = torch.tensor(tally / tally.sum(axis=0))
        return (shares * log_joint(model, draw, batch).logsumexp(1)).sum(0)

    return climb(objective, origin, objective.widths(origin), 1000, 1e-5, expected)


def fit_em(objective: Objective, *, steps: int = 500, tolerance: float = 3e-7) -> Result:
    """Alternate an exact E-step with L-BFGS steps on the expected complete log posterior."""
    model, theta, batches = objective.model, objective.origin, list(objective.batches)
    widths = objective.widths(theta)
    history: list[float] = []
    beliefs: list[Tensor] = []

    def expected(draw: Draw, index: int) -> Tensor:
        joint = log_joint(model, draw, batches[index])
        return (beliefs[index] * joint.masked_fill(beliefs[index] == 0, 0.0)).sum((0, 1))

    while True:
        history.append(objective.value_and_gradient(theta)[0])
        if len(history) > 1 and history[-1] - history[-2] < tolerance * objective.labels:
            return Result(theta[None, None], history)
        if len(history) > steps:
            return Result(theta[None, None], history, f"EM was still rising after {steps} steps")
        with torch.no_grad():
            draw = objective.draw(theta)
            joints = (log_joint(model, draw, batch) for batch in objective.batches)
            beliefs[:] = [joint.flatten(0, 1).softmax(0).view_as(joint) for joint in joints]
        theta = climb(objective, theta, widths, 8, tolerance, expected).theta[0, 0]
