"""How good the labels are, by the model."""

import numpy as np

from dtal.data.labels import NO_GOLD, unpicked_gold
from dtal.decision.blind_spots import with_blind_spots
from dtal.decision.discrepancy import Discrepancy
from dtal.decision.policy import Assessment

_SAMPLES = 640


def expected_quality(
    assessment: Assessment, positive: int | None, level: float = 0.9
) -> dict[str, float | None]:
    """The expected loss, recall and precision, each with an interval.

    Each is the model's expectation, corrected by how far the gold shows it to be off. The intervals
    come from the belief's draws, the doubt about that correction, and the chance in each item's
    class. If the expert's random sample refutes the model, the loss's interval reaches that
    sample's estimate. Recall and precision are None until there is a label.
    """
    labels, loss, data = assessment.labels, assessment.state.loss, assessment.state.data
    if not len(data.item) and (unpicked_gold(data) == NO_GOLD).all():
        positive = None
    chosen = np.eye(len(loss))[labels]
    if (blind := assessment.without_own_gold()) is None:
        by_class = assessment.probabilities.T[None]
        errors, sums = by_class @ chosen, np.stack([by_class, by_class**2]) @ chosen
    else:
        errors = Discrepancy.of(blind[0][None], labels, unpicked_gold(data), loss).errors()
        draws, doubt = _doubted(assessment, blind[1])
        sums = doubt.sample(-(-_SAMPLES // len(draws)))
    centre = _measures(_confusions(errors[0], chosen), loss, positive)
    sample = _measures(_confusions(_possible(*sums), chosen), loss, positive)
    result: dict[str, float | None] = {}
    for name, mean, values in zip(
        ("expected_loss", "recall", "precision"), centre, sample, strict=True
    ):
        values = values[~np.isnan(values)]
        low, high = interval(values, level) if len(values) else (mean, mean)
        bounds = {"": mean, "_low": min(low, mean), "_high": max(high, mean)}
        result |= {name + end: None if np.isnan(mean) else float(v) for end, v in bounds.items()}
    if (found := assessment.measurement) is not None and found.surprising:
        measured = assessment.expected_loss + found.excess
        result["expected_loss_high"] = max(result["expected_loss_high"] or 0.0, measured)
    return result


def possible_chances(assessment: Assessment, rows: np.ndarray, count: int) -> np.ndarray | None:
    """(at least ``count``, rows, K) class probabilities, with all the doubt of `expected_quality`.

    They go through the belief's draws in turn. None for a policy that gold does not correct.
    """
    if (blind := assessment.without_own_gold()) is None:
        return None
    (draws, doubt), gold = _doubted(assessment, blind[1]), assessment.state.data.gold
    chances = doubt.chances(draws, rows, -(-count // len(draws)))
    return np.where(gold[rows, None] == NO_GOLD, chances, np.eye(draws.shape[2])[gold[rows]])


def _doubted(assessment: Assessment, draws: np.ndarray) -> tuple[np.ndarray, Discrepancy]:
    """The draws with blind spots, and how far the gold shows those to be off."""
    data = assessment.state.data
    doubted = with_blind_spots(draws, gold := unpicked_gold(data))
    if data.picked is not None:  # such gold tests nothing: its items are simply sure
        doubted = np.where((gold == data.gold)[:, None], doubted, draws)
    return doubted, Discrepancy.of(doubted, assessment.labels, gold, assessment.state.loss)


def interval(values: np.ndarray, level: float) -> tuple[float, float]:
    """The central interval, except that what ties keep one tail from leaving out, the other does.

    A few errors make a coarse distribution. From a loss of 0, a central interval would hold 95%.
    """
    values, spare = np.sort(values), int(round((1 - level) * len(values), 9))
    below = int((values < values[spare // 2]).sum())
    above = int((values > values[-1 - spare // 2]).sum())
    choices = [(values[out], values[out - spare - 1]) for out in (below, spare - above)]
    return min(choices, key=lambda ends: ends[1] - ends[0])


def _possible(mean: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """(samples, K true, K labels) possible counts, from each draw's summed chances and squares.

    Within a draw a count is a sum of independent trials, and is drawn from the binomial with
    its mean and variance.
    """
    trials = np.ceil(mean**2 / np.maximum(squares, 1e-300) - 1e-6)
    chance = np.minimum(mean / np.maximum(trials, 1), 1)
    size = -(-_SAMPLES // len(mean)), *mean.shape
    return np.concatenate(np.random.default_rng(0).binomial(trials.astype(int), chance, size))


def _confusions(errors: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The counts (..., K true, K labels) in which the right labels are what the errors leave."""
    eye = np.eye(chosen.shape[1])
    errors = errors * (1 - eye)
    return errors + eye * np.maximum(chosen.sum(axis=0) - errors.sum(axis=-2), 0)[..., None, :]


def _measures(counts: np.ndarray, loss: np.ndarray, positive: int | None) -> list[np.ndarray]:
    """Loss, recall and precision from counts (..., K true, K labels); NaN where undefined."""
    total = (counts * loss).sum(axis=(-2, -1))
    if positive is None:
        return [total, total * np.nan, total * np.nan]
    found = counts[..., positive, positive]
    with np.errstate(invalid="ignore"):
        return [
            total,
            found / counts[..., positive, :].sum(-1),
            found / counts[..., positive].sum(-1),
        ]
