"""How far a model's chances of error are off, by the gold.

A model is held by its many votes, so it can stay at odds with its gold, and its draws close in
whether or not it is right. So among the items with one label, the log-odds x of an error get a
correction, which the gold fits:

    shift + slope · (x - the gold's mean x)

The gold also decides how large corrections are likely to be. A model that predicts it well is
trusted on the clear items, which the expert seldom sees. One that does not is doubted there too.
No such correction reaches a crowd that is unanimous and wrong: see `blind_spots`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit, softmax

from dtal.data.labels import NO_GOLD

# The model is about right, somewhat off or far off. Each has its prior chance, and the standard
# deviations of shift and slope, whose means are 0.
_CHANCES = np.array([0.7, 0.2, 0.1])
_SCALES = np.outer([0.2, 1.0, 2.5], [0.5, 0.3])
_SUREST = 4.0  # x stops here: a slope that was found on doubtful items does not hold far out
_EDGES = np.arange(-6, 4.1, 0.5)  # of bands of log-odds, whose items are corrected together
_BANDS = len(_EDGES) + 1
_LEAST = 1e-12  # no factor could raise a chance of 0
_NEWTON_STEPS = 50


@dataclass(frozen=True, eq=False)
class _Bands:
    """For K labels and B bands, the number of ``items``, and (S, K, B) their log-``odds``."""

    items: np.ndarray
    odds: np.ndarray

    @classmethod
    def of(cls, members: csr_array, wrong: np.ndarray) -> "_Bands":
        """``members`` is (K · B, N), and ``wrong`` (N, S) each item's chance of an error."""
        items = members.sum(axis=1).reshape(-1, _BANDS)
        chance = (members @ wrong).T.reshape(-1, *items.shape) / np.maximum(items, 1)
        return cls(items, logit(chance.clip(_LEAST, 1 - _LEAST)))

    @property
    def x(self) -> np.ndarray:
        return self.odds.clip(-_SUREST, _SUREST)

    def terms(self, centre: np.ndarray) -> np.ndarray:
        """(S, K, B, 2) what shift and slope multiply."""
        return np.stack([np.ones_like(self.odds), self.x - centre[..., None]], axis=-1)


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """The posterior of the corrections under each of S draws.

    Attributes:
        weights: (3, S) the chance of each scale.
        mode, precision: (3, S, K, 2) and (3, S, K, 2, 2) of shift and slope at each scale.
        odds, terms: (S, K, B) and (S, K, B, 2) of the items without gold.
        sums: (2, K, B, S, K true) of those items' probabilities, and of their squares.
        places: (2, N) each item's label and band.
    """

    weights: np.ndarray
    mode: np.ndarray
    precision: np.ndarray
    odds: np.ndarray
    terms: np.ndarray
    sums: np.ndarray
    places: np.ndarray

    @classmethod
    def of(
        cls, blind: np.ndarray, labels: np.ndarray, gold: np.ndarray, loss: np.ndarray
    ) -> "Discrepancy":
        """``blind`` (S, N, K) holds the class probabilities with each item's own gold left out."""
        (count, size, k), known = blind.shape, gold != NO_GOLD
        blind, labels = blind.clip(_LEAST, 1 - _LEAST), labels.copy()
        labels[known] = (blind[:, known].mean(axis=0) @ loss).round(9).argmin(axis=1)
        wrong = 1 - blind[:, np.arange(size), labels].T
        bands = expit(_EDGES).searchsorted(wrong.mean(axis=1))
        cells = labels * _BANDS + bands, np.arange(size)
        with_gold, without = (
            csr_array((among * 1.0, cells), (k * _BANDS, size)) for among in (known, ~known)
        )
        tried, left = _Bands.of(with_gold, wrong), _Bands.of(without, wrong)
        # The open items count as one more, for a label that has no gold.
        usual = (left.items * left.x).sum(axis=-1) / np.maximum(left.items.sum(axis=-1), 1)
        centre = ((tried.items * tried.x).sum(axis=-1) + usual) / (tried.items.sum(axis=-1) + 1)
        found = (with_gold @ (gold != labels)).reshape(k, _BANDS)
        chances = blind.swapaxes(0, 1).reshape(size, -1)
        sums = np.reshape([without @ chances, without @ chances**2], (2, k, _BANDS, count, k))
        posterior = _regression(tried.terms(centre), tried.odds, tried.items, found)
        return cls(*posterior, left.odds, left.terms(centre), sums, np.stack([labels, bands]))

    def errors(self) -> np.ndarray:
        """(S, K true, K labels) the open items' expected errors at the mean correction.

        The diagonal means nothing. Without gold, these are the model's own.
        """
        expected, _ = self._corrected(np.einsum("ms,mskc->skc", self.weights, self.mode)[None])
        return expected

    def sample(self, repeats: int) -> np.ndarray:
        """(2, repeats · S, K, K) `errors` under random corrections, then the chances' squares."""
        return self._corrected(self._random(repeats))

    def chances(self, blind: np.ndarray, rows: np.ndarray, repeats: int) -> np.ndarray:
        """(repeats · S, rows, K) open items' ``blind`` probabilities, as `sample` corrects them."""
        labels, bands = self.places[:, rows]
        chosen = np.eye(blind.shape[2])[labels]
        factors = self._factors(self._random(repeats))[..., labels, bands, None]
        errors = np.concatenate(blind[:, rows].clip(_LEAST) * (1 - chosen) * factors)
        errors /= np.maximum(errors.sum(axis=2, keepdims=True), 1)
        return errors + chosen * (1 - errors.sum(axis=2, keepdims=True)).clip(0)

    def _random(self, repeats: int) -> np.ndarray:
        """(repeats, S, K, 2) corrections from the posterior."""
        count = self.weights.shape[1]
        level = (np.arange(repeats * count).reshape(repeats, count) + 0.5) / (repeats * count)
        chosen = (level > self.weights.cumsum(axis=0)[:-1, None]).sum(axis=0), np.arange(count)
        root = np.linalg.cholesky(np.linalg.inv(self.precision))[chosen]
        # Many labels tend to be off the same way, and independent corrections would average out.
        # So K labels share all but 1 / (K - 1) of their noise, and two labels share none.
        # In the prior, sharing would also pool the gold, which flatters the fit that has seen it.
        rng, own = np.random.default_rng(1), 1 / (root.shape[2] - 1)
        noise = own**0.5 * rng.normal(size=root.shape[:-1])
        noise += (1 - own) ** 0.5 * rng.normal(size=(repeats, count, 1, 2))
        return self.mode[chosen] + np.einsum("rskcd,rskd->rskc", root, noise)

    def _factors(self, corrections: np.ndarray) -> np.ndarray:
        """(R, S, K, B), for ``corrections`` (R, S, K, 2)."""
        return expit(self.odds + (self.terms @ corrections[..., None])[..., 0]) / expit(self.odds)

    def _corrected(self, corrections: np.ndarray) -> np.ndarray:
        factor = self._factors(corrections)
        sums = np.einsum("prslb,plbsz->prszl", [factor, factor**2], self.sums, optimize=True)
        return sums.reshape(2, -1, *sums.shape[-2:])


def _regression(
    terms: np.ndarray, offset: np.ndarray, trials: np.ndarray, hits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Binomial regressions over the bands, at each scale: its chance, the modes and precisions."""
    prior = _SCALES[:, None, None] ** -2
    mode = np.zeros((len(prior), *offset.shape[:2], 2))
    for _ in range(_NEWTON_STEPS):
        odds = offset + (terms @ mode[..., None])[..., 0]
        chance = expit(odds)
        pull = ((hits - trials * chance)[..., None] * terms).sum(axis=-2) - prior * mode
        weighted = (trials * chance * (1 - chance))[..., None] * terms
        precision = weighted.swapaxes(-1, -2) @ terms + prior[..., None] * np.eye(2)
        step = np.linalg.solve(precision, pull[..., None])[..., 0]
        # Where the model is sure and wrong, a full step overshoots.
        mode = mode + step / np.maximum(np.abs(terms @ step[..., None]).max(axis=-2) / 2, 1)
        if np.abs(step).max() < 1e-3:
            break
    fit = (hits * odds - trials * np.logaddexp(0, odds)).sum(axis=-1)
    cost = (prior * mode**2 - np.log(prior)).sum(axis=-1) + np.linalg.slogdet(precision)[1]
    evidence = (fit - cost / 2).sum(axis=-1)
    return softmax(np.log(_CHANCES)[:, None] + evidence, axis=0), mode, precision
