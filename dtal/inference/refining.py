"""Move Laplace draws toward the exact posterior, each as a short Hamiltonian chain of its own.

A Gaussian at the mode misses a posterior's skew and its curved ridges, so on a small crowd its
intervals are too narrow. It is still near enough to give the chains their start and their metric,
and then they need no warm-up. Pyro's kernels run one chain at a time; these all step together.
"""

import torch
from torch import Tensor

from dtal.inference.fitters.objective import Objective
from dtal.inference.laplace import Laplace

_MOVES, _LEAPS = 8, 4
_ACCEPTED = 0.7  # the share of moves that the step size aims at
_STEEPEST = 6.0  # any force leaves the chains exact, and a bounded one cannot fling them away
_CELLS = 1 << 21  # the most numbers in one evaluation of all the draws


def refined(objective: Objective, laplace: Laplace, theta: Tensor) -> Tensor:
    """(S, P) draws for as many of ``laplace``'s, or the same ones if the problem is too large."""
    if len(theta) * objective.cells > _CELLS:
        return theta
    widths, basis = torch.tensor(laplace.widths), torch.tensor(laplace.basis)
    bent = torch.tensor(laplace.axes * laplace.sides.mean(axis=0)) - basis

    def at(place: Tensor) -> tuple[Tensor, Tensor]:
        """The log density, and its gradient in the units in which ``laplace`` is standard."""
        value = objective.values(place := place.detach().requires_grad_())
        slope = widths * torch.autograd.grad(value.sum(), place)[0].nan_to_num(0.0, 0.0, 0.0)
        pull = (slope + slope @ bent @ basis.T).clamp(-_STEEPEST, _STEEPEST)
        return value.detach().nan_to_num(-torch.inf), pull

    value, force = at(theta)
    size = 1.2 / len(widths) ** 0.25
    # The draws come in mirrored pairs, so that few will do. Mirrored pushes keep much of that.
    pair, sign = torch.arange(len(theta)) // 2, 1 - 2 * (torch.arange(len(theta))[:, None] % 2)
    for _ in range(_MOVES):
        # Some steps are much shorter, for the chains that are where the density is steep.
        step = size * torch.empty(len(theta), 1).uniform_(-1.0, 0.4).exp()[pair]
        momentum = first = sign * torch.randn_like(theta)[pair]
        place, pull = theta, force
        for _ in range(_LEAPS):
            momentum = momentum + step / 2 * pull
            place = place + step * widths * (momentum + momentum @ basis @ bent.T)
            reached, pull = at(place)
            momentum = momentum + step / 2 * pull
        gain = reached - value - (momentum**2 - first**2).sum(1) / 2
        chance = gain.nan_to_num(-torch.inf).clamp(max=0).exp()
        taken = torch.rand(len(theta))[pair] < chance
        theta, force = (a.where(taken[:, None], b) for a, b in ((place, theta), (pull, force)))
        value = reached.where(taken, value)
        size *= float((1.2 * (chance.mean() - _ACCEPTED)).exp())
    return theta
