"""Where a fit overrules a clear vote, and whether it has taken caseloads for biases in doing so."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dtal.data.labels import NO_GOLD
from dtal.inference.batch import Batch

LEAST_ITEMS = 30
_COMPARED_ITEMS = 20_000  # which give a share to within a hundredth
_SUSPECT = 0.01  # the mean `_excess` of a clear item
_UNSEEN = 5  # usual items that each caseload is taken to include


def compared(rows: np.ndarray) -> np.ndarray:
    """These items, or of very many a fixed sample."""
    if len(rows) <= _COMPARED_ITEMS:
        return rows
    return np.random.default_rng(0).choice(rows, _COMPARED_ITEMS, replace=False)


@dataclass(frozen=True, eq=False)
class PlainVote:
    """Items with two votes or more, or a sample of them.

    Attributes:
        rows, sample: their places in the pool, and their labels.
        tally: (n, K) their votes.
        clear: (n,) whether one has no gold, and over half of its votes for one class.
    """

    rows: np.ndarray
    sample: Batch
    tally: np.ndarray
    clear: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> "PlainVote":
        rows = compared(np.flatnonzero(batch.vote_counts > 1))
        sample = batch.take(rows)
        tally = sample.tally(sample.label)
        clear = (2 * tally.max(axis=1) > sample.vote_counts) & (sample.gold == NO_GOLD)
        return cls(rows, sample, tally, clear)

    def overruled(self, probabilities: np.ndarray) -> np.ndarray:
        """(n,) the clear items that the pool's (N, K) ``probabilities`` put in another class."""
        return self.clear & (probabilities[self.rows].argmax(axis=1) != self.tally.argmax(axis=1))

    def against_caseloads(self, probabilities: np.ndarray) -> bool:
        """Whether the overruled votes are mostly for the classes that their voters see most."""
        crowd, overruled = self.sample.crowd, self.overruled(probabilities)
        unequal = crowd.groups or len(crowd.stated)  # the user has said that votes are not equal
        limit = _SUSPECT * self.clear.sum()
        if unequal or self.clear.sum() < LEAST_ITEMS or overruled.sum() <= limit:
            return False
        labels = probabilities[self.rows].argmax(axis=1)
        ours, theirs = self._excess(overruled, np.stack([labels, self.tally.argmax(axis=1)]))
        return bool(theirs - ours > limit)

    def _excess(self, among: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """(R,) how much more than the usual share of ``classes`` (R, n) an item's voters see.

        It is summed over the items in ``among``. An annotator's caseload is read from the other
        votes on their other items, so that it is not their own bias.
        """
        batch, tally = self.sample, self.tally
        item, who, said = batch.item, batch.annotator, batch.leaning(batch.label)
        others, load = batch.vote_counts[item] - 1, np.bincount(who) - 1
        seen = sparse.coo_array((1 / others, (who, item)), (batch.annotators, len(batch))) @ tally
        np.subtract.at(seen, (who[said >= 0], said[said >= 0]), 1 / others[said >= 0])
        usual = seen.sum(axis=0) / len(item)
        item, who, said, others = (each[among[batch.item]] for each in (item, who, said, others))
        of = classes[:, item]
        elsewhere = seen[who, of] - (tally[item, of] - (said == of)) / others
        return (elsewhere - load[who] * usual[of]) / (load[who] + _UNSEEN) @ (1 / (others + 1))
