"""`fit`: any model, any method, one `Posterior`."""

from dataclasses import replace
from typing import Any

from dtal.data.labels import NO_GOLD, LabelData
from dtal.data.limits import check_seed
from dtal.errors import ConvergenceWarning, DataWarning, InputError, MisfitWarning, warn
from dtal.inference import misfit
from dtal.inference.arranging import as_seen
from dtal.inference.caseloads import reconsidered
from dtal.inference.earlier import after, record_of
from dtal.inference.estimate import Estimate
from dtal.inference.estimating import estimate, run_fitter
from dtal.inference.fitters.starting import fit_to_vote
from dtal.inference.isolation import isolated
from dtal.inference.overruling import PlainVote
from dtal.inference.picking import PICKED, with_picking
from dtal.inference.posterior import CHECKED_DRAWS, Posterior, quick_probabilities
from dtal.inference.resolving import ModelLike, model_for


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
        DataWarning: if the votes cannot show how reliable the annotators are, if they seem to
            have been given different classes, or if the gold seems to be picked by class.
        MisfitWarning: if the model is far from the plain vote, puts nearly all items in one
            class, seems to take caseloads for biases, follows annotators who seem to be copies,
            fails its predictive check, has gold that is all against the vote, or has votes for
            one class only.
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
        earlier = replace(start.estimate, tilt=None)
        if not (start.data.features is data.features and start.data.items.equals(data.items)):
            earlier = replace(earlier, classifier=None, held_out=None, arranged=None)

    def refit(labels: LabelData, origin: Estimate | None) -> Posterior:
        found = estimate(labels, resolved, method, seed, origin, flat_prior, device, **options)
        return Posterior(resolved, labels, found)

    posterior = with_picking(refit(data, earlier), data.gold != NO_GOLD, refit, seed, device)
    if data.picked is None and posterior.data.picked is not None:
        warn(PICKED, DataWarning)
    if "caseloads" in (signs := _signs(posterior)):
        posterior = reconsidered(posterior, refit, seed, device)
    if (result := posterior.estimate).tilt is not None:
        signs = _signs(posterior)
        warn(
            "The annotators seem to have been given different classes, as when a sorted pool goes "
            "out in batches, so each item's probabilities also rest on who voted on it. Shuffle "
            "the items of the next job.",
            DataWarning,
        )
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
    return _warned(posterior, signs, seed, device, flat_prior) if signs else posterior


def _signs(posterior: Posterior) -> dict[str, str]:
    few, chances = replace(posterior.predictive, most=CHECKED_DRAWS), quick_probabilities(posterior)
    signs = misfit.against_the_vote(posterior.data, chances) | misfit.against_replicates(few)
    vote = PlainVote.of(few.batch)
    signs |= misfit.against_copies(posterior.data, vote, chances)
    return signs | misfit.against_caseloads(vote, chances)


def warn_of_misfit(posterior: Posterior) -> None:
    if signs := _signs(posterior):
        warn(misfit.message(signs), MisfitWarning)


def _warned(
    posterior: Posterior, signs: dict[str, str], seed: int, device: str, flat_prior: bool
) -> Posterior:
    """Warn of a misfit. A mode with one class, which also fails its check, is set aside."""
    data, model, fit = posterior.data, posterior.model, posterior.estimate
    if {"one class", "check"} <= set(signs) and len(fit) == 1 and (data.gold == NO_GOLD).all():
        with isolated(seed, device):
            fit = run_fitter(
                data, model, fit.method, replace(fit, latent={}), flat_prior, fit_to_vote
            )
        posterior = Posterior(model, data, fit)
        signs["check"] += ". That fit was set aside, for the parameters that best explain the vote"
    warn(misfit.message(signs), MisfitWarning)
    return posterior
