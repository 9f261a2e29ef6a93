"""`fit`: any model, any method, one `Posterior`."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dtal.data.features import Features
from dtal.data.labels import NO_GOLD, LabelData
from dtal.data.limits import check_seed
from dtal.errors import ConvergenceWarning, DataWarning, InputError, MisfitWarning, listing, warn
from dtal.inference import misfit
from dtal.inference.arranging import as_seen, make_batch
from dtal.inference.batch import Batch, wants_held_out
from dtal.inference.contract import refusing_nan
from dtal.inference.crossfit import Classifier, cross_fit
from dtal.inference.earlier import after, record_of
from dtal.inference.estimate import Estimate
from dtal.inference.fitters.climbing import Result
from dtal.inference.fitters.objective import Objective
from dtal.inference.fitters.optimizers import fit_em, fit_map
from dtal.inference.fitters.samplers import fit_nuts, fit_svi
from dtal.inference.fitters.starting import fit_to_vote
from dtal.inference.isolation import current_device, evaluating, isolated, one_blas_thread
from dtal.inference.likelihood import log_evidence, log_truth
from dtal.inference.own_classifier import Lessons, cross_fit_own
from dtal.inference.posterior import Posterior
from dtal.inference.resolving import ModelLike, check_suits, model_for
from dtal.models import LabelModel
from dtal.progress import working

FITTERS: dict[str, Callable[..., Result]] = {
    "em": fit_em,
    "map": fit_map,
    "svi": fit_svi,
    "nuts": fit_nuts,
}
_POINTS = "em", "map"
_CHECKED_DRAWS = 8
_ROUNDS = 3  # from a cold start, how often the classifier and the label model take turns


def fit(
    data: LabelData,
    model: ModelLike = None,
    method: str = "map",
    *,
    seed: int = 0,
    start: Posterior | None = None,
    prior: Posterior | None = None,
    flat_prior: bool = False,
    device: str = "cpu",
    **options: Any,
) -> Posterior:
    """Fit a label model to votes, gold labels and features.

    Args:
        data: the result of `dtal.read_labels`.
        model: a name in `dtal.models.CATALOGUE`, a `LabelModel`, or an `AnnotatorModel`, which
            gets the `CrossFitted` truth model. The default is ``"consensus"``; for ordered
            classes ``"ordinal"``, and for real-valued scores ``"gaussian"``.
        method: ``"map"``, ``"em"``, ``"svi"`` or ``"nuts"``.
        seed: makes the fit repeatable. The caller's random state is left alone.
        start: an earlier posterior of this model to warm-start from.
        prior: an earlier job's posterior. Its annotators are matched by id and start from their
            record, and new ones from its crowd. Its model is the default.
        flat_prior: drop the prior, for maximum likelihood with ``map`` or ``em``.
        device: the torch device to fit on. The posterior is returned on the CPU.
        options: ``steps`` and ``tolerance`` for map and em; ``steps``, ``draws``,
            ``batch_size``, ``learning_rate`` and ``guide`` for svi; ``draws``, ``warmup``
            and ``chains`` for nuts.

    Warns:
        ConvergenceWarning: if the fitter stopped early.
        DataWarning: if the votes cannot show how reliable the annotators are.
        MisfitWarning: if the model is far from the plain vote, puts nearly all items in one
            class, or fails its predictive check.
    """
    seed = check_seed(seed, -(2**63)) % 2**64
    resolved = model_for(data, getattr(prior, "model", None) if model is None else model)
    data = as_seen(resolved, data if prior is None else after(record_of(prior), data, resolved))
    if data.earlier is None and not len(data.item) and (data.gold == NO_GOLD).all():
        raise InputError("There is nothing to fit: the data has no votes and no gold labels.")
    earlier = None
    if start is not None:
        if start.data.classes != data.classes:
            raise InputError("The posterior to start from was fitted to other classes.")
        earlier = start.estimate
        if not (start.data.features is data.features and start.data.items.equals(data.items)):
            earlier = replace(earlier, classifier=None, held_out=None, arranged=None)
    result = estimate(data, resolved, method, seed, earlier, flat_prior, device, **options)
    if (
        data.earlier is None
        and len(data.item)
        and (data.vote_counts + (data.gold != NO_GOLD)).max() < 2
    ):
        warn(
            "There is no overlap: no item has a second vote or a vote and a gold label, so the "
            "annotators' reliability comes from the prior and the features alone.",
            DataWarning,
        )
    if result.problem:
        more = "draws and warmup" if method == "nuts" else "steps"
        message = f"The {method} fit has not converged: {result.problem}. Give it more {more}."
        warn(message, ConvergenceWarning)
    return _checked(Posterior(resolved, data, result), seed, device, flat_prior)


def _signs(posterior: Posterior) -> dict[str, str]:
    few = replace(posterior.predictive, most=_CHECKED_DRAWS)
    chances = posterior.probabilities if len(posterior.estimate) == 1 else few.probabilities()
    return misfit.against_the_vote(posterior.data, chances) | misfit.against_replicates(few)


def warn_of_misfit(posterior: Posterior) -> None:
    if signs := _signs(posterior):
        warn(misfit.message(signs), MisfitWarning)


def _checked(posterior: Posterior, seed: int, device: str, flat_prior: bool) -> Posterior:
    """Warn of a misfit. A mode with one class, which also fails its check, is set aside."""
    data, model, fit = posterior.data, posterior.model, posterior.estimate
    if not (signs := _signs(posterior)):
        return posterior
    if {"one class", "check"} <= set(signs) and len(fit) == 1 and (data.gold == NO_GOLD).all():
        with isolated(seed, device):
            fit = _run(data, model, fit.method, replace(fit, latent={}), flat_prior, fit_to_vote)
        posterior = Posterior(model, data, fit)
        signs["check"] += ". That fit was set aside, for the parameters that best explain the vote"
    warn(misfit.message(signs), MisfitWarning)
    return posterior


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
            return _run(data, model, by, previous, flat_prior, partial(FITTERS[by], **settings))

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


def _run(
    data: LabelData,
    model: LabelModel,
    method: str,
    start: Estimate | None,
    flat_prior: bool,
    fitter: Callable[[Objective], Result],
) -> Estimate:
    classifier, held_out = (None, None) if start is None else (start.classifier, start.held_out)
    batch = make_batch(model, data, data.annotators, held_out)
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
