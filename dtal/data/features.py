"""Item features: scaled numbers and TF-IDF text, with a transform that serves new items."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dtal.data.limits import MAGNITUDE
from dtal.errors import InputError

COMPONENTS = 128
_TEXT_WEIGHT = 16  # beside numbers, text counts as at least this many columns
_VOCABULARY = 50_000
_SVD_ROWS = 20_000  # the reduction is learned from a sample, so that it scales with the pool
_TOKEN = re.compile(r"\w+")

Matrix = Any  # a dense array or a SciPy CSR matrix


@dataclass(frozen=True, eq=False)
class Transform:
    """The fitted map from an item table to a matrix whose rows have mean squared length 1.

    Attributes:
        numeric, text: the column names of each kind.
        offset, factor: numbers become (value - offset) * factor.
        terms, idf: the vocabulary, and each term's inverse document frequency.
        text_factor: the weight of the unit-length TF-IDF rows.
        centre, axes, variances: the principal components of the matrix.
        presence: whether those go by which words a text has, and not by how often.
        echo: what a word then gains for each further text column that has it, such as a title.
        bend: the weight of products of topics among the classifier's features.
        encoder: the user's fitted transformer, if it made the matrix. It is never stored.
    """

    numeric: np.ndarray
    text: np.ndarray
    offset: np.ndarray
    factor: np.ndarray
    terms: np.ndarray
    idf: np.ndarray
    text_factor: np.ndarray
    centre: np.ndarray = field(default_factory=lambda: np.empty(0))
    axes: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    variances: np.ndarray = field(default_factory=lambda: np.empty(0))
    encoder: Any = None
    presence: np.ndarray = field(default_factory=lambda: np.array(False))
    echo: np.ndarray = field(default_factory=lambda: np.array(0.0))
    bend: np.ndarray = field(default_factory=lambda: np.array(0.0))

    def __call__(self, table: Any) -> "Features":
        """Apply the transform to new items with the same columns."""
        if sparse.issparse(table):
            if table.shape[1] != len(self.factor) or len(self.text):
                raise InputError(
                    f"The new items have {table.shape[1]} feature columns, but the fit had "
                    f"{len(self.factor) + len(self.text)}."
                )
            if not self.offset.any():
                return Features(sparse.csr_matrix(_finite(table).multiply(self.factor)), self)
            table = table.toarray()
        table = pd.DataFrame(table).rename(columns=str)
        if missing := [str(c) for c in [*self.numeric, *self.text] if c not in table.columns]:
            raise InputError(f"The new items lack the feature columns {missing}.")
        counts = None
        if len(self.terms):
            counts = self._count(documents(table, self.text))
        echoes = self._echoes(table, counts)
        return Features(self._matrix(_numbers(table[list(self.numeric)]), counts), self, echoes)

    def _count(self, texts: list[str]) -> Matrix:
        return _counter(vocabulary=self.terms.tolist()).transform(texts)

    def _echoes(self, table: pd.DataFrame, counts: Matrix) -> Matrix:
        """`Features.echoes`. The longest column has what the others leave of ``counts``."""
        if not self.echo or len(self.text) < 2:
            return None
        columns = [documents(table, self.text[[i]]) for i in range(len(self.text))]
        columns.sort(key=lambda texts: sum(map(len, texts)))
        short = [self._count(texts) for texts in columns[:-1]]
        return sum(part.sign() for part in [*short, counts - sum(short)]) - counts.sign()

    def _matrix(self, numbers: np.ndarray, counts: Matrix) -> Matrix:
        from sklearn.preprocessing import normalize

        scaled = (numbers - self.offset) * self.factor
        if counts is None:
            return scaled
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        return sparse.hstack([scaled, normalize(counts) * float(self.text_factor)], format="csr")


@dataclass(frozen=True, eq=False)
class Features:
    """A feature matrix (N, D) and the transform that made it.

    With several text columns, ``echoes`` (N, terms) counts those beyond the first that have a term.
    """

    matrix: Matrix
    transform: Transform
    echoes: Matrix = None

    def reducible(self) -> Matrix:
        """The form of the matrix that the principal components are of."""
        from sklearn.preprocessing import normalize

        transform, numbers = self.transform, len(self.transform.numeric)
        if not transform.presence:
            return self.matrix
        words = self.matrix[:, numbers:].sign()
        if self.echoes is not None:
            words = words + self.echoes * float(transform.echo)
        words.data *= np.sqrt(transform.idf)[words.indices]
        parts = self.matrix[:, :numbers], normalize(words) * float(transform.text_factor)
        return sparse.hstack(parts, format="csr")

    @cached_property
    def components(self) -> np.ndarray:
        """Every principal component, with a mean squared row length of 1."""
        axes, matrix = self.transform.axes, self.reducible()
        components = np.asarray(matrix @ axes) - self.transform.centre @ axes
        return components / np.sqrt(self.transform.variances.sum())

    def _is_small(self, most: int) -> bool:
        return not sparse.issparse(self.matrix) and self.matrix.shape[1] <= most

    def dense(self, most: int = COMPONENTS) -> np.ndarray:
        """At most ``most`` centred columns: the scaled numbers, or else principal components."""
        if self._is_small(most):
            return self.matrix
        variances = self.transform.variances
        if most >= len(variances):
            return self.components
        return self.components[:, :most] * np.sqrt(variances.sum() / variances[:most].sum())

    def for_classifier(self) -> np.ndarray:
        """`dense`, with the weight of the text moved to its broad topics.

        A class is likelier to follow those than a narrow one, so each component's share of the
        text's variance is squared. Numbers keep their weight. A class is also often where two
        topics meet, so products of broad topics take the place of the narrowest ones.
        """
        transform = self.transform
        words = (transform.axes[len(transform.numeric) :] ** 2).sum(axis=0)
        if not transform.presence or not (topics := words * transform.variances).any():
            return self.dense()
        weights = abs(1 - words) + words * topics * topics.sum() / (topics @ topics)
        x = self.dense() * np.sqrt(weights)
        if not transform.bend:
            return x
        variances = weights * transform.variances / transform.variances.sum()
        return _with_products(x, variances, float(transform.bend))

    def names(self, most: int | None) -> list[str]:
        """The column names of ``dense(most)``, or of the whole matrix for None."""
        if most is None or self._is_small(most):
            words = [f"word:{term}" for term in self.transform.terms]
            return [*map(str, self.transform.numeric), *words]
        return [f"component {i + 1}" for i in range(len(self.transform.variances[:most]))]

    def take(self, rows: np.ndarray) -> "Features":
        """The features of some items."""
        echoes = None if self.echoes is None else self.echoes[rows]
        return Features(self.matrix[rows], self.transform, echoes)


def _with_products(x: np.ndarray, variances: np.ndarray, bend: float) -> np.ndarray:
    """The largest terms of the kernel x·x' + bend (x·x')², for centred, uncorrelated columns."""
    left, right = np.triu_indices(len(variances))
    sizes = np.append(variances, 2 * bend * variances[left] * variances[right])
    kept = np.sort(np.argsort(-sizes, kind="stable")[:COMPONENTS])
    plain, pairs = kept[kept < len(variances)], kept[kept >= len(variances)] - len(variances)
    left, right = left[pairs], right[pairs]
    products = x[:, left] * x[:, right] - (left == right) * variances[left]
    products *= np.sqrt(bend * (1 + (left != right)))
    return np.hstack([x[:, plain], products]) / np.sqrt(sizes[kept].sum())


def fit_features(table: Any) -> Features | None:
    """Learn a transform from a DataFrame, array or sparse matrix; None if nothing varies."""
    none = np.empty(0, dtype=str)
    if sparse.issparse(table):
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=False).fit(_finite(table))
        factor = (scaler.var_ > 0) / scaler.scale_ / np.sqrt(max((scaler.var_ > 0).sum(), 1))
        names = np.arange(table.shape[1]).astype(str)
        transform = Transform(names, none, 0 * factor, factor, none, np.empty(0), np.array(0.0))
        return _with_components(transform(table))

    table = pd.DataFrame(table).rename(columns=str)
    numeric = [c for c in table.columns if pd.api.types.is_numeric_dtype(table[c])]
    text = np.array([c for c in table.columns if c not in numeric], dtype=str)
    numbers = _numbers(table[numeric])
    varies = (numbers != numbers[:1]).any(axis=0) & (numbers.std(axis=0) > 0)
    numbers = numbers[:, varies]
    counts, terms, idf = _count_words(documents(table, text)) if len(text) else (None, none, [])
    text_weight = max(numbers.shape[1], _TEXT_WEIGHT) if len(terms) else 0
    total = numbers.shape[1] + text_weight
    if not total:
        return None
    transform = Transform(
        numeric=np.array(numeric, dtype=str)[varies],
        text=text if len(terms) else none,
        offset=numbers.mean(axis=0),
        factor=1 / (numbers.std(axis=0) * np.sqrt(total)),
        terms=terms,
        idf=np.asarray(idf, dtype=float),
        text_factor=np.array(np.sqrt(text_weight / total)),
        presence=np.array(len(terms) > 0),
        echo=np.array(1.0),
        bend=np.array(0.5),  # as in the series of exp(x·x')
    )
    echoes = transform._echoes(table, counts)
    return _with_components(Features(transform._matrix(numbers, counts), transform, echoes))


def embedded(matrix: Matrix, encoder: Any = None) -> Features | None:
    """Features from a ready matrix. Its columns are scaled together, and so keep their weights."""
    none, dense = np.empty(0, dtype=str), not sparse.issparse(matrix)
    offset = matrix.mean(axis=0) if dense else np.zeros(matrix.shape[1])
    centred = matrix - offset if dense else matrix
    size = np.sqrt(((centred if dense else centred.data) ** 2).sum() / matrix.shape[0])
    if not size > 0:
        return None
    names, factor = np.arange(len(offset)).astype(str), np.full(len(offset), 1 / size)
    transform = Transform(names, none, offset, factor, none, np.empty(0), np.array(0.0))
    return _with_components(Features(centred / size, replace(transform, encoder=encoder)))


def documents(table: pd.DataFrame, columns: np.ndarray) -> list[str]:
    """Each item's text columns, joined."""
    cells = table.rename(columns=str)[list(columns)].astype(object).fillna("").to_numpy()
    return [" ".join(map(str, row)) for row in cells]


def _counter(**options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(token_pattern=_TOKEN.pattern, dtype=np.float64, **options)


def _count_words(texts: list[str]) -> tuple[Matrix, np.ndarray, Any]:
    """Count the terms that two or more items share; one item's own term predicts nothing."""
    counter = _counter(min_df=2, max_features=_VOCABULARY)
    try:
        counts = counter.fit_transform(texts)
    except ValueError:  # scikit-learn's way to say that no term is left
        return None, np.empty(0, dtype=str), []
    counts.sort_indices()
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = 1 + np.log((1 + len(texts)) / (1 + frequency))
    return counts, counter.get_feature_names_out().astype(object), idf


def _numbers(table: pd.DataFrame) -> np.ndarray:
    numbers = table.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    bad = ~(abs(numbers) < MAGNITUDE)
    if bad.any():
        column = int(bad.any(axis=0).argmax())
        raise InputError(
            f"Feature {table.columns[column]!r} is not a finite number under {MAGNITUDE:g} for "
            f"item {table.index[bad[:, column].argmax()]!r}. Correct it or leave the column out."
        )
    return numbers


def _finite(matrix: Matrix) -> Matrix:
    matrix = sparse.csr_matrix(matrix, dtype=float)
    if not (abs(matrix.data) < MAGNITUDE).all():
        raise InputError(
            f"The sparse feature matrix holds NaN, infinity or a number over {MAGNITUDE:g}. "
            "Correct those cells."
        )
    return matrix


def _with_components(features: Features) -> Features | None:
    from sklearn.utils.extmath import randomized_svd

    some, items = features, features.matrix.shape[0]
    if items > _SVD_ROWS:
        some = features.take(np.random.default_rng(0).choice(items, _SVD_ROWS, replace=False))
    sample = some.reducible()
    centre = np.asarray(sample.mean(axis=0)).ravel()
    # Centring would make a sparse matrix dense, so take one spare axis and centre inside them.
    size = min(COMPONENTS + 1, *sample.shape)
    basis = randomized_svd(sample, size, n_iter=4, random_state=0)[2].T
    _, spread, rotation = np.linalg.svd(sample @ basis - centre @ basis, full_matrices=False)
    variances = spread[:COMPONENTS] ** 2 / sample.shape[0]
    keep = np.flatnonzero(variances > 1e-12)
    if not len(keep):
        return None
    axes = basis @ rotation[keep].T
    transform = replace(features.transform, centre=centre, axes=axes, variances=variances[keep])
    return replace(features, transform=transform)
