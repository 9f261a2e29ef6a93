"""A Gaussian around a point estimate, at a cost that grows no faster than the fit's.

The Hessian is exact in a subspace: all of a small model, or else the parameters that the
annotators share, with the directions in which those pull the rest. Outside that subspace
each parameter has its own curvature and no correlations. The shared parameters also get a width
for each side of the mode, since a rare error's rate is far from Gaussian.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from dtal.inference.fitters.objective import Objective

_SHARED = 24  # the most shared parameters; the subspace is up to twice as large
_CELLS = 10_000_000  # the most numbers in its basis
_PROBES = 8
_TURNS = 10  # between a stratified design and an orthogonal one
_STEP = 1e-4  # of a finite difference, in standard deviations
_WEAK = 0.1  # below this share of the parameters' own curvature, a direction is checked
_REACH = 1.645  # each side's width is right at this many standard deviations
_OUTER, _WALL = 2.4, 9.0  # about the outermost draw, and a fall there of three times a Gaussian's


@dataclass(frozen=True, eq=False)
class Laplace:
    """θ = mode + widths · (axes a + what ``basis`` leaves of e), for normal e and split normal a.

    Attributes:
        mode, widths: (P,) the unconstrained centre, and each parameter's own scale.
        basis, axes: (P, R) the orthonormal subspace, and a root of its covariance.
        sides: (2, R) the widths of a below and above 0.
    """

    mode: np.ndarray
    widths: np.ndarray
    basis: np.ndarray
    axes: np.ndarray
    sides: np.ndarray

    def sample(self, count: int) -> np.ndarray:
        """(count, P) the same draws at every call, in mirrored pairs so that few will do."""
        rng, pairs = np.random.default_rng(0), -(-count // 2)
        inside = _design(rng.normal(size=(pairs, self.axes.shape[1])))
        outside = rng.normal(size=(pairs, len(self.mode)))
        inside, outside = (
            np.stack([half, -half], axis=1).reshape(2 * pairs, -1)[:count]
            for half in (inside, outside - outside @ self.basis @ self.basis.T)
        )
        return self.mode + self.widths * (self._skewed(inside) @ self.axes.T + outside)

    def _skewed(self, normal: np.ndarray) -> np.ndarray:
        level, (below, above) = ndtr(normal), self.sides
        share = below / (below + above)
        left = below * ndtri(np.minimum(level / share, 1) / 2)
        return left - above * ndtri(np.minimum((1 - level) / (1 - share), 1) / 2)


def _design(normal: np.ndarray) -> np.ndarray:
    """(pairs, R) with its mirror image, each column has one value in each stratum of a normal.

    Chance correlations would misjudge the spread of a sum of axes by a fifth, in every fit alike.
    So the first columns, as many as there are pairs, are also made nearly orthogonal.
    """
    pairs = len(normal)
    sizes = ndtri(0.5 + (np.arange(pairs) + 0.5) / (2 * pairs))

    def stratified(values: np.ndarray) -> np.ndarray:
        return np.copysign(sizes[np.abs(values).argsort(axis=0).argsort(axis=0)], values)

    design = stratified(normal)
    for _ in range(_TURNS):
        left, _, right = np.linalg.svd(design[:, :pairs], full_matrices=False)
        design[:, :pairs] = stratified(left @ right)
    return design


def approximate(objective: Objective) -> Laplace:
    """The approximation at the objective's origin. Call it inside `isolated`."""
    mode = objective.origin
    sites = objective.curvatures(mode, objective.batches, _PROBES)
    widths = torch.cat([fisher + bend.abs() + 0.01 for fisher, bend, _ in sites]).rsqrt()

    def bent(directions: Tensor) -> Tensor:
        """The negative Hessian times each column, in units of ``widths``."""
        if not directions.shape[1]:
            return directions
        slopes = objective.gradients(torch.vstack([mode, mode + _STEP * widths * directions.T]))
        return (widths * (slopes[0] - slopes[1:]) / _STEP).T.nan_to_num(0.0, 0.0, 0.0)

    basis = _shared_coordinates(objective)
    product, shared = bent(basis), basis.shape[1]
    pulled, strength, _ = torch.linalg.svd(product - basis @ (basis.T @ product), False)
    pulled = pulled[:, strength > 0.05]
    basis, product = torch.cat([basis, pulled], 1), torch.cat([product, bent(pulled)], 1)

    inside = basis.T @ product
    leak = product - basis @ inside  # how the other parameters follow the subspace
    curvatures, rotation = torch.linalg.eigh((inside + inside.T) / 2 - leak.T @ leak)
    axes = (basis - leak) @ rotation * curvatures.abs().clamp(min=1e-6).rsqrt()

    # A direction that is flat at the mode can be steep further out. A Gaussian falls by a half.
    doubtful = torch.nonzero(curvatures < _WEAK)[:, 0]
    for _ in range(20):
        if not len(doubtful):
            break
        steps = widths * axes[:, doubtful].T
        values = objective.values(torch.vstack([mode, mode + steps, mode - steps]))
        fall = (values[0] - values[1:].view(2, -1).mean(0)).nan_to_num(torch.inf)
        doubtful, fall = doubtful[fall > 1], fall[fall > 1]
        axes[:, doubtful] *= (0.5 / fall).sqrt().clamp(min=0.3)
    axes = axes @ rotation.T  # now each stays as near to one parameter as it can
    sides = torch.ones(2, axes.shape[1])
    sides[:, :shared] = _sides(objective, widths * axes[:, :shared].T)
    return Laplace(*(part.numpy() for part in (mode, widths, basis, axes, sides)))


def _sides(objective: Objective, steps: Tensor) -> Tensor:
    """(2, R) factors for steps (R, P) back and forth, so that the density falls as it should."""
    mode, steps = objective.origin, torch.vstack([-steps, steps])
    factors, unsettled = torch.ones(len(steps)), torch.arange(len(steps))

    def fall(reach: float, which: Tensor) -> Tensor:
        places = mode + reach * (factors[:, None] * steps)[which]
        values = objective.values(torch.vstack([mode, places]))
        return (values[0] - values[1:]).nan_to_num(torch.inf).clamp(min=1e-9)

    for _ in range(4):
        if not len(unsettled):
            break
        change = (_REACH**2 / 2 / fall(_REACH, unsettled)).sqrt().clamp(0.6, 1.5)
        factors[unsettled] *= change
        unsettled = unsettled[change.log().abs() > 0.15]
    # A fit can stop on a flat slope that ends in a wall, and no draw should be beyond that.
    factors, steep = factors.clamp(max=2.0), torch.arange(len(steps))
    for _ in range(20):
        if not len(steep):
            break
        steep = steep[fall(_OUTER, steep) > _WALL]
        factors[steep] *= 0.85
    return factors.view(2, -1)


def _shared_coordinates(objective: Objective) -> Tensor:
    """(P, R) unit vectors of small sites with no annotator axis, and of the rest if it is small."""
    size = len(objective.origin)
    room, chosen = min(_SHARED, _CELLS // (2 * size)), list[int]()
    positions = objective.unpack(torch.arange(size))
    for name in sorted(positions, key=lambda name: positions[name].numel()):
        if name not in objective.annotator_axis and len(chosen) + positions[name].numel() <= room:
            chosen += positions[name].flatten().tolist()
    if size <= 2 * _SHARED:
        chosen += sorted(set(range(size)) - set(chosen))
    return (torch.arange(size)[:, None] == torch.tensor(chosen)).double()
