"""`read_labels`: votes, gold labels and items, joined by id."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dtal.data.features import embedded, fit_features
from dtal.data.labels import ANYONE, EXPERT, NO_GOLD, LabelData, source_of, with_known_annotators
from dtal.errors import DataWarning, InputError, listing, warn
from dtal.io import details, duplicates, embeddings, values
from dtal.io.cells import Column
from dtal.io.columns import check_roles
from dtal.io.items import read_items
from dtal.io.joining import add_gold, join, locate, positions, with_votes
from dtal.io.sheets import Sheet
from dtal.io.tables import Answers, read_gold, read_votes
from dtal.progress import working


@working("reading")
def read_labels(
    votes: Any = None,
    items: Any = None,
    gold: Any = None,
    *,
    classes: Sequence[Any] | None = None,
    columns: Mapping[str, str] | None = None,
    features: Any = None,
    weights: Any = None,
    scores: bool | None = None,
    ordered: bool = False,
    answers: Mapping[Any, Any] | None = None,
    vote_features: Sequence[str] | None = None,
    annotators: Any = None,
    missing: Sequence[Any] | None = None,
) -> LabelData:
    """Read a pool of items and its labels. docs/files.md has the formats and the rules.

    Args:
        votes: a path or DataFrame, long (item, annotator, label) or wide; an items ×
            annotators array with NaN for no vote; or a tuple of three arrays.
        items: a path or DataFrame of item ids with text or numeric columns. The rows of an
            array or sparse matrix are the items 0, 1, 2, ...
        gold: true labels, as a path or DataFrame (item, label), a mapping or an array.
        classes: all of the classes, in order. The default is the labels that occur.
        columns: column names for ``"item"``, ``"annotator"`` and ``"label"``, if unusual.
        features: the columns of ``items`` to learn from, by default all; or a scikit-learn
            transformer of them; or a matrix with a row for each of ``items``.
        weights: each item's weight in the likelihood, as a mapping or an array in pool order.
        scores: whether votes are real numbers, with 0 and 1 standing for the two classes. The
            default is yes if they take over ten values and not all are whole.
        ordered: whether the classes are a scale, in the order of ``classes``.
        answers: each answer that is not a class, and the class that it leans to, or None.
        vote_features: numeric columns of a long vote table, such as the seconds spent.
        annotators: a path or DataFrame of annotator ids, each with any of a stated ``accuracy``,
            a ``group`` that errs together, and covariates.
        missing: labels that mean no vote.

    Warns:
        DataWarning: for everything that was set aside or merged. ``notes`` keeps the texts.
    """
    columns = check_roles(columns)
    if votes is None and gold is None and items is None:
        raise InputError("There is nothing to read: give votes, items or gold labels.")
    notes, wanted = list[str](), tuple(map(str, details.as_names(vote_features)))
    expected = [*details.as_names(classes), *(answers or ()), *details.as_names(missing)]
    table = None if votes is None else read_votes(votes, columns, None, wanted, expected)
    if table is not None and (absent := [n for n in wanted if n not in table.cells]):
        raise InputError(f"{table.name} has no column {listing(absent)} for the vote features.")
    table = table and details.without_missing(table, details.as_names(missing))
    golds = [
        g for g in (table and table.gold, None if gold is None else read_gold(gold, columns)) if g
    ]
    golds = [details.without_missing(known, details.as_names(missing)) for known in golds]
    real = None if table is None or answers or ordered else values.as_scores(table, scores)
    if scores and (answers or ordered):
        raise InputError("Real-valued scores cannot have other answers or ordered classes.")
    tables, guessed = [t for t in (table, *golds) if t], classes is None and real is None
    classes = _classes(classes, tables, answers or {}, real, ordered)
    notes += values.doubts(classes, tables[0].name) if guessed else []
    like = details.declared(classes, ordered, answers, wanted, annotators, columns, notes)
    sheet, fitted = _items(items, features, columns, notes)
    pool, name = (None, "the items") if sheet is None else (sheet.frame.index, sheet.name)
    data = join(like, table, golds, pool, name, real)
    notes += data.notes
    notes += [] if like.roster is None else details.unlisted(like.roster, data.annotators)
    report(notes)
    if table is not None and table.layout and table.layout not in notes:
        notes.append(table.layout)
    return replace(
        with_known_annotators(data),
        features=fitted,
        table=None if sheet is None or sparse.issparse(items) else sheet.frame,
        weights=None if weights is None else _weights(weights, data.items),
        notes=tuple(notes),
    )


def _classes(
    given: Any, tables: list[Answers], answers: Mapping[Any, Any], real: Any, ordered: bool
) -> tuple[Any, ...]:
    if given is not None or real is not None:
        classes = values.check_classes((0, 1) if given is None else given)
        if real is not None and len(classes) != 2:
            raise InputError("Real-valued scores need two classes, which stand at 0 and at 1.")
        return classes
    if not tables:
        raise InputError("With no labels to go by, list the classes: classes=[...].")
    classes = values.find_classes(tables, answers)
    if ordered and pd.to_numeric(pd.Series(classes), errors="coerce").isna().any():
        raise InputError(
            f"The order of {listing(classes, 12)} is not known. List them from lowest to highest, "
            "with --classes or classes=[...]."
        )
    return classes


def _items(
    items: Any, features: Any, columns: Mapping[str, str], notes: list[str]
) -> tuple[Sheet | None, Any]:
    """The item table, and its features."""
    if items is None and embeddings.is_own(features):
        if hasattr(features, "fit"):
            raise InputError("A transformer needs the items table to transform. Give items=.")
        items = pd.DataFrame(index=getattr(features, "index", range(features.shape[0])))
    if items is None:
        return None, None
    sheet = read_items(items, columns, features)
    notes += sheet.notes + duplicates.noted(
        sheet.name, sheet.frame.index, duplicates.originals(sheet.frame)
    )
    if embeddings.is_own(features):
        matrix, encoder = embeddings.own_matrix(features, sheet)
        fitted = embedded(matrix, encoder)
    else:
        matrix = items if sparse.issparse(items) else values.feature_table(sheet, features)
        fitted = fit_features(matrix)
    if fitted is None and matrix.shape[1]:
        notes.append(
            f"{sheet.name}: no column varies or shares a word between items, so there are no "
            "features."
        )
    return sheet, fitted


def features_like(fitted: LabelData, sheet: Sheet, items: Any = None) -> Any:
    """The sheet's items under the feature transform of ``fitted``."""
    if fitted.features is None:
        return None
    transform = fitted.features.transform
    if sparse.issparse(items):
        return transform(items)
    if transform.encoder is not None:
        return transform(embeddings.own_matrix(transform.encoder, sheet)[0])
    wanted = [*transform.numeric.tolist(), *transform.text.tolist()]
    if wanted[0] == "0" and len(wanted) > len(sheet.frame.columns):
        raise InputError(
            f"The fit's features were a matrix of {len(wanted):,} columns. Give the new items as "
            "such a matrix; a saved file does not hold the transformer that made it."
        )
    return transform(values.feature_table(sheet, wanted, set(transform.numeric.tolist())))


def read_like(fitted: LabelData, items: Any, votes: Any) -> LabelData:
    """Read new items or votes with the classes and feature transform of ``fitted``."""
    if items is None and votes is None:
        raise InputError("Give the new items' features, their votes, or both.")
    sheet = None if items is None else read_items(items, {}, ())
    table = (
        None if votes is None else read_votes(votes, {}, None, fitted.vote_features, fitted.options)
    )
    real = values.as_scores(table, True) if table is not None and fitted.scores else None
    pool, name = (None, "the items") if sheet is None else (sheet.frame.index, sheet.name)
    data = join(fitted, table, [table.gold] if table and table.gold else [], pool, name, real)
    report([*(sheet.notes if sheet else ()), *data.notes])
    return replace(
        _known_as_in(fitted, data),
        features=None if sheet is None else features_like(fitted, sheet, items),
    )


def _known_as_in(fitted: LabelData, data: LabelData) -> LabelData:
    """Annotators that ``fitted`` knows get its ids, so that 7 and "7" are one annotator."""
    slots = fitted.annotators.astype(str).get_indexer(data.annotators.astype(str))
    ids = [
        fitted.annotators[s] if s >= 0 else a for s, a in zip(slots, data.annotators, strict=True)
    ]
    return replace(data, annotators=pd.Index(ids, dtype=object))


def with_labels(data: LabelData, votes: Any, gold: Any) -> LabelData:
    """The same pool with more votes and gold labels; see `Posterior.condition`."""
    notes: list[str] = []
    table = None if votes is None else read_votes(votes, {}, None, data.vote_features, data.options)
    golds = [table and table.gold, None if gold is None else read_gold(gold, {})]
    data = replace(data, gold=data.gold.copy())
    if table is not None:
        notes += table.notes
        item, names = positions(table, data.items, "the pool"), table.annotator.values
        sources = [source_of(str(name)) for name in names]
        source = np.array([*sources, ""])[table.annotator.codes]
        is_gold = (source == EXPERT) | (False if table.expert is None else table.expert)
        label = values.as_scores(table, True) if data.scores else None
        if label is None:
            label = values.encode_labels(table, data.classes, notes, data.answers)
            table.refuse(is_gold & (label >= len(data.classes)), "the expert must give a class.")
        elif is_gold.any():
            raise InputError("Beside real-valued scores, give the expert's labels as gold=.")
        add_gold(data, table, item, np.where(is_gold, label, NO_GOLD).astype(int), [])
        # Each unnamed vote counts as another person's, until the repeats have been dropped.
        who = np.array([*names, None], dtype=object)[table.annotator.codes]
        unnamed = np.flatnonzero(source == ANYONE)
        who[unnamed], who[is_gold] = [f"{ANYONE}#{row}" for row in unnamed], None
        label = np.where(is_gold, np.nan if data.scores else -1, label)
        new = with_votes(data, replace(table, annotator=Column.of(who)), item, label, notes)
        ids = [ANYONE if source_of(str(name)) == ANYONE else name for name in new.annotators]
        data = _merged(data, _known_as_in(data, replace(new, annotators=pd.Index(ids))))
    for known in filter(None, golds):
        notes += known.notes
        label = values.encode_labels(known, data.classes, notes)
        add_gold(data, known, positions(known, data.items, "the pool"), label, [])
    report(notes)
    return data


def _merged(old: LabelData, new: LabelData) -> LabelData:
    """Both sets of votes. A named annotator's new vote on an item replaces their old one."""
    added = new.annotators[~new.annotators.isin(old.annotators)].unique()
    ids = old.annotators.append(added) if len(added) else old.annotators
    who = ids.get_indexer(new.annotators)[new.annotator]
    again = np.isin(old.item * len(ids) + old.annotator, new.item * len(ids) + who)
    kept = old.take_votes(~again | (ids == ANYONE)[old.annotator])
    return replace(
        kept,
        annotators=ids,
        item=np.append(kept.item, new.item),
        annotator=np.append(kept.annotator, who),
        label=np.append(kept.label, new.label),
        vote_values=new.vote_values
        if kept.vote_values is None or new.vote_values is None
        else np.vstack([kept.vote_values, new.vote_values]),
    )


def report(notes: Sequence[str]) -> None:
    for note in notes:
        warn(note, DataWarning)


def _weights(given: Any, pool: pd.Index) -> np.ndarray:
    if isinstance(given, Mapping | pd.Series):
        given, weights = pd.Series(given), np.ones(len(pool))
        rows = locate(pool, given.index)
        if (rows < 0).any():
            raise InputError(
                f"There are weights for unknown items: {listing(given.index[rows < 0])}."
            )
        weights[rows] = given.to_numpy(dtype=float)
    else:
        weights = np.asarray(given, dtype=float)
    if weights.shape != (len(pool),) or not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(f"The weights must be {len(pool):,} finite numbers of 0 or more.")
    return weights
