"""Keep a climb from a poor start out of the places that it could not leave."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dtal.inference.anchor import partiality
from dtal.inference.batch import Batch
from dtal.inference.fitters.climbing import Result, climb
from dtal.inference.fitters.objective import Objective
from dtal.inference.likelihood import Draw, has_link, log_joint

_WARM = 6  # steps, enough to bring the annotators near their mode
_CHECKED_ITEMS = 1000
_MERGED = 1 / 3  # the share of their votes, below which the smaller classes may have been lost
_PARTIAL = 0.05  # with a lower `partiality`, no abilities could stand in for them
_TIE = 1e-4  # for each label; two climbs to equal modes can end this far apart


def well_started(fitter: Callable[..., Result]) -> Callable[..., Result]:
    """Warm a point fitter up, and run it again if it ends with classes in each other's places.

    A noisy crowd fits just as well with every annotator a liar, and one long step can land there.
    Two of many classes can swap likewise, and where annotators favour different classes, all can
    merge into one. The fit stays so only if it beats one that starts from the plain vote.
    """

    @wraps(fitter)
    def fit(objective: Objective, **options: Any) -> Result:
        origin = objective.origin
        _warm_up(objective)
        first = fitter(objective, **options)
        if not objective.cold or not _astray(objective, first.theta[0, 0]):
            return first
        objective.origin = origin  # the warm-up may itself have gone astray
        objective.origin = fit_to_vote(objective).theta[0, 0]
        second = fitter(objective, **options)
        return second if second.history[-1] > first.history[-1] - _TIE * objective.labels else first

    return fit


def fit_to_vote(objective: Objective) -> Result:
    """One M-step from the vote shares: the annotators as the plain vote would judge them."""

    def expected(draw: Draw, batch: Batch) -> Tensor:
        tally = batch.tally(batch.label).T + 1e-9
        shares = torch.tensor(tally / tally.sum(axis=0))
        joint = log_joint(objective.model, draw, batch)
        joint = joint.masked_fill(joint.isneginf(), 0.0)  # the classes that gold rules out
        return (shares * joint.logsumexp(1)).sum(0)

    return climb(objective, objective.origin, _held_widths(objective), 1000, 1e-5, expected)


def _warm_up(objective: Objective) -> None:
    """Move the origin a few steps, with the late sites held.

    A site that can imitate another would otherwise make up for that one's poor start, run into
    its own bound, and stay there for want of a slope.
    """
    if objective.late:
        result = climb(objective, objective.origin, _held_widths(objective), _WARM, 1e-5)
        objective.origin = result.theta[0, 0]


def _held_widths(objective: Objective) -> Tensor:
    widths = objective.widths(objective.origin)
    for name in objective.late:
        objective.unpack(widths)[name].zero_()
    return widths


def _astray(objective: Objective, theta: Tensor) -> bool:
    """Whether the fit's classes would agree with more votes in another order, or have merged."""
    batch, model, draw = objective.batch, objective.model, objective.draw(theta)
    if batch.scores or not len(batch.item):
        return False
    if len(batch) > _CHECKED_ITEMS:
        batch = batch.take(np.linspace(0, len(batch) - 1, _CHECKED_ITEMS, dtype=int))
    agreed = np.zeros((batch.classes, batch.classes))
    with torch.no_grad():
        for part in batch.split(model):
            chances = log_joint(model, draw, part).logsumexp(1).softmax(0)
            agreed += chances.cpu().numpy() @ part.tally(part.label)
    top = agreed.sum(axis=1).argmax()
    others = agreed.sum() - agreed[top].sum(), agreed.sum() - agreed[:, top].sum()
    if has_link(model) and others[0] < _MERGED * others[1] and partiality(batch) > _PARTIAL:
        return True
    return agreed[linear_sum_assignment(agreed, maximize=True)].sum() > agreed.trace() + 1
