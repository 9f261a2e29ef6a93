"""A campaign's labels, in a form that goes back where the items came from."""

from pathlib import Path
from typing import Any

import pandas as pd

from dtal.campaign import pool, sheets
from dtal.campaign.books import Books
from dtal.campaign.ledger import Ledger
from dtal.errors import DataWarning, InputError, listing, warn
from dtal.io import outputs, ris
from dtal.io.columns import label_key
from dtal.io.delimited import write_csv
from dtal.io.values import label_index

_DECIDERS = {"votes": "votes", "undecided": "votes", "classifier": "classifier", "prior": "prior"}


def check_free(books: Books, path: Path, kind: str = "table") -> None:
    """Refuse to write over the campaign, its items' files, or answers that it lacks."""

    def all_told(file: Path) -> bool:
        table = sheets.read_answers(file, books.settings, {})
        with books.session(write=False):
            answers = books.reader([]).answers(table)
        counts = Ledger(books.ledger.events).tell(answers, books.settings.prices)
        return not counts["new"] + counts["corrected"]

    outputs.check_output(path, kind, all_told)
    with books.session(write=False):
        digests = {source["digest"] for source in pool.sources(books.store)} - {""}
    if pool.digest(path) in digests:
        raise InputError(
            f"{path} is where the items came from, and would be lost. Choose another name."
        )


def deciders(ledger: Ledger, sources: pd.Series) -> pd.Series:
    """Who decided each item: its experts by name, or what the model went by."""
    who = sources.map(_DECIDERS).astype(object)
    for item in ledger.gold:
        who.iloc[item] = "; ".join(map(sheets.expert_name, ledger.opinions.standing[item]))
    return who


def export(books: Books, path: Path, only: Any, item_columns: bool) -> int:
    check_free(books, path)
    is_ris = outputs.check_ending(path, ".ris") == ".ris"
    classes, index = books.settings.classes, label_index(books.settings.classes)
    if only is not None and label_key(only) not in index:
        raise InputError(f"{only!r} is not one of the classes {listing(classes, 12)}.")
    table = books.labels().reset_index()
    with books.session(write=False):
        own, merged = books.own_columns().iloc[: len(table)], pool.merged(books.store)
        records = pool.records(books.store) if is_ris else {}
    named = any(name for given in books.ledger.opinions.given.values() for name in given)
    if is_ris or item_columns or named:
        table["decided_by"] = deciders(books.ledger, table["source"])
    if merged:
        table["duplicates"] = pd.Series(list(merged)).groupby(list(merged.values())).agg("; ".join)
    if item_columns and not is_ris:
        table = sheets.beside(table, own)
    if only is not None:
        table = table[table["label"] == classes[index[label_key(only)]]]
    if is_ris:
        _write_ris(books, table, own, records, path)
    else:
        write_csv(table, path)
    return len(table)


def _write_ris(
    books: Books, table: pd.DataFrame, own: pd.DataFrame, records: dict[int, str], path: Path
) -> None:
    positive, classes = books.settings.positive, books.settings.classes
    if lacking := len(set(table.index) - set(records)):
        warn(
            f"The campaign does not have the original RIS fields of {lacking:,} item(s). Their "
            "records are made from the columns that it does have.",
            DataWarning,
        )
    if positive is None:
        message = "No class is named as positive, so ASReview will find no decision in the file."
        warn(message, DataWarning)
    decided = (
        (
            records.get(row) or ris.from_cells(item, own.iloc[row].dropna().to_dict()),
            None if positive is None else label == classes[positive],
            f"{label}, by {who}",
        )
        for row, item, label, who in table[["item", "label", "decided_by"]].itertuples()
    )
    ris.write_ris(decided, path)
