"""Signs that a model does not fit a crowd. None of them needs the truth."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtri

from dtal.data.labels import NO_GOLD, LabelData
from dtal.inference.batch import Batch
from dtal.inference.copies import look_alikes
from dtal.inference.isolation import isolated
from dtal.inference.overruling import LEAST_ITEMS, PlainVote, compared
from dtal.inference.predictive import Predictive
from dtal.inference.sampling import sample_votes

NEXT_STEP = (
    "Do not rely on its probabilities yet. Have an expert label 50 random items and give them as "
    "gold, or compare it with other models by dtal.compare."
)
_BINS = 10
_LEAST_GOLD = 10
_FAR, _NEARLY_ALL = 0.3, 0.95
_SURER = 5  # how many clear votes a fit overrules for each error that it expects
_CHECKED_ITEMS, _CHECKED_CELLS, _REPLICATES = 1000, 100_000, 4
_MISPLACED, _CHANCE = 0.12, 1e-4  # any large crowd refutes any model, so the size counts too


def against_the_vote(data: LabelData, probabilities: np.ndarray) -> dict[str, str]:
    """How the model's likeliest classes depart from the plain vote, if they do, by kind."""
    if data.scores or data.panel is not None:  # the user has said that votes are not equal
        return {}
    rows = np.flatnonzero(data.vote_counts > 1)
    if len(drawn := compared(rows)) < len(rows):
        rows = np.append(drawn[data.gold[drawn] == NO_GOLD], rows[data.gold[rows] != NO_GOLD])
    tally, gold, probabilities = _tally(data, rows), data.gold[rows], probabilities[rows]
    plain = tally.argmax(axis=1)
    clear = 2 * tally[np.arange(len(rows)), plain] > data.vote_counts[rows]
    known, rows = clear & (gold != NO_GOLD), clear & (gold == NO_GOLD)
    if rows.sum() < LEAST_ITEMS:
        return {}
    if known.sum() >= _LEAST_GOLD and (wrong := (plain != gold)[known].mean()) >= _NEARLY_ALL:
        return {
            "corrections": f"it takes the gold for a fair check of the votes, and {wrong:.0%} of "
            "it is against them (if it has corrections alone, add the items that were found right)"
        }
    labels, votes = probabilities.argmax(axis=1)[rows], plain[rows]
    apart, top = (labels != votes).mean(), np.bincount(labels).argmax()
    if known.sum() >= _LEAST_GOLD and (plain != gold)[known].mean() > apart / 2:
        return {}  # the gold is against the vote as well
    ours, theirs = (labels == top).mean(), (votes == top).mean()
    if theirs == 1 and known.sum() < _LEAST_GOLD and (data.by_class().label == top).all():
        return {
            "unanimous": f"every vote is for the class {data.classes[top]!r}, so it cannot tell "
            "such a pool from annotators who never choose another"
        }
    if ours >= _NEARLY_ALL and 1 - theirs > 4 * (1 - ours) + _LEAST_GOLD / len(votes):
        return {
            "one class": f"it puts {ours:.0%} of the items with a clear vote in the class "
            f"{data.classes[top]!r}, where the plain vote puts {theirs:.0%}"
        }
    if apart > _FAR:
        return {
            "far": f"it differs from the plain vote on {apart:.0%} of the items with a clear one"
        }
    return {}


def _tally(data: LabelData, rows: np.ndarray) -> np.ndarray:
    """`LabelData.tally` of these distinct items only."""
    place, votes, k = np.full(len(data.items), -1), data.by_class(), len(data.classes)
    place[rows] = np.arange(len(rows))
    theirs = np.flatnonzero((place >= 0)[votes.item])
    cells = place[votes.item[theirs]] * k + votes.label[theirs]
    return np.bincount(cells, minlength=len(rows) * k).reshape(-1, k)


def against_caseloads(vote: PlainVote, probabilities: np.ndarray) -> dict[str, str]:
    if not vote.against_caseloads(probabilities):
        return {}
    return {
        "caseloads": "it takes annotators to be biased who may just have been given different "
        "classes, as when a sorted pool goes out in batches"
    }


def against_copies(data: LabelData, vote: PlainVote, probabilities: np.ndarray) -> dict[str, str]:
    """Two annotators who always agree look perfect, and a model follows them against the rest."""
    overruled, doubt = vote.overruled(probabilities).sum(), 1 - probabilities[vote.rows].max(axis=1)
    if overruled < max(_LEAST_GOLD, _SURER * doubt.sum()):
        return {}
    if (data.gold != NO_GOLD).sum() >= _LEAST_GOLD:
        return {}  # which has tested them
    twins = look_alikes(data, np.ones(len(data.annotators)))
    if not len(found := np.flatnonzero(twins >= 0)):
        return {}
    one, other = data.annotators[[found[0], twins[found[0]]]].tolist()
    return {
        "copies": f"it is sure enough to overrule clear votes, while {one!r} and {other!r} may be "
        "copies of each other (if so, declare them as a group)"
    }


def against_replicates(predictive: Predictive) -> dict[str, str]:
    """A quick form of `dtal.check_agreement`, on a sample of the items."""
    batch = predictive.batch
    counts = batch.vote_counts
    rows = np.flatnonzero(counts > 1)
    if len(rows) < LEAST_ITEMS:
        return {}
    size = np.clip(_CHECKED_CELLS // (counts[rows].mean() * batch.classes), 1, _CHECKED_ITEMS)
    rows = np.random.default_rng(0).choice(rows, min(int(size), len(rows)), replace=False)
    sample = replace(predictive, batch=batch.take(rows))
    observed, first = agreement_counts(sample, 1, 0)
    if abs(observed - first).sum() / (2 * len(rows)) < _MISPLACED / 2:
        return {}  # most fits pass so clearly that more replicates could not fail them
    observed, replicated = agreement_counts(sample, _REPLICATES, 0)
    expected = replicated.mean(axis=0)
    spread = (observed + replicated.sum(axis=0)) / _REPLICATES
    distance = ((observed - expected) ** 2 / (spread + 1)).sum()
    misplaced = abs(observed - expected).sum() / (2 * len(rows))
    if misplaced < _MISPLACED or chdtrc(len(observed) - 1, distance) > _CHANCE:
        return {}
    if _escalated(batch.take(compared(np.flatnonzero(counts)))):
        return {}
    return {
        "check": f"it fails its predictive check, as {misplaced:.0%} of the items have a level of "
        "agreement that it does not expect (see dtal.check_agreement)"
    }


def _escalated(batch: Batch) -> bool:
    """Whether votes seem to have decided how many an item got, as with a tie-breaker.

    A fit is none the worse for that, but its replicates keep each item's voters, and cannot match.
    """
    counts, tally = batch.vote_counts, batch.tally(batch.label)
    usual, several = counts == np.bincount(counts).argmax(), counts > 1
    agreement = (tally * (tally - 1)).sum(axis=1)[several] / (counts * (counts - 1))[several]
    return _apart(tally / counts[:, None], usual) or _apart(agreement, usual[several])


def _apart(values: np.ndarray, first: np.ndarray) -> bool:
    """Whether two groups of items differ in a mean, by much and beyond chance."""
    if min(first.sum(), (~first).sum()) < LEAST_ITEMS:
        return False
    gap = abs(values[first].mean(axis=0) - values[~first].mean(axis=0))
    error = values.std(axis=0) * np.sqrt(1 / first.sum() + 1 / (~first).sum())
    return bool((gap > np.maximum(_MISPLACED, -ndtri(_CHANCE) * error)).any())


def agreement_counts(
    predictive: Predictive, replicates: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """How many items have each level of agreement: (B,) observed, and (R, B) simulated."""
    batch, k = predictive.batch, predictive.batch.classes
    counts = batch.vote_counts
    bins = int(min(np.median(counts[counts > 1]), _BINS))

    def histogram(labels: np.ndarray) -> np.ndarray:
        tally = batch.tally(labels)[counts > 1]
        share = (tally[:, 1] if k == 2 else tally.max(axis=1)) / counts[counts > 1]
        return np.bincount(np.rint(share * bins).astype(int), minlength=bins + 1)

    draws = list(predictive.estimate.draws(replicates))
    with isolated(seed):
        crowds = (
            sample_votes(predictive.model, draws[i % len(draws)], batch) for i in range(replicates)
        )
        return histogram(batch.label), np.array([histogram(labels) for _, labels in crowds])


def message(signs: dict[str, str]) -> str:
    return f"The model may not fit this crowd: {', and '.join(signs.values())}. {NEXT_STEP}"
