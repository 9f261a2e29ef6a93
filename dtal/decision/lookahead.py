"""What the next few votes on an item are expected to be worth."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from dtal.inference.predictive import Belief

_OUTCOMES = 70  # with many classes, look fewer votes ahead
_CELLS = 1 << 20


@cache
def _outcomes(classes: int, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every tally (O, K) of 1 to ``depth`` votes, its log multiplicity, and each size's start."""
    tallies: list[np.ndarray] = []
    starts = []
    for size in range(1, depth + 1):
        more = list(combinations_with_replacement(range(classes), size))
        if tallies and len(tallies) + len(more) > _OUTCOMES:
            break
        starts.append(len(tallies))
        tallies += [np.bincount(votes, minlength=classes) for votes in more]
    counts = np.array(tallies)
    return counts, gammaln(counts.sum(1) + 1) - gammaln(counts + 1).sum(1), np.array(starts)


def look_ahead(
    belief: Belief,
    table: np.ndarray,
    context: np.ndarray,
    loss: np.ndarray,
    depth: int,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Enumerate the next votes on the items at ``rows``.

    Args:
        table: (C, K votes, K, G) p(vote | apparent class, item effect) in each context.
        context: (N,) each item's row of ``table``.
        loss: (K, K) indexed [true class, label].

    Returns:
        (rows, 1 + depth) the expected fall in the least expected loss after 0, 1, ... votes, and
        (rows,) the variance that one vote gives the class probabilities.
    """
    k, g = belief.states.shape[1:]
    counts, log_ways, starts = _outcomes(k, depth)
    gains, variance = np.zeros((len(rows), 1 + len(starts))), np.zeros(len(rows))
    step = max(_CELLS // (len(counts) * k * g), 1)
    for start in range(0, len(rows), step):
        part, block = slice(start, start + step), rows[start : start + step]
        contexts, row = np.unique(context[block], return_inverse=True)
        log_table = np.log(np.maximum(table[contexts], 1e-300))
        chance = np.exp(log_table.transpose(0, 2, 3, 1) @ counts.T + log_ways)  # (C, K, G, O)
        apparent = (belief.states[block][:, :, None] @ chance[row])[:, :, 0]
        joint = belief.meaning[block].transpose(0, 2, 1) @ apparent  # (rows, K true, O)
        now = joint[:, :, :k].sum(axis=2)
        after = np.add.reduceat((loss.T @ joint).min(axis=1), starts, axis=1)
        gains[part, 1:] = (now @ loss).min(axis=1)[:, None] - after
        first = joint[:, :, :k]
        squares = (first**2).sum(axis=1) / np.maximum(first.sum(axis=1), 1e-300)
        variance[part] = (squares.sum(axis=1) - (now**2).sum(axis=1)) / 2
    return np.where(gains > 1e-12, gains, 0.0), np.maximum(variance, 0)


def gain_per_vote(gains: np.ndarray, pending: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The best mean gain of a run of votes that follows the pending ones and fits the room."""
    run = np.arange(gains.shape[1]) - pending[:, None]
    base = np.take_along_axis(gains, np.minimum(pending, gains.shape[1] - 1)[:, None], axis=1)
    possible = (run > 0) & (run <= room[:, None])
    return np.where(possible, (gains - base) / np.maximum(run, 1), 0.0).max(axis=1)
