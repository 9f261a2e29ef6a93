"""Run a fitter on a model and its data, in turns with the classifier if it has one."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dtal.data.features import Features
from dtal.data.labels import LabelData
from dtal.errors import InputError, listing
from dtal.inference.arranging import as_seen, make_batch
from dtal.inference.batch import Batch, wants_held_out
from dtal.inference.contract import refusing_nan
from dtal.inference.crossfit import Classifier, cross_fit
from dtal.inference.estimate import Estimate
from dtal.inference.fitters.climbing import Result
from dtal.inference.fitters.objective import Objective
from dtal.inference.fitters.optimizers import fit_em, fit_map
from dtal.inference.fitters.samplers import fit_nuts, fit_svi
from dtal.inference.isolation import current_device, evaluating, isolated, one_blas_thread
from dtal.inference.likelihood import log_evidence, log_truth
from dtal.inference.own_classifier import Lessons, cross_fit_own
from dtal.inference.resolving import check_suits
from dtal.models import LabelModel
from dtal.progress import working

FITTERS: dict[str, Callable[..., Result]] = {
    "em": fit_em,
    "map": fit_map,
    "svi": fit_svi,
    "nuts": fit_nuts,
}
_POINTS = "em", "map"
_ROUNDS = 3  # from a cold start, how often the classifier and the label model take turns


@working("fitting")
@one_blas_thread()
def estimate(
    data: LabelData,
    model: LabelModel,
    method: str = "map",
    seed: int = 0,
    start: Estimate | None = None,
    flat_prior: bool = False,
    device: str = "cpu",
    **options: Any,
) -> Estimate:
    """`fit` without its warnings, for callers that refit many times."""
    check_suits(model, data)
    data = as_seen(model, data)
    _check_options(method, flat_prior, options)

    def run(by: str, previous: Estimate | None, **settings: Any) -> Estimate:
        with isolated(seed, device):
            return run_fitter(
                data, model, by, previous, flat_prior, partial(FITTERS[by], **settings)
            )

    if data.features is not None and wants_held_out(model):
        cold = start is None or start.classifier is None
        for _ in range(_ROUNDS if cold else 1):
            if cold or start is None:
                start = run("map", start, tolerance=3e-5)
            start = _retrain_classifier(data, data.features, model, start, seed)
    return run(method, start, **options)


def _check_options(method: str, flat_prior: bool, options: dict[str, Any]) -> None:
    if method not in FITTERS:
        raise InputError(f"There is no method {method!r}. Choose from {listing(FITTERS)}.")
    if flat_prior and method not in _POINTS:
        raise InputError(f"flat_prior works with em and map; {method} needs a proper prior.")
    known = list(inspect.signature(FITTERS[method]).parameters)[1:]
    for name, value in options.items():
        if name not in known:
            raise InputError(f"{method} has no option {name!r}. It takes {listing(known)}.")
        if isinstance(value, int | float) and not value > 0:
            raise InputError(f"{name} must be above 0, not {value}.")


def run_fitter(
    data: LabelData,
    model: LabelModel,
    method: str,
    start: Estimate | None,
    flat_prior: bool,
    fitter: Callable[[Objective], Result],
) -> Estimate:
    classifier, held_out = (None, None) if start is None else (start.classifier, start.held_out)
    tilt = None if start is None else start.tilt
    batch = make_batch(model, data, data.annotators, held_out, tilt=tilt)
    values = slots = None
    if start is not None:
        values = {name: np.asarray(v.mean(axis=(0, 1))) for name, v in start.latent.items()}
        slots = np.append(start.annotators.get_indexer(data.annotators), -1)
    objective = Objective(model, batch, values, slots, flat_prior, point=method in _POINTS)
    fit = estimate_from(objective, fitter(objective), method, data, batch)
    return replace(fit, classifier=classifier, held_out=held_out)


def estimate_from(
    objective: Objective, result: Result, method: str, data: LabelData, batch: Batch
) -> Estimate:
    with torch.no_grad():
        draws = [objective.draw(theta) for theta in refusing_nan(result.theta).flatten(0, 1)]
        truth, vote = (
            {name: torch.stack([p[name] for p in half]).cpu().numpy() for name in half[0]}
            for half in zip(*draws, strict=True)
        )
    return Estimate(
        method=method,
        annotators=data.annotators,
        truth=truth,
        vote=vote,
        latent={
            k: v.detach().cpu().numpy().copy() for k, v in objective.unpack(result.theta).items()
        },
        workload=objective.priors.vote_space.workload.cpu().numpy(),
        overlap=objective.priors.vote_space.overlap,
        history=np.array(result.history),
        problem=result.problem,
        diverging=result.diverging,
        tilt=batch.tilt,
        scaling=batch.crowd.scaling if batch.crowd.vote_features else None,
        arranged=(data, batch) if current_device().type == "cpu" else None,
    )


def _retrain_classifier(
    data: LabelData, features: Features, model: LabelModel, current: Estimate, seed: int
) -> Estimate:
    draw, evidence, prior = next(current.draws()), [], []
    with evaluating():
        for batch in current.batch(model, data).split(model):
            prior.append(log_truth(model, draw, batch).expand(-1, len(batch)))
            evidence.append(log_evidence(model, draw, batch))
    log_labels, log_classes = (torch.cat(parts, 1).T.numpy() for parts in (evidence, prior))
    labels = (
        log_labels,
        log_classes,
        np.ones(len(data.items)) if data.weights is None else data.weights,
    )
    classifier: Classifier | Lessons
    if (own := getattr(model.truth, "classifier", None)) is not None:
        classifier, held_out = cross_fit_own(own, features, *labels, seed)
    else:
        warm = current.classifier if isinstance(current.classifier, Classifier) else None
        classifier, held_out = cross_fit(features.for_classifier(), *labels, warm)
    return replace(current, classifier=classifier, held_out=held_out, arranged=None)
