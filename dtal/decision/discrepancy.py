"""How far a model's chances of error may be off, where gold has not checked them.

The expert sees the doubtful items, and the model carries what it learns there over to the clear
ones. Its draws close in as gold grows, whether or not that is right. So among the items with one
label, the log-odds of an error get a correction, which the gold fits anew under each draw:

    shift + tilt · (r - the gold's mean r)

where r, from 0 to 1, is an item's rank by its chance of error. No such factor reaches a crowd that
is unanimous and wrong, so `blind_spots` allows for that until gold has ruled it out.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit, logit

from dtal.data.labels import NO_GOLD

_SCALE = np.array([0.7, 0.6])  # of the normal prior of shift and tilt, whose mean is 0
_BANDS = 32  # items of about the same rank are corrected together
_NEWTON_STEPS = 50


def corrected_errors(
    blind: np.ndarray, labels: np.ndarray, gold: np.ndarray, loss: np.ndarray, repeats: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of the chances, and of their squares, over the items without gold.

    Args:
        blind: (S, N, K) the class probabilities under each draw, with an item's gold left out.
        labels, gold: (N,) each item's label and gold.
        repeats: how many corrections to sample for each draw.

    Returns:
        Two arrays (repeats · S, K true, K labels), whose diagonals mean nothing.
    """
    (count, size, k), known = blind.shape, gold != NO_GOLD
    labels = labels.copy()
    labels[known] = (blind[:, known].mean(axis=0) @ loss).round(9).argmin(axis=1)
    wrong = 1 - blind[:, np.arange(size), labels].T
    by_label = pd.Series(wrong.mean(axis=1).round(9)).groupby(labels)
    rank = ((by_label.rank() - 0.5) / by_label.transform("size")).to_numpy()
    cells = labels * _BANDS + (rank * _BANDS).astype(int), np.arange(size)
    with_gold, without = (csr_array((m * 1.0, cells), (k * _BANDS, size)) for m in (known, ~known))
    columns = np.column_stack([np.ones(size), rank, wrong])

    def total(values: np.ndarray, among: csr_array) -> np.ndarray:
        """(K labels, bands, C) the sums of (N, C) values."""
        return (among @ values).reshape(k, _BANDS, -1)

    def bands(among: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(K labels, bands) the items' number and mean rank, and (S, K, bands) odds of error."""
        sums = total(columns, among).transpose(2, 0, 1)
        means = sums / np.maximum(sums[0], 1)
        return sums[0], means[1], logit(means[2:].clip(1e-12, 1 - 1e-12))

    tried, tried_rank, tried_odds = bands(with_gold)
    centre = ((tried * tried_rank).sum(axis=1) + 0.5) / (tried.sum(axis=1) + 1)

    def terms(ranks: np.ndarray) -> np.ndarray:
        return np.stack([np.ones_like(ranks), ranks - centre[:, None]], axis=-1)

    found = total((gold != labels)[:, None] * 1.0, with_gold)[..., 0]
    mode, precision = _regression(terms(tried_rank), tried_odds, tried, found)
    noise = np.random.default_rng(1).normal(size=(repeats, *mode.shape, 1))
    sample = mode[..., None] + np.linalg.cholesky(np.linalg.inv(precision)) @ noise

    _, open_rank, odds = bands(without)
    factor = expit(odds + (terms(open_rank) @ sample)[..., 0]) / expit(odds)
    chances = blind.swapaxes(0, 1).reshape(size, -1)

    def summed(power: int) -> np.ndarray:
        each = total(chances**power, without).reshape(k, _BANDS, count, k)
        return np.einsum("rslb,lbsz->rszl", factor**power, each, optimize=True).reshape(-1, k, k)

    return summed(1), summed(2)


def _regression(
    terms: np.ndarray, offset: np.ndarray, trials: np.ndarray, hits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The modes (S, K, 2) and precisions of as many binomial regressions, over the bands."""
    mode = np.zeros((*offset.shape[:2], 2))
    for _ in range(_NEWTON_STEPS):
        chance = expit(offset + (terms @ mode[..., None])[..., 0])
        slope = ((hits - trials * chance)[..., None] * terms).sum(axis=-2)
        weighted = (trials * chance * (1 - chance))[..., None] * terms
        precision = weighted.swapaxes(-1, -2) @ terms + np.diag(_SCALE**-2)
        step = np.linalg.solve(precision, (slope - mode / _SCALE**2)[..., None])[..., 0]
        # Where the model is sure and wrong, a full step overshoots.
        mode = mode + step / np.maximum(np.abs(step).max(axis=-1, keepdims=True), 1)
        if np.abs(step).max() < 1e-3:
            break
    return mode, precision
