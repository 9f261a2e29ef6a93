"""Tables of votes and gold labels, joined by id into one pool."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dtal.data.labels import NO_GOLD, LabelData
from dtal.errors import InputError, listing
from dtal.io import details, values
from dtal.io.delimited import unguard
from dtal.io.tables import Answers


def locate(pool: pd.Index, ids: pd.Index) -> np.ndarray:
    """Each id's position in the pool, or -1. A number matches its text, as does a guarded id."""
    if pool.dtype.kind in "iu" and ids.dtype.kind in "iu":
        return pool.get_indexer(ids)
    known, text = pool.astype(str), ids.astype(str)
    if known.has_duplicates:
        raise InputError(
            f"The ids {listing(known[known.duplicated()])} occur both as text and as numbers."
        )
    found = known.get_indexer(text)
    if (lost := found < 0).any():
        found[lost] = known.get_indexer(text[lost].map(unguard))
    return found


def join(
    like: LabelData,
    votes: Answers | None,
    golds: list[Answers],
    pool: pd.Index | None,
    pool_name: str,
    real: np.ndarray | None,
) -> LabelData:
    """A pool with the classes and declarations of ``like``. ``real`` are the votes as scores."""
    tables = [table for table in (votes, *golds) if table is not None]
    notes, classes = [note for table in tables for note in table.notes], like.classes
    if pool is None:
        pool = tables[0].item.values
        for table in tables[1:]:
            pool = pool.append(table.item.values[locate(pool, table.item.values) < 0])

    data = emptied(like, pool)
    if votes is not None:
        labels = values.encode_labels(votes, classes, notes, like.answers) if real is None else real
        data = with_votes(data, votes, positions(votes, pool, pool_name), labels, notes)
    for table in golds:
        labels = values.encode_labels(table, classes, notes)
        add_gold(data, table, positions(table, pool, pool_name), labels, notes)
    return replace(data, notes=tuple(notes))


def emptied(like: LabelData, items: pd.Index) -> LabelData:
    """Items with no labels or features, under the same declarations."""
    return replace(
        LabelData.empty(items, like.classes),
        **{name: getattr(like, name) for name in ("ordered", "answers", "leans", "vote_features")},
        roster=like.roster,
        panel=like.panel,
    )


def positions(table: Answers, pool: pd.Index, pool_name: str) -> np.ndarray:
    if table.item.values is pool:
        return table.item.codes
    found = locate(pool, table.item.values)[table.item.codes]
    if (found < 0).any():
        item = table.item.values[table.item.codes[found.argmin()]]
        table.refuse(found < 0, f"the item {str(item)!r} is not in {pool_name}. Add it there.")
    return found


def with_votes(
    data: LabelData, table: Answers, item: np.ndarray, label: np.ndarray, notes: list[str]
) -> LabelData:
    given = ~np.isnan(label) if label.dtype.kind == "f" else label >= 0
    who = table.annotator.codes
    table.refuse(given & (who < 0), "the annotator is blank. Fill it in or delete the row.")
    if (blank := ~given & (who >= 0)).any():
        notes.append(
            f"{table.name}: {blank.sum():,} blank label(s) are not votes, "
            f"on row(s) {listing(table.rows[blank])}."
        )
    rows, known = table.rows, details.vote_values(table, data.vote_features, given, notes)
    known = None if known is None else known[given]
    if not given.all():
        item, who, label, rows = item[given], who[given], label[given], rows[given]
    pairs = item * len(table.annotator.values) + who
    ordered = np.sort(pairs.astype(np.min_scalar_type(pairs.max(initial=0))))  # twice as quick
    if (ordered[1:] == ordered[:-1]).any():
        earlier = pd.Index(pairs).duplicated(keep="last")
        _, first = np.unique(pairs[earlier], return_index=True)
        repeats = [
            f"{table.annotator.values[who[i]]} on {data.items[item[i]]}"
            for i in np.flatnonzero(earlier)[first[:5]]
        ]
        notes.append(
            f"{table.name}: an annotator voted more than once on {len(first):,} item(s): "
            f"{listing(repeats)}. The last vote counts, so row(s) {listing(rows[earlier])} do not. "
            "If they are different people's votes, give each its own annotator name."
        )
        item, who, label = item[~earlier], who[~earlier], label[~earlier]
        known = None if known is None else known[~earlier]
    # Sorted annotators make a fit independent of the order of the rows.
    used = np.flatnonzero(np.bincount(who, minlength=len(table.annotator.values)))
    ids = table.annotator.values[used]
    order = (ids if ids.dtype.kind in "iuf" else ids.astype(str)).argsort()
    slot = np.zeros(len(table.annotator.values), dtype=int)
    slot[used[order]] = np.arange(len(used))
    return replace(
        data, annotators=ids[order], item=item, annotator=slot[who], label=label, vote_values=known
    )


def add_gold(
    data: LabelData, table: Answers, item: np.ndarray, label: np.ndarray, notes: list[str]
) -> None:
    given = label >= 0
    before = data.gold[item]
    data.gold[item[given]] = label[given]
    clash = given & ((data.gold[item] != label) | ((before != NO_GOLD) & (before != label)))
    if clash.any():
        name = str(data.items[item[clash.argmax()]])
        table.refuse(clash, f"the item {name!r} has two different gold labels. Keep one.")
    if not given.all() and table.name != "the gold table":
        notes.append(
            f"{table.name}: {(~given).sum():,} blank label(s) are not gold, "
            f"on row(s) {listing(table.rows[~given])}."
        )
    if not len(data.item) or data.scores:
        return
    if len(unvoted := data.items[np.unique(item[given & (data.vote_counts[item] == 0)])]):
        notes.append(
            f"{table.name}: {len(unvoted):,} gold item(s) have no votes: {listing(unvoted)}."
        )
    if unused := [data.classes[k] for k in np.setdiff1d(label[given], data.by_class().label)]:
        notes.append(f"{table.name}: no annotator used the gold class(es) {listing(unused)}.")
