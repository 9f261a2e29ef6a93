"""What a vote is worth as the first of a run that stops once it no longer pays.

One vote alone often cannot change a label. A run of a fixed length can, but wastes the votes
that follow a bad start.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from dtal.inference.tallies import tallies

_ROUNDS = 3  # of Dinkelbach's iteration, which converges as Newton's method does


def best_rate(
    runs: Sequence[np.ndarray],
    risk: Callable[[np.ndarray], np.ndarray],
    room: np.ndarray,
    floor: np.ndarray | float = 0.0,
) -> np.ndarray:
    """(N,) the highest ratio of expected gain to expected votes, over all rules for stopping.

    Args:
        runs: the result of `Belief.ahead`.
        risk: from an outcome's joint chances with each class (..., K, N), its chance times the
            expected loss on stopping there (..., N).
        room: (N,) the most votes that each item can get.
        floor: (N,) a ratio that some rule reaches.
    """
    steps = _steps(runs[0].shape[2], len(runs))
    paths = [run.T / ways[:, None, None] for run, (ways, _) in zip(runs, steps, strict=True)]
    chances, stops = [p.sum(axis=1) for p in paths], [risk(p) for p in paths]
    now = risk(paths[0].sum(axis=0))
    rate = np.maximum(floor, now - stops[0].sum(axis=0))
    for _ in range(_ROUNDS):
        left, votes = stops[-1], np.zeros_like(stops[-1])
        for n in reversed(range(len(runs) - 1)):
            after = steps[n][1]
            left, votes = left[after].sum(axis=1), chances[n] + votes[after].sum(axis=1)
            go_on = (left + rate * votes < stops[n]) & (n + 1 < room)
            left, votes = np.where(go_on, left, stops[n]), votes * go_on
        reached = (now - left.sum(axis=0)) / (1 + votes.sum(axis=0))
        if (reached <= rate).all():
            break
        rate = np.maximum(rate, reached)
    return rate


@cache
def _steps(answers: int, depth: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each size of tally, its (O,) number of orders and its (O, A) successors."""
    counts, log_ways, starts = tallies(answers, depth + 1)
    sizes, ways = (np.split(each, starts[1:]) for each in (counts, np.exp(log_ways).round()))
    place = {tuple(tally): index for size in sizes for index, tally in enumerate(size)}
    votes = np.eye(answers, dtype=int)
    return [
        (ways[n], np.array([[place[tuple(tally + vote)] for vote in votes] for tally in sizes[n]]))
        for n in range(depth)
    ]
