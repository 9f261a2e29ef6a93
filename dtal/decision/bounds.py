"""Bounds on recall from a random sample, which need no model."""

from bisect import bisect_left

import numpy as np
from scipy.special import betaln, gammaln

PRIOR_HITS = 0.5  # a long-tailed prior, so that a wrong guess costs little


def rounded_down(bound: float) -> float:
    """A lower bound to three places, for showing. Rounding up would claim too much."""
    return int(1000 * bound + 1e-9) / 1000


def most_hits_so_far(
    population: int, sample: np.ndarray, hits: np.ndarray, guess: float, alpha: float
) -> np.ndarray:
    """Upper bounds on a population's hits that hold at all sample sizes at once.

    This is the prior-posterior ratio of Waudby-Smith and Ramdas (2020): a count is ruled out once
    a beta-binomial prior with about the mean ``guess`` explains the draws 1 / alpha times better.
    A wrong guess makes the bound looser, and never invalid.
    """
    a, b = PRIOR_HITS, max(PRIOR_HITS * population / guess, 1)
    rest = sample - hits

    def falling(top: np.ndarray | int, steps: np.ndarray) -> np.ndarray:
        return gammaln(top + 1) - gammaln(top - steps + 1)

    least = betaln(a + hits, b + rest) - betaln(a, b) + np.log(alpha) + falling(population, sample)
    high = population - rest
    low = np.clip(hits * (population + 1) // np.maximum(sample, 1), hits, high)  # the likeliest
    while (low < high).any():
        middle = (low + high + 1) // 2
        possible = falling(middle, hits) + falling(population - middle, rest) > least
        low, high = np.where(possible, middle, low), np.where(possible, high, middle - 1)
    return low


def most_hits(population: int, sample: int, hits: int, alpha: float) -> int:
    """The exact upper confidence bound on the hits in a population, from a random sample."""
    from scipy.stats import hypergeom  # slow to import

    if not sample:
        return population
    counts = range(hits, population - (sample - hits) + 1)
    rejected = bisect_left(
        counts, True, key=lambda m: bool(hypergeom.cdf(hits, population, m, sample) <= alpha)
    )
    return counts[rejected - 1]


def recall_bound(
    confirmed: int,
    excluded: tuple[int, int, int],
    included: tuple[int, int, int],
    confidence: float = 0.95,
) -> float:
    """A lower confidence bound on recall that holds whatever chose the labels.

    Args:
        confirmed: how many included items the expert had called positive before the audit.
        excluded, included: of the items that the expert had not seen, how many there were, how
            many were sampled, and how many of those were labelled wrongly.
    """
    alpha = (1 - confidence) / (2 if included[1] else 1)  # two bounds share the risk
    found = confirmed + included[0] - most_hits(*included, alpha)
    missed = most_hits(*excluded, alpha)
    return found / (found + missed) if missed else 1.0
