"""A posterior as ArviZ data, for ArviZ 0.23 and 1.x."""

from typing import Any

import numpy as np
import torch

from dtal.data.labels import NO_GOLD, LabelData
from dtal.errors import InputError
from dtal.inference import likelihood as lk
from dtal.inference.isolation import isolated
from dtal.inference.predictive import Predictive
from dtal.inference.priors import TRUTH_PREFIX, Priors
from dtal.inference.reports import accuracy_of, confusion_draws
from dtal.inference.sampling import sample_votes
from dtal.models.base import Features


def to_arviz(predictive: Predictive, data: LabelData, probabilities: np.ndarray) -> Any:
    model, fit, batch = predictive.model, predictive.estimate, predictive.batch
    if len(fit) == 1:
        raise InputError(
            f"A point estimate ({fit.method}) has no draws, so it cannot give ArviZ intervals, "
            "diagnostics or LOO. Fit with method='svi' or 'nuts', or rank models with dtal.compare."
        )
    import arviz

    def by_chain(values: Any) -> np.ndarray:
        values = np.asarray(values)
        return values.reshape(*fit.shape, *values.shape[1:])

    with isolated(0):
        priors = Priors.of(model, batch, fit.workload, fit.overlap)
        traces = [
            priors.at({name: torch.tensor(value[index]) for name, value in fit.latent.items()})
            for index in np.ndindex(fit.shape)
        ]
        replicated = [sample_votes(model, draw, batch)[1] for draw in fit.draws()]
    confusion = confusion_draws(predictive, probabilities)[:, :-1]
    variables = {
        "accuracy": by_chain(accuracy_of(confusion, probabilities.mean(axis=0))),
        "confusion": by_chain(confusion),
    }
    dims = {"accuracy": ["annotator"], "confusion": ["annotator", "class", "vote"]}
    for site, (value, plates) in traces[0].values.items():
        if site.removeprefix(TRUTH_PREFIX).startswith("_") or not value.numel():
            continue
        name = (
            f"model_{site}"
            if site in (*dims, "votes", "labels", "item", "class", "vote", "answer", "covariate")
            else site
        )
        dims[name] = [plates.get(axis, f"{name}_axis_{axis}") for axis in range(value.ndim)]
        draws = np.array([trace.values[site][0].numpy() for trace in traces])
        if "annotator" in dims[name]:  # without the slot of the unseen annotator
            draws = np.delete(draws, -1, axis=1 + dims[name].index("annotator"))
        if not site.startswith(TRUTH_PREFIX):
            dims[name] = ["annotator_feature" if d == "feature" else d for d in dims[name]]
        variables[name] = by_chain(draws)

    labelled = (data.vote_counts > 0) | (data.gold != NO_GOLD)
    coords = {
        "annotator": fit.annotators.tolist(),
        "class": list(data.classes),
        "vote": list(data.classes),
        "answer": list(data.options[: batch.answers]),
        "vote_feature": list(batch.crowd.vote_features),
        "covariate": batch.crowd.covariates.columns.tolist(),
        "feature": _feature_names(data, model.truth.features),
        "annotator_feature": _feature_names(data, model.annotators.features),
        "item": data.items[labelled].tolist(),
    }
    dims |= {"labels": ["item"], "votes": ["row"], "vote_item": ["row"], "vote_annotator": ["row"]}
    stats = (
        {"lp": by_chain(fit.history), "diverging": fit.diverging} if fit.method == "nuts" else {}
    )
    groups = {
        "posterior": variables,
        "log_likelihood": {"labels": by_chain(predictive.each(lk.log_marginal)[:, labelled])},
        "posterior_predictive": {"votes": by_chain(replicated)},
        "observed_data": {"votes": data.label},
        "constant_data": {
            "vote_item": np.array(data.items[data.item].tolist()),
            "vote_annotator": np.array(data.annotators[data.annotator].tolist()),
        },
        **({"sample_stats": stats} if stats else {}),
    }
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, coords=coords, dims=dims)
    return from_dict(groups, coords=coords, dims=dims)


def _feature_names(data: LabelData, wanted: Features) -> list[Any]:
    if wanted == "held-out":
        return list(data.classes)
    if data.features is None or wanted == 0:
        return []
    return data.features.names(None if isinstance(wanted, str) else wanted)
