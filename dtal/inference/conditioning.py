"""Take new labels into a sampler's draws, by importance resampling."""

import numpy as np
from scipy.special import softmax

from dtal.data.labels import LabelData
from dtal.errors import ConvergenceWarning, warn
from dtal.inference.estimate import Estimate
from dtal.inference.likelihood import log_marginal
from dtal.inference.predictive import Predictive
from dtal.models.base import LabelModel

_LEAST_SHARE = 0.1  # of the draws that must stay effective


def reweighted(model: LabelModel, fit: Estimate, before: LabelData, after: LabelData) -> Estimate:
    """Draws that had seen ``before``, as they stand once they have seen ``after``."""
    batches = [fit.batch(model, data) for data in (before, after)]
    rows = np.flatnonzero(batches[0].signatures != batches[1].signatures)
    if not len(rows):
        return fit
    old, new = (Predictive(model, fit, b.take(rows)).each(log_marginal) for b in batches)
    gain = (new - old) @ (np.ones(len(rows)) if after.weights is None else after.weights[rows])
    power = 1.0
    while power > 1e-9 and 1 / (softmax(power * gain) ** 2).sum() < _LEAST_SHARE * len(fit):
        power *= 0.8
    if power < 1:
        warn(
            "These labels say more about the annotators than the draws can take in, so they "
            "count in full only for their own items. Fit again, with start= to save time.",
            ConvergenceWarning,
        )
    # Evenly spaced picks, in order of weight, add the least noise.
    order = np.argsort(gain, kind="stable")
    totals = softmax(power * gain)[order].cumsum()
    return fit.resampled(
        np.sort(order[totals.searchsorted((np.arange(len(fit)) + 0.5) / len(fit))])
    )
