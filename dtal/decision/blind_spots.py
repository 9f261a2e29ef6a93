"""The chance that a crowd is unanimous and wrong about a share of the items.

No model of the votes can see such items, and gold on doubtful items says little about them.
"""

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from dtal.data.labels import NO_GOLD

_SHARES = np.append(0.0, np.linspace(0.1, 0.6, 11))  # of items whose labels say nothing
_CHANCE = 0.15  # the prior chance of any; a smaller share is the work of `discrepancy`
_REFIT = 2.0  # the spread of the shift in log-odds that another fit might make
_NODES = np.linspace(-3, 3, 41)


def spot_chances(gold: np.ndarray, blind: np.ndarray) -> np.ndarray:
    """The posterior of each share, the first of which is 0.

    The model was fitted to this gold, so its chances already cover the errors found, and adding
    a blind spot to them would only seem too much. Each share gets its own shift of the model's odds
    of error, so what counts is how far the errors follow its doubt.

    Args:
        gold, blind: some items' classes (n,), and their probabilities (n, K) without that gold.
    """
    wrong, k = (1 - blind.max(axis=1)).clip(1e-12), blind.shape[1]
    shifted = expit(logit(wrong) + _REFIT * _NODES[:, None])
    stated = blind[np.arange(len(gold)), gold]
    right = np.where(gold == blind.argmax(axis=1), 1 - shifted, shifted * stated / wrong)
    evidence = np.array([np.log(((1 - s) * right + s / k).clip(1e-300)).sum(1) for s in _SHARES])
    prior = np.where(_SHARES > 0, _CHANCE / (len(_SHARES) - 1), 1 - _CHANCE)
    return softmax(np.log(prior) + logsumexp(evidence - _NODES**2 / 2, axis=1))


def with_blind_spots(blind: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """(S, N, K) the draws, some of which give a share of the items a random class.

    The shares are even quantiles of their posterior. ``gold`` is (N,).
    """
    count, k, known = len(blind), blind.shape[2], np.flatnonzero(gold != NO_GOLD)
    below = spot_chances(gold[known], blind[:, known].mean(axis=0)).cumsum()
    share = _SHARES[below.searchsorted((np.arange(count) + 0.5) / count), None, None]
    return (1 - share) * blind + share / k if share.any() else blind
