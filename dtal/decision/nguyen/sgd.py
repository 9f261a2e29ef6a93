"""The classifier of Nguyen et al.: L1 logistic regression by SGD (equations 6-8).

scikit-learn does the fitting. `Sgd.steps` works out what its ``partial_fit`` would do for many
examples at once, which is what makes the look-ahead cheap.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse

from dtal.inference.isolation import in_float64
from dtal.inference.sparse import SparseMatrix

ALPHA = 1e-4
_INTERCEPT_DECAY = 0.01  # scikit-learn's damping of the intercept on sparse input
_CELLS = 1 << 22


def fit_sklearn(x: Any, labels: np.ndarray, weights: np.ndarray, seed: int) -> Any:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and voi can do without
    from sklearn.linear_model import SGDClassifier

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        classifier = SGDClassifier("log_loss", penalty="l1", alpha=ALPHA, random_state=seed % 2**32)
        return classifier.fit(x, labels, sample_weight=weights)


@dataclass(frozen=True, eq=False)
class Sgd:
    """A fitted classifier with C rows of weights: one for two classes, else one a class.

    Attributes:
        seen: the class indices that it was trained on, out of ``classes``.
        t: scikit-learn's count of updates, which sets the learning rate.
    """

    coef: np.ndarray
    intercept: np.ndarray
    t: float
    seen: np.ndarray
    classes: int

    @classmethod
    def of(cls, fitted: Any, classes: int) -> "Sgd":
        return cls(fitted.coef_, fitted.intercept_, fitted.t_, fitted.classes_, classes)

    def margins(self, x: Any) -> np.ndarray:
        return x @ self.coef.T + self.intercept

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        """(..., K) from margins (..., C), one against the rest."""
        chance = torch.sigmoid(torch.from_numpy(margins)).numpy()
        result = np.zeros((*chance.shape[:-1], self.classes))
        if len(self.coef) == 1:
            result[..., self.seen[0]], result[..., self.seen[1]] = (
                1 - chance[..., 0],
                chance[..., 0],
            )
        else:
            chance = np.maximum(chance, 1e-300)
            result[..., self.seen] = chance / chance.sum(axis=-1, keepdims=True)
        return result

    def predict(self, margins: np.ndarray) -> np.ndarray:
        if len(self.coef) == 1:
            return self.seen[(margins[..., 0] > 0).astype(int)]
        return self.seen[margins.argmax(axis=-1)]

    def steps(
        self, x: Any, labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One separate SGD step for each row of the CSR matrix ``x``.

        Returns:
            (nonzeros of x, C) the change of each weight that the row touches, and
            (rows, C) the change of the intercept.
        """
        first_rate = np.sqrt(1 / np.sqrt(ALPHA))
        rate = 1 / (ALPHA * (1 / (first_rate * ALPHA) + self.t - 1))
        targets = labels[:, None] == (self.seen[1:] if len(self.coef) == 1 else self.seen)
        chance = torch.sigmoid(torch.from_numpy(self.margins(x))).numpy()
        update = rate * weights[:, None] * (targets - chance)
        before = self.coef.T[x.indices]
        moved = before + np.repeat(update, np.diff(x.indptr), axis=0) * x.data[:, None]
        shrunk = np.sign(moved) * np.maximum(np.abs(moved) - rate * ALPHA, 0)
        return shrunk - before, _INTERCEPT_DECAY * update

    def learn(self, row: Any, label: int, weight: float) -> "Sgd":
        """The classifier after one more example."""
        change, shift = self.steps(row, np.array([label]), np.array([weight]))
        coef = self.coef.copy()
        coef[:, row.indices] += change.T
        return Sgd(coef, self.intercept + shift[0], self.t + 1, self.seen, self.classes)

    def risks(self, margins: np.ndarray, loss: np.ndarray) -> np.ndarray:
        """The expected loss of the predicted label (Algorithm 1, line 10)."""
        if len(self.coef) == 1:
            margin = torch.from_numpy(margins[..., 0])
            (a, b), (c, d) = loss[np.ix_(self.seen, self.seen)].tolist()
            chance = torch.sigmoid(margin)
            return torch.where(margin > 0, b + (d - b) * chance, a + (c - a) * chance).numpy()
        return (self.probabilities(margins) * loss.T[self.predict(margins)]).sum(axis=-1)

    def risks_after(
        self, pool: Any, x: Any, labels: np.ndarray, loss: np.ndarray, own: np.ndarray
    ) -> np.ndarray:
        """(rows of x,) the pool's total risk after a step on each labelled row of ``x``.

        ``own`` is each row's position in the pool, whose risk is left out, or -1.
        """
        totals, c = np.zeros(len(labels)), len(self.coef)
        step = max(_CELLS // (max(pool.shape[0], 1) * c), 1)
        margins = self.margins(pool)
        for start in range(0, len(labels) * bool(pool.shape[0]), step):
            part = slice(start, start + step)
            rows = x[part]
            change, shift = self.steps(rows, labels[part], np.ones(rows.shape[0]))
            touched, column = np.unique(rows.indices, return_inverse=True)
            dense = np.zeros((len(touched), rows.shape[0], c))
            dense[column, np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))] = change
            with in_float64():
                columns = SparseMatrix(sparse.csr_matrix(pool[:, touched]))
                moved = columns @ torch.from_numpy(dense).flatten(1)
            after = moved.numpy().reshape(pool.shape[0], -1, c)
            after += margins[:, None]
            after += shift
            risks = self.risks(after, loss)
            mine = risks[own[part], np.arange(rows.shape[0])] * (own[part] >= 0)
            totals[part] = risks.sum(axis=0) - mine
        return totals
