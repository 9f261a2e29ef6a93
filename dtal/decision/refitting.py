"""When a policy refits its label model, and what it does in between."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dtal.data.labels import NO_GOLD, LabelData
from dtal.decision.policy import Memory
from dtal.inference.caseloads import reconsidered
from dtal.inference.estimate import Estimate
from dtal.inference.estimating import estimate
from dtal.inference.picking import with_picking
from dtal.inference.posterior import Posterior
from dtal.models.base import LabelModel

# A warm start is close already, and the next refit will go on from where this one stops.
_EFFORT: dict[str, dict[str, Any]] = {
    "map": {"tolerance": 3e-5},
    "em": {"tolerance": 3e-5},
    "svi": {"steps": 100, "draws": 32},
    "nuts": {"draws": 32, "warmup": 48, "chains": 1},
}
_LEAST = np.array([20, 2])  # new votes, or new expert labels, that are worth a refit
_YOUNG = range(256, 2048)  # labels in all, between which the best mode most often changes
_CLEARLY = 1.0  # in log density, well above what the fits' tolerance leaves


def refreshed(
    data: LabelData,
    model: LabelModel,
    method: str,
    seed: int,
    memory: Memory,
    growth: float,
    training: LabelData | None = None,
    given: Collection[int] = (),
) -> tuple[Posterior, Memory]:
    """A posterior given ``data``, refitted on ``training`` (or all) if that has grown enough.

    A refit returns a new memory that holds nothing derived from the old fit. The gold of the items
    ``given``, among those fitted, was not asked for, so it may have been picked for its class.
    """
    plain = training or data
    among = np.isin(np.arange(len(plain.items)), list(given))
    marked = replace(plain, picked=among) if memory.arrays.get("picked") else plain
    size = np.array([len(plain.item), (plain.gold != NO_GOLD).sum()])

    def posterior(labels: LabelData, fit: Estimate) -> Posterior:
        return Posterior(model, labels if training is None else data, fit)

    def refit(by: str, labels: LabelData, start: Estimate | None) -> Posterior:
        fit = estimate(labels, model, by, seed, start, **_EFFORT.get(by, {}))
        return Posterior(model, labels, fit)

    earlier, doubtful = memory.estimate, False
    features = len(data.vote_features) * model.annotators.takes_vote_features
    if earlier is not None:
        had = 0 if earlier.scaling is None else earlier.scaling.shape[1]
        if had != features or not memory.arrays["fitted_on"].any():
            earlier = None
    if earlier is not None:
        before = memory.arrays["fitted_on"]
        least = np.minimum(_LEAST, np.ceil(growth * 100))
        if not ((size > before) & (size - before >= np.maximum(growth * before, least))).any():
            return posterior(marked, earlier), memory
        now, then = int(size.sum()), int(before.sum())
        young = earlier.classifier is not None and now in _YOUNG
        doubtful = young or now.bit_length() > then.bit_length()

    def afresh(by: str) -> Posterior:
        first = with_picking(refit(by, plain, None), among, partial(refit, by), seed)
        return reconsidered(first, partial(refit, by), seed)

    fit = afresh(method) if earlier is None else refit(method, marked, earlier)
    if doubtful:
        # The first few votes can favour a mode where the classes are swapped, and warm starts
        # would stay in it however many votes came later. A classifier that was trained in a mode
        # holds the fit there more firmly still. So a fresh start gets to compete.
        warm = fit if method == "map" else refit("map", marked, earlier)
        cold = afresh("map")
        alike = warm.estimate.tilt is None and cold.estimate.tilt is None  # so densities compare
        alike &= (warm.data.picked is None) == (cold.data.picked is None)
        if not alike or cold.history[-1] > warm.history[-1] + _CLEARLY:
            fit = refit(method, cold.data, cold.estimate)
    arrays = {"fitted_on": size, "picked": np.array(fit.data.picked is not None)}
    return posterior(fit.data, fit.estimate), Memory(fit.estimate, arrays)
