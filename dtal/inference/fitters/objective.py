"""The log posterior of a label model as a function of one flat vector."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtal.data.labels import NO_GOLD
from dtal.errors import ModelError
from dtal.inference.batch import Batch
from dtal.inference.fitters.rough import RoughBatch
from dtal.inference.fitters.tape import Tape
from dtal.inference.isolation import current_device
from dtal.inference.likelihood import Draw, log_joint, log_marginal
from dtal.inference.mapping import over
from dtal.inference.priors import Priors, Trace, prior_centre
from dtal.inference.quotas import Quotas, quotas_of
from dtal.models.base import LabelModel

Terms = Callable[[Draw, Batch], Tensor]  # one for each item
_PROBES, _PROBED_ITEMS = 4, 10_000
_TAPED = 500_000
_FEW = 512  # the most parameters for which a full preconditioner is worked out
_TOGETHER = 150_000  # with more cells than this, an evaluation's overhead is small already


class Objective:
    """Everything that a fitter needs of a model and its data.

    Attributes:
        batches: the items that have a vote or gold; the rest add nothing to the likelihood.
        past: those of them that are from earlier jobs.
        labels: how many votes and gold labels there are.
        origin: where fitting starts.
        cold: whether that is the prior's centre.
        late: the sites that should wait for the others, and have no value to start from.
        flat_prior: whether to leave the prior out, for maximum likelihood.
    """

    def __init__(
        self,
        model: LabelModel,
        batch: Batch,
        start: Mapping[str, np.ndarray] | None = None,
        slots: np.ndarray | None = None,
        flat_prior: bool = False,
        workload: np.ndarray | None = None,
        overlap: float | None = None,
        point: bool = False,
    ) -> None:
        """``start`` holds earlier values by site; ``slots`` maps annotators to their old rows.

        ``workload``, ``overlap`` and ``point`` are as for `Priors.of`.
        """
        self.model, self.flat_prior = model, flat_prior
        self.priors = Priors.of(model, batch, workload, overlap, point)
        self._quotas = quotas_of(model, batch)
        labelled = (batch.vote_counts > 0) | (batch.gold != NO_GOLD)
        self.batch = batch if labelled.all() else batch.take(np.flatnonzero(labelled))
        jobs = [self.batch, *batch.earlier]
        self.labels = max(sum(len(job.item) + int((job.gold != NO_GOLD).sum()) for job in jobs), 1)
        self.past = [part for job in batch.earlier for part in job.split(model)]
        parts = self.batch.split(model)
        self.batches: Iterable[Batch] = [*parts, *self.past]
        self._items = sum(map(len, self.batches))
        self._roughly: Iterable[Batch] = self.batches
        if len(parts) > 1 and RoughBatch.better_whole(model, self.batch):
            self._roughly = [self.batch, *self.past]
        self._rough = {b: RoughBatch(model, b) for b in self._roughly if RoughBatch.suits(b)}
        self._tapes: dict[bool, Tape] | None = {} if self._worth_taping() else None
        self._bend: Tensor | None = None
        self._confirmed: tuple[Tensor, Draw] | None = None
        trace = self.priors.run(prior_centre)
        if not trace.latent:
            raise ModelError("The model's prior() methods call no pyro.sample: nothing to fit.")
        self.shapes = {name: value.shape for name, value in trace.latent.items()}
        self._sizes = [shape.numel() for shape in self.shapes.values()]
        self.annotator_axis = {
            name: axis
            for name, (_, plates) in trace.values.items()
            for axis, plate in plates.items()
            if plate == "annotator"
        }
        self.cold, self.late = not start, trace.late - set(start or ())
        if start:
            trace = self.priors.run(lambda name, prior: self._resume(name, prior, start, slots))
        self.origin = torch.cat([value.reshape(-1) for value in trace.latent.values()]).double()
        if not start:
            self._check_origin()

    def stream(
        self, batches: Iterable[Batch], items: int, labels: int, quotas: Iterable[Quotas] = ()
    ) -> None:
        """From now on, go through these batches, of which the first one given was a sample.

        ``quotas`` are those of the items outside that sample.
        """
        self.batches, self._items, self.labels, self._tapes = batches, items, labels, None
        self._roughly, self._quotas = batches, [*self._quotas, *quotas]

    def _worth_taping(self) -> bool:
        """Recording keeps every working tensor, and saves little where those are large."""
        cells = sum(
            len(b.distinct[0]) * b.table_cells(self.model)
            if b in self._rough
            else b.cells(self.model)
            for b in self._roughly
        )
        return cells <= _TAPED and current_device().type == "cpu"

    def _resume(
        self, name: str, prior: Any, start: Mapping[str, np.ndarray], slots: np.ndarray | None
    ) -> Tensor:
        value = start.get(name)
        if value is not None and name in self.annotator_axis and slots is not None:
            value = np.take(value, slots, axis=self.annotator_axis[name])
        if value is None or value.shape != self.shapes[name]:
            return prior_centre(name, prior)
        return torch.tensor(value)

    def _check_origin(self) -> None:
        value, gradient = self.repeated(self.origin, rough=True)
        if not np.isfinite(value) or not bool(gradient.isfinite().all()):
            raise ModelError(
                "The log-likelihood or its gradient is not finite at the prior's centre. vote() "
                "and truth() must give every class a probability above 0."
            )
        # Weights that multiply each other, as in a network, all have zero slope at zero.
        starts, slopes = self.unpack(self.origin), self.unpack(gradient)
        for name, start in starts.items():
            if name not in self.annotator_axis and start.ndim > 1 and not slopes[name].any():
                start += 0.1 * torch.randn_like(start)

    def unpack(self, theta: Tensor) -> dict[str, Tensor]:
        """Split (..., P) into one view for each site."""
        parts = zip(self.shapes.items(), theta.split(self._sizes, dim=-1), strict=True)
        return {name: part.view(theta.shape[:-1] + shape) for (name, shape), part in parts}

    def trace(self, theta: Tensor) -> Trace:
        return self.priors.at(self.unpack(theta))

    def draw(self, theta: Tensor) -> Draw:
        """The parameters, without gradients. `confirms` has often just worked them out."""
        if self._confirmed is not None and torch.equal(theta, self._confirmed[0]):
            return self._confirmed[1]
        with torch.no_grad():
            return self.trace(theta).draw

    def _common(self, trace: Trace, prior: bool = True) -> Any:
        """The terms that belong to no one item: the quotas, and the ``prior``."""
        quotas = (each.log_density(trace.draw) for each in self._quotas)
        return sum(quotas, trace.log_density if prior else 0.0)

    def log_density(self, theta: Tensor, batches: Iterable[Batch], scale: float = 1.0) -> Tensor:
        """The differentiable log posterior, with this job's ``batches`` scaled."""
        trace = self.trace(theta)
        terms = (b.total(log_marginal(self.model, trace.draw, b)) for b in batches)
        scales = (1.0 if b.fixed_prior is not None else scale for b in batches)
        return self._common(trace) + sum(s * term for s, term in zip(scales, terms, strict=True))

    def value_and_gradient(
        self, theta: Tensor, terms: Terms | None = None, rough: bool = False
    ) -> tuple[float, Tensor]:
        """The log posterior, or the prior plus other terms. One batch is in memory at a time.

        With ``rough``, large batches are summed in float32.
        """
        value, gradient = self._sloped(terms, rough, theta)
        return value.item(), gradient

    def _sloped(self, terms: Terms | None, rough: bool, theta: Tensor) -> tuple[Tensor, Tensor]:
        theta = theta.detach().requires_grad_()
        trace = self.trace(theta)
        if not torch.is_grad_enabled():
            self._confirmed = theta, trace.draw
        value, gradient = torch.zeros(()), torch.zeros_like(theta)
        for index, batch in enumerate(self._roughly if rough and terms is None else self.batches):
            if terms is not None:
                total = batch.total(terms(trace.draw, batch))
            elif rough and RoughBatch.suits(batch):
                total = (self._rough.get(batch) or RoughBatch(self.model, batch)).total(trace.draw)
            else:
                total = batch.total(log_marginal(self.model, trace.draw, batch))
            if index == 0:
                total = total + self._common(trace, not self.flat_prior)
            value, gradient = value + total.detach(), gradient + _gradient(total, theta)
        return value, gradient

    def repeated(self, theta: Tensor, rough: bool) -> tuple[float, Tensor]:
        """`value_and_gradient` from a tape, where that is quicker. Ask `confirms` at the end."""
        rough = rough and bool(self._rough)
        # `_worth_taping` counts only a rough batch's table, but an exact sum also keeps its items.
        if self._tapes is None or (self._rough and not rough and self.cells > _TAPED):
            return self.value_and_gradient(theta, rough=rough)
        if rough not in self._tapes:
            self._tapes[rough] = Tape(partial(self._sloped, None, rough), theta.detach().clone())
        value, gradient = self._tapes[rough](theta)
        if not self._tapes[rough].sound:
            self._tapes = None
            return self.value_and_gradient(theta, rough=rough)
        return value.item(), gradient

    def confirms(self, theta: Tensor, rough: bool) -> bool:
        """Whether the model itself agrees with `repeated` here. If not, it will from now on."""
        if self._tapes is None:
            return True
        taped = self.repeated(theta, rough)[0]
        with torch.no_grad():
            own = self.value_and_gradient(theta, rough=rough)[0]
        if not (same := np.isclose(taped, own, 1e-12, 1e-9, equal_nan=True)):
            self._tapes = None
        return bool(same)

    def widths(self, theta: Tensor) -> Tensor:
        """A rough posterior standard deviation, one for each site, to precondition with."""
        sample, size = self.batches, len(self.batch)
        if size > _PROBED_ITEMS:
            rows = np.arange(0, size, size // _PROBED_ITEMS + 1)
            sample = self.batch.take(rows).split(self.model) + self.past
        widths = []
        for information, bend, slope in self.curvatures(theta, sample, _PROBES):
            # A scale can be steep long before it is curved.
            total = information.mean() + bend.mean().abs() + 2 * slope.abs().mean()
            widths.append((total + 0.01).rsqrt().expand(len(slope)))
        return torch.cat(widths)

    @property
    def has_axes(self) -> bool:
        """Whether `axes` costs no more than a few dozen steps."""
        small = len(self.origin) <= _FEW and self._tapes is not None
        return small and bool(self._rough) and all(b in self._rough for b in self.batches)

    def axes(self, theta: Tensor, widths: Tensor) -> Tensor:
        """(P, P) directions that are about independent, each a posterior standard deviation long.

        A few annotators with thousands of votes fix sums of parameters that only the prior can
        tell apart. That makes a narrow ridge, which `widths` cannot turn to follow. The
        ``widths`` given serve for the parameters that no vote's probability depends on.
        """
        theta, size = theta.detach().requires_grad_(), len(theta)
        trace = self.trace(theta)
        scores = torch.cat([batch.scores(trace.draw) for batch in self._rough.values()])
        signs = _signs(scores.expand(size // 2 + 16, -1))
        pulls = over(partial(_gradient, scores, theta), signs, len(scores))
        if self._bend is None:  # the prior's part changes little, and is the dearer one
            slope = torch.autograd.grad(self._common(trace), theta, create_graph=True)[0]
            bend = over(partial(_gradient, slope, theta), torch.eye(size), size)
            values, vectors = torch.linalg.eigh(bend.nan_to_num(0.0, 0.0, 0.0))
            self._bend = (vectors * values.abs()) @ vectors.T
        information = pulls.T @ pulls / len(pulls) + self._bend
        information += torch.where(pulls.any(0), 0.01, widths**-2).diag()
        root = torch.linalg.cholesky(information)
        return torch.linalg.solve_triangular(root.T, torch.eye(size), upper=True)

    def curvatures(
        self, theta: Tensor, sample: Iterable[Batch], probes: int
    ) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each site, its values' Fisher information, and their prior's curvature and slope.

        The gradient of the items' log-likelihoods under random signs has the Fisher
        information as its variance. The prior's curvature comes from a Hessian product.
        """
        theta = theta.detach().requires_grad_()
        trace = self.trace(theta)
        fisher = torch.zeros_like(theta)
        for batch in sample:
            terms = log_marginal(self.model, trace.draw, batch)
            signs = _signs(terms.expand(probes, -1))
            signs *= 1.0 if batch.weights is None else torch.tensor(batch.weights)
            pull, cells = partial(_gradient, terms, theta), batch.cells(self.model)
            pulls = map(pull, signs) if cells > _TOGETHER else over(pull, signs, cells)
            fisher += sum(each**2 for each in pulls)
        fisher *= self._items / (probes * max(sum(map(len, sample)), 1))
        slope = torch.autograd.grad(self._common(trace), theta, create_graph=True)[0]
        site = torch.arange(len(self._sizes)).repeat_interleave(torch.tensor(self._sizes))
        probe = _signs(theta.detach()) * (site == torch.arange(len(self._sizes))[:, None])
        bend = -(over(partial(_gradient, slope, theta), probe, len(theta)) * probe).sum(0)
        parts = (part.detach().split(self._sizes) for part in (fisher, bend, slope))
        return list(zip(*parts, strict=True))

    def values(self, thetas: Tensor) -> Tensor:
        """The log posterior at each row of (R, P)."""

        def density(theta: Tensor) -> Tensor:
            trace = self.trace(theta)
            joints = ((b, log_joint(self.model, trace.draw, b)) for b in self.batches)
            return self._common(trace) + sum(b.total(j.logsumexp((0, 1))) for b, j in joints)

        return over(density, thetas, self.cells)

    def gradients(self, thetas: Tensor) -> Tensor:
        """The log posterior's gradient at each row of (R, P)."""
        if self.cells > _TOGETHER:
            return torch.stack([self.value_and_gradient(theta)[1] for theta in thetas])
        thetas = thetas.detach().requires_grad_()
        return _gradient(self.values(thetas).sum(), thetas)

    @property
    def cells(self) -> int:
        """About how many numbers one evaluation works on."""
        return sum(batch.cells(self.model) for batch in self.batches) + len(self.origin)


def _signs(like: Tensor) -> Tensor:
    return like.new_empty(like.shape).bernoulli_().mul_(2).sub_(1)


def _gradient(value: Tensor, theta: Tensor, weights: Tensor | None = None) -> Tensor:
    if not value.requires_grad:
        return torch.zeros_like(theta)
    if weights is None:
        weights = torch.ones(())  # torch would make it from ``value``, and a tape would repeat that
    return torch.autograd.grad(value, theta, weights, retain_graph=True, materialize_grads=True)[0]
