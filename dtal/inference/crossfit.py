"""The classifier behind ``features = "held-out"``.

It is a logistic regression for each class against the rest, trained on what the annotator
model makes of each item's labels. A Laplace approximation integrates its weights, sets their
scale by the evidence, and gives each item's leave-one-out logit in closed form. That scale never
reaches 0, so the logits of useless features are noise, and all are shrunk by their `_credence`.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, logsumexp, softmax

_SCALE = 3.0  # the prior median of the standard deviation of an item's log-odds
_SCALE_COUNT = 4.0  # how many well-determined weights that belief is worth
_INTERCEPT_PRECISION = 0.1
_CREDENCES = np.linspace(0, 1, 5)
_CHANCES = 0.15, 0.1, 0.1, 0.1, 0.55  # their prior: most features that people give are of use


@dataclass(frozen=True, eq=False)
class Classifier:
    """C one-against-rest classifiers; C is 1 for two classes.

    Attributes:
        weights: (C, D + 1), with the intercept last.
        covariance: (C, D + 1, D + 1) their posterior covariance.
        scale: (C,) their prior standard deviation.
        credence: a factor for all logits, from 0 to 1.
    """

    weights: np.ndarray
    covariance: np.ndarray
    scale: np.ndarray
    credence: np.ndarray = field(default_factory=lambda: np.array(1.0))

    @classmethod
    def from_prior(cls, features: int, classes: int, rng: np.random.Generator) -> "Classifier":
        """Weights drawn from their prior and then known, with no intercept."""
        count = 1 if classes == 2 else classes
        weights = np.pad(rng.normal(0, _SCALE, (count, features)), ((0, 0), (0, 1)))
        return cls(weights, np.zeros((count, features + 1, features + 1)), np.full(count, _SCALE))

    def logits(self, x: np.ndarray) -> np.ndarray:
        """(N, K) logits for items that were not trained on."""
        return self.credence * _class_logits(*self._moments(x), self.weights[:, -1])

    def _moments(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        design = _design(x)
        variance = [np.einsum("nd,nd->n", design @ c, design) for c in self.covariance]
        return design @ self.weights.T, np.column_stack(variance)


def cross_fit(
    x: np.ndarray,
    evidence: np.ndarray,
    prior: np.ndarray,
    counts: np.ndarray,
    start: Classifier | None,
) -> tuple[Classifier, np.ndarray]:
    """Train on the items with labels, and return (N, K) logits that leave each item out.

    Args:
        x: (N, D) centred features.
        evidence: (N, K) log p(an item's labels | z), constant for an item with none.
        prior: (N, K) the current log p(z | x), which weighs the classes within "the rest".
        counts: (N,) each item's weight in the likelihood.
        start: an earlier classifier to start from.
    """
    k = evidence.shape[1]
    rows = np.flatnonzero(np.ptp(evidence, axis=1) > 1e-9)
    design, fits = _design(x[rows]), []
    for column, target in enumerate([1] if k == 2 else range(k)):
        rest = np.ix_(rows, np.arange(k) != target)
        against = logsumexp((evidence + prior)[rest], axis=1) - logsumexp(prior[rest], axis=1)
        ratio = np.clip(evidence[rows, target] - against, -30, 30)
        if start is None:
            weights, scale = np.zeros(design.shape[1]), _SCALE
            share = np.exp(prior[:, target]).mean()
            weights[-1] = np.log(share / (1 - share))
        else:
            weights, scale = start.weights[column], start.scale[column]
        fits.append(_laplace(design, ratio, counts[rows], weights, scale))
    weights, covariance, scales, slope, curvature = map(np.array, zip(*fits, strict=True))
    classifier = Classifier(weights, covariance, scales)
    mean, variance = classifier._moments(x)
    variance[rows] /= np.maximum(1 - variance[rows] * curvature.T, 0.05)
    mean[rows] -= variance[rows] * slope.T
    logits = _class_logits(mean, variance, weights[:, -1])
    if len(rows):
        shares = np.exp(prior[rows]).mean(axis=0)
        credence = _credence(logits[rows], evidence[rows], shares, counts[rows])
        classifier = replace(classifier, credence=np.array(credence))
    return classifier, classifier.credence * logits


def _credence(
    logits: np.ndarray, evidence: np.ndarray, shares: np.ndarray, counts: np.ndarray
) -> float:
    """The posterior mean of a factor for held-out logits, by how well they predict the labels."""
    logits, likelihood, fits = logits.T.copy(), softmax(evidence.T.copy(), axis=0), []
    for factor in _CREDENCES:
        chances = softmax(factor * logits, axis=0) + 1e-300
        for _ in range(4):  # keep the classes' shares, or those would decide
            chances *= (shares / chances.mean(axis=1))[:, None]
            chances /= chances.sum(axis=0)
        fits.append(counts @ np.log((chances * likelihood).sum(axis=0) + 1e-300))
    return float(softmax(np.log(_CHANCES) + fits) @ _CREDENCES)


def _design(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, np.ones(len(x))])


def _class_logits(mean: np.ndarray, variance: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """What the features add to the intercept, shrunk by the weights' uncertainty."""
    logits = (mean - intercept) / np.sqrt(1 + np.pi * variance / 8)
    return logits * [-0.5, 0.5] if logits.shape[1] == 1 else logits


def _laplace(
    design: np.ndarray, ratio: np.ndarray, counts: np.ndarray, weights: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray, np.ndarray]:
    """Newton's method on Σ log(p e^ratio + 1 - p), with MacKay's update of the scale."""
    size = design.shape[1]

    def objective(w: np.ndarray) -> float:
        f = design @ w
        return counts @ (np.logaddexp(0, f + ratio) - np.logaddexp(0, f)) - precision @ w**2 / 2

    for _ in range(30):
        precision = np.append(np.full(size - 1, scale**-2.0), _INTERCEPT_PRECISION)
        f = design @ weights
        before, after = expit(f), expit(f + ratio)
        slope = counts * (after - before)
        curvature = counts * np.maximum(before * (1 - before) - after * (1 - after), 0)
        root = design * np.sqrt(curvature)[:, None]
        covariance = cho_solve(cho_factor(root.T @ root + np.diag(precision)), np.eye(size))
        gradient = design.T @ slope - precision * weights
        step = covariance @ gradient
        determined = (1 - np.diag(covariance)[:-1] / scale**2).sum()
        spread = (weights + step)[:-1] @ (weights + step)[:-1] + _SCALE_COUNT * _SCALE**2
        new_scale = np.sqrt(spread / (determined + _SCALE_COUNT))
        if gradient @ step < 0.01 and abs(np.log(new_scale / scale)) < 0.02:
            break
        current = objective(weights)
        while objective(weights + step) < current and np.abs(step).max() > 1e-8:
            step /= 2
        weights, scale = weights + step, float(np.clip(new_scale, scale / 1.5, scale * 1.5))
    return weights, covariance, scale, slope, curvature
