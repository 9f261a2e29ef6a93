"""Tell whether gold was picked for its class.

A model takes it that an item's votes or features may have led to its gold, but not its truth. Given
only known positives, it finds that every checked item that the crowd called negative was positive,
and concludes that the crowd misses nearly all. So two accounts of the gold are weighed:

- Its items were drawn at random, or by their consensus and doubt, and the model gave their classes.
- Its classes were chosen, and the model gave their votes; see `dtal.inference.quotas`.

A choice by votes skews the votes more than the classes, and a choice by class does the reverse.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import gammaln

from dtal.data.labels import NO_GOLD, LabelData
from dtal.inference.batch import Batch
from dtal.inference.estimate import Estimate
from dtal.inference.estimating import run_fitter
from dtal.inference.fitters.optimizers import fit_map
from dtal.inference.isolation import isolated, one_blas_thread
from dtal.inference.likelihood import has_link, log_joint
from dtal.inference.overruling import compared
from dtal.inference.posterior import CHECKED_DRAWS, Posterior, Refit

PICKED = (
    "The gold labels seem to have been picked for their classes, as known positives and balanced "
    "control tasks are. They teach how the crowd votes on each class, but not how common it is."
)
_LEAST = 3  # gold labels
_CLEARLY = 1.0  # a log Bayes factor
_DOUBTFUL = 0.5, 0.8, 0.95  # quantiles of doubt, among the items with one consensus
_USUAL = 0.9  # the quantile of an item's votes at which all are cut; control tasks get many more


def with_picking(
    first: Posterior,
    among: np.ndarray,
    refit: Refit,
    seed: int,
    device: str = "cpu",
) -> Posterior:
    """``first``, or a fit in which the gold of the items ``among`` (N,) was picked."""
    data, model = first.data, first.model
    among = among & (data.gold != NO_GOLD)
    if data.picked is not None or not has_link(model) or among.all() or not among.any():
        return first
    picked = replace(data, picked=among)
    if not len(data.item) and len(set(data.gold[data.gold != NO_GOLD])) == 1:
        return refit(picked, None)  # few pools are all of one class
    if among.sum() < _LEAST or (odds := _odds(first, among)) is None:
        return first
    usual, rival = (_mode(first, each, seed, device) for each in (data, picked))
    if rival.history[-1] + odds < usual.history[-1]:
        return first
    return refit(picked, rival)


def _odds(first: Posterior, among: np.ndarray) -> float | None:
    """What picking adds to a fit's log density, or None if no fit is needed to reject it."""
    rows = np.append(np.flatnonzero(among), compared(np.flatnonzero(~among)))
    checked, gold = among[rows], first.data.gold[among]
    batch = _cut(first.predictive.batch.take(rows), checked)
    seen = replace(first.predictive, batch=batch, most=CHECKED_DRAWS)
    chances = seen.mean(lambda *at: log_joint(*at).logsumexp(1).softmax(0))
    shares, voted = chances[~checked].mean(axis=0) + 1e-9, batch.vote_counts > 0
    by_votes = max(_by_votes(each, checked, voted) for each in (chances, batch.tally(batch.label)))
    if (gold == gold[0]).all():
        odds = -np.log(shares[gold[0]] * (1 / shares).sum())  # people collect the rare class
        if (chances[checked].argmax(axis=1) == gold).all():  # as a choice by votes would give
            odds -= by_votes
    elif by_votes > _CLEARLY or voted[checked].mean() < 0.5:
        odds = _log_chance(np.bincount(gold, minlength=batch.classes)) - by_votes
    else:
        return None  # its votes are those of a random sample, so odd classes show a wide gap
    # A gap can only make the gold's classes likelier than the consensus does.
    return odds - _CLEARLY if odds - _CLEARLY > np.log(shares[gold]).sum() else None


def _cut(batch: Batch, checked: np.ndarray) -> Batch:
    """The items without their gold, and with no more votes than the unchecked ones often have."""
    rank = pd.Series(batch.item).groupby(batch.item).cumcount().to_numpy()
    most = max(np.quantile(batch.vote_counts[~checked], _USUAL), 1)
    return batch.take_votes(rank < most).without_gold()


@one_blas_thread()
def _mode(first: Posterior, data: LabelData, seed: int, device: str) -> Estimate:
    """A fresh fit with the first one's classifier, so that two densities can be compared."""
    with isolated(seed, device):
        start = replace(first.estimate, latent={})
        return run_fitter(data, first.model, "map", start, False, fit_map)


def _by_votes(support: np.ndarray, checked: np.ndarray, voted: np.ndarray) -> float:
    """The log Bayes factor of a choice by consensus and doubt, against a random one.

    ``support`` (n, K) holds each item's probabilities or its tally.
    """
    consensus = support.argmax(axis=1)
    doubt = -(support.max(axis=1) / (support.sum(axis=1) + 0.5)).round(9)
    rank = pd.Series(doubt).groupby([voted, consensus]).rank(pct=True)
    level = np.searchsorted(_DOUBTFUL, rank)
    return sum(
        _skew(bins[checked & stratum], bins[stratum])
        for bins in (consensus, level)
        for stratum in (voted, ~voted)
    )


def _skew(sample: np.ndarray, pool: np.ndarray) -> float:
    """How much likelier a sample of a pool's bins is with shares of its own, in logs, if at all."""
    if not len(sample):
        return 0.0
    sizes = np.bincount(pool)
    counts, sizes = np.bincount(sample, minlength=len(sizes))[sizes > 0], sizes[sizes > 0]
    return max(_log_chance(counts) + _log_chance(sizes - counts) - _log_chance(sizes), 0.0)


def _log_chance(counts: np.ndarray) -> float:
    """Of one sequence with these counts, under Jeffreys' prior on its shares."""
    total = gammaln(len(counts) / 2) - gammaln(len(counts) / 2 + counts.sum())
    return float(total + (gammaln(counts + 0.5) - gammaln(0.5)).sum())
