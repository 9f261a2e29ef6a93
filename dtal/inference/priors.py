"""Run a model's ``prior`` methods as a function of one unconstrained vector."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import biject_to, constraints

from dtal.data.labels import ANYONE
from dtal.errors import ModelError
from dtal.inference.anchor import Anchor
from dtal.inference.batch import Batch, Crowd
from dtal.inference.likelihood import Draw
from dtal.models.base import LabelModel, Params, Space
from dtal.models.panel import panel_prior

TRUTH_PREFIX = "truth_"  # keeps the site names of a model's two halves apart
Choose = Callable[[str, Any], Tensor]


@dataclass
class Trace:
    """One run of both priors.

    Attributes:
        values: each site's value, with its plate names by axis.
        latent: each sampled site's unconstrained value.
        late: the sites sampled with ``infer={"late": True}``.
        log_density: the prior density of those unconstrained values.
    """

    draw: Draw = field(default_factory=lambda: Draw({}, {}))
    values: dict[str, tuple[Tensor, dict[int, str]]] = field(default_factory=dict)
    latent: dict[str, Tensor] = field(default_factory=dict)
    late: set[str] = field(default_factory=set)
    log_density: Any = 0.0


class _Recorder(Messenger):
    def __init__(self, trace: Trace, choose: Choose, prefix: str, method: str) -> None:
        super().__init__()
        self.trace, self.choose, self.prefix, self.method = trace, choose, prefix, method

    def _process_message(self, msg: Any) -> None:
        msg["stop"] = True
        if msg["type"] == "param":
            raise ModelError(
                f"{self.method} calls pyro.param({msg['name']!r}). Give it a prior with "
                "pyro.sample instead, so that every fitter can learn it."
            )
        if msg["type"] != "sample" or site_is_subsample(msg):
            return
        name, prior, trace = self.prefix + msg["name"], msg["fn"], self.trace
        if name in trace.values:
            raise ModelError(f"{self.method} uses the site name {msg['name']!r} twice.")
        if not msg["is_observed"]:
            if prior.support.is_discrete:
                raise ModelError(
                    f"{self.method} samples the discrete site {msg['name']!r}. Parameters must "
                    "be continuous; write a discrete choice as a mixture of probabilities."
                )
            value = raw = trace.latent[name] = self.choose(name, prior)
            if prior.support is not constraints.real:
                transform = biject_to(prior.support)
                value = transform(raw)
                trace.log_density = (
                    trace.log_density + transform.log_abs_det_jacobian(raw, value).sum()
                )
            msg["value"] = value
            if msg["infer"].get("late"):
                trace.late.add(name)
        if not msg["infer"].get("_deterministic"):
            density = scale_and_mask(prior.log_prob(msg["value"]), msg["scale"], msg["mask"])
            trace.log_density = trace.log_density + density.sum()
        value, rank = msg["value"], len(prior.batch_shape)
        plates = {rank + f.dim: f.name for f in msg["cond_indep_stack"] if f.dim is not None}
        trace.values[name] = value, plates


@dataclass(frozen=True)
class Priors:
    """A model's priors at fixed sizes, and their ``anchor``."""

    model: LabelModel
    truth_space: Space
    vote_space: Space
    crowd: Crowd
    anchor: Anchor | None

    @classmethod
    def of(
        cls,
        model: LabelModel,
        batch: Batch,
        workload: np.ndarray | None = None,
        overlap: float | None = None,
        point: bool = False,
    ) -> "Priors":
        """``workload`` and ``overlap`` replace the batch's own, to keep an earlier fit's prior.

        The priors of a ``point`` estimate have a firm `Anchor`.
        """
        if workload is None or overlap is None:
            own_workload, own_overlap = _sizes(batch)
            workload = own_workload if workload is None else workload
            overlap = own_overlap if overlap is None else overlap
        crowd, k = batch.crowd, batch.classes
        ids = crowd.ids.astype(str).tolist()
        vote = Space(
            k,
            batch.vote_x.shape[1],
            torch.tensor(workload * 1.0),
            batch.scores,
            torch.tensor((crowd.leans[:, None] == np.arange(k)) * 1.0),
            crowd.vote_features,
            ids,
            torch.tensor(crowd.covariates.to_numpy(float)),
            crowd.covariates.columns.tolist(),
            float(overlap),
            ids.index(ANYONE) if ANYONE in ids else None,
        )
        truth = replace(vote, features=batch.truth_x.shape[1])
        return cls(model, truth, vote, crowd, Anchor.of(model, batch, point))

    def panel(self) -> Params:
        """The prior of what the user declared about annotators."""
        space, crowd = self.vote_space, self.crowd
        reads_text = self.model.annotators.features == "held-out" and space.features > 0
        return panel_prior(space, reads_text, torch.tensor(crowd.stated), crowd.groups)

    def run(self, choose: Choose) -> Trace:
        """Run both priors, with ``choose(name, prior)`` giving each unconstrained value."""
        trace = Trace()
        halves = (
            (self.model.truth, self.truth_space, TRUTH_PREFIX, trace.draw.truth),
            (self.model.annotators, self.vote_space, "", trace.draw.annotators),
        )
        for part, space, prefix, target in halves:
            method = f"{type(part).__name__}.prior()"
            with _Recorder(trace, choose, prefix, method):
                params = part.prior(space)
            if not isinstance(params, dict) or not all(map(torch.is_tensor, params.values())):
                raise ModelError(f"{method} must return a dict from names to tensors.")
            target.update(params)
        if self.crowd.groups or len(self.crowd.stated):
            with _Recorder(trace, choose, "", f"{type(self.model.annotators).__name__}.prior()"):
                trace.draw.annotators.update(self.panel())
        if self.anchor is not None:
            trace.log_density = trace.log_density + self.anchor.log_density(trace.draw)
        return trace

    def at(self, latent: dict[str, Tensor]) -> Trace:
        return self.run(lambda name, _: latent[name])


def _sizes(batch: Batch) -> tuple[np.ndarray, float]:
    """The workload and overlap of the votes that the annotator model sees, earlier jobs' too."""
    workload, items = np.zeros(batch.annotators), 0.0
    for job in (batch, *batch.earlier):
        weights = None if job.weights is None else job.weights[job.item]
        if job.crowd.groups:  # at the prior's centre, a group's votes count for this much
            weights = (1 if weights is None else weights) * 2 / (1 + job.kin[1])
        workload += np.bincount(job.annotator, weights, batch.annotators)
        voted = job.by_source[0].vote_counts > 0
        items += np.count_nonzero(voted) if job.weights is None else job.weights @ voted
    workload[batch.crowd.expert >= 0] = 0
    return workload, max(workload.sum() / (items or 1), 1.0)


def prior_sample(name: str, prior: Any) -> Tensor:
    """A `Choose` that draws from the prior."""
    return biject_to(prior.support).inv(prior.sample())


def prior_centre(name: str, prior: Any) -> Tensor:
    """A `Choose` that takes the prior's mean, or its median where it has no mean."""
    inverse = biject_to(prior.support).inv
    try:
        centre = inverse(prior.mean)
        if bool(centre.isfinite().all()):
            return centre
    except NotImplementedError:
        pass
    return inverse(prior.sample((101,))).median(dim=0).values
