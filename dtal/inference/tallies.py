"""The ways in which a run of answers can turn out, whatever their order."""

from functools import cache
from itertools import combinations_with_replacement
from math import comb, inf

import numpy as np
from scipy.special import gammaln


@cache
def tallies(
    answers: int, depth: int, most: float = inf
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Every tally (O, A) of 1 to ``depth`` answers, its log multiplicity, and each size's start.

    Longer runs are left out once there would be over ``most`` tallies.
    """
    found: list[np.ndarray] = []
    starts = []
    for size in range(1, depth + 1):
        if found and len(found) + comb(answers + size - 1, size) > most:
            break
        starts.append(len(found))
        runs = combinations_with_replacement(range(answers), size)
        found += [np.bincount(run, minlength=answers) for run in runs]
    counts = np.array(found)
    return counts, gammaln(counts.sum(1) + 1) - gammaln(counts + 1).sum(1), starts
