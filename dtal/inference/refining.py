"""Move Laplace draws toward the exact posterior: cheaply all together, or each by itself.

A Gaussian at the mode misses a posterior's skew and its curved ridges. So it is off centre, and on
a small crowd its intervals are too narrow.
"""

from dataclasses import replace

import torch
from torch import Tensor

from dtal.inference.fitters.objective import Objective
from dtal.inference.laplace import Laplace

_PROBES = 32
_FEWEST_MOVES, _MOST_MOVES, _LEAPS = 8, 32, 4
_ACCEPTED = 0.7  # the share of moves that the step size aims at
_STEEPEST = 6.0  # any force leaves the chains exact, and a bounded one cannot fling them away
_CELLS = 1 << 21  # the most numbers in one evaluation of all the draws


class _Standard:
    """The posterior in the units in which a Laplace approximation is a standard normal."""

    def __init__(self, objective: Objective, laplace: Laplace) -> None:
        self.objective = objective
        self.widths, self.basis = torch.tensor(laplace.widths), torch.tensor(laplace.basis)
        self.bent = torch.tensor(laplace.axes * laplace.sides.mean(axis=0)) - self.basis

    def at(self, place: Tensor) -> tuple[Tensor, Tensor]:
        """The log density at each row of parameters, and its gradient in these units."""
        value = self.objective.values(place := place.detach().requires_grad_())
        slope = self.widths * torch.autograd.grad(value.sum(), place)[0].nan_to_num(0.0, 0.0, 0.0)
        pull = (slope + slope @ self.bent @ self.basis.T).clamp(-_STEEPEST, _STEEPEST)
        return value.detach().nan_to_num(-torch.inf), pull

    def move(self, step: Tensor) -> Tensor:
        """What a step in these units does to the parameters."""
        return self.widths * (step + step @ self.basis @ self.bent.T)


def recentred(objective: Objective, laplace: Laplace) -> Laplace:
    """After one Newton step on the draws' mean gradient, which is 0 under the exact posterior."""
    if _PROBES * objective.cells > _CELLS:
        return laplace
    units = _Standard(objective, laplace)
    pull = units.at(torch.tensor(laplace.sample(_PROBES)))[1].mean(0)
    return replace(laplace, mode=laplace.mode + units.move(pull).numpy())


def refined(objective: Objective, laplace: Laplace, theta: Tensor) -> Tensor:
    """(S, P) the ends of short Hamiltonian chains from these draws, unless they are too large.

    ``laplace`` gives the chains their metric, so they need no warm-up. Pyro's kernels run one
    chain at a time; these all step together.
    """
    if len(theta) * objective.cells > _CELLS:
        return theta
    units = _Standard(objective, laplace)
    value, force = units.at(theta)
    size = 1.2 / theta.shape[1] ** 0.25
    # The draws come in mirrored pairs, so that few will do. Mirrored pushes keep much of that.
    pair, sign = torch.arange(len(theta)) // 2, 1 - 2 * (torch.arange(len(theta))[:, None] % 2)
    # A small problem is the least Gaussian, and can afford the longest chains.
    for _ in range(min(_FEWEST_MOVES * _CELLS // (len(theta) * objective.cells), _MOST_MOVES)):
        # Some steps are much shorter, for the chains that are where the density is steep.
        step = size * torch.empty(len(theta), 1).uniform_(-1.0, 0.4).exp()[pair]
        momentum = first = sign * torch.randn_like(theta)[pair]
        place, pull = theta, force
        for _ in range(_LEAPS):
            momentum = momentum + step / 2 * pull
            place = place + step * units.move(momentum)
            reached, pull = units.at(place)
            momentum = momentum + step / 2 * pull
        gain = reached - value - (momentum**2 - first**2).sum(1) / 2
        chance = gain.nan_to_num(-torch.inf).clamp(max=0).exp()
        taken = torch.rand(len(theta))[pair] < chance
        theta, force = (a.where(taken[:, None], b) for a, b in ((place, theta), (pull, force)))
        value = reached.where(taken, value)
        size *= float((1.2 * (chance.mean() - _ACCEPTED)).exp())
    return theta
