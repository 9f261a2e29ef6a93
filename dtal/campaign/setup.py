"""A new campaign: checked whole, and then stored."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from dtal.campaign import pool, sheets
from dtal.campaign.cache import packed
from dtal.campaign.ledger import Event, Ledger
from dtal.campaign.loop import check_terms
from dtal.campaign.settings import Settings
from dtal.campaign.store import Store
from dtal.data import limits
from dtal.data.loss import Loss
from dtal.decision.prices import check_amount
from dtal.errors import DataWarning, InputError, warn
from dtal.io import details, embeddings, values
from dtal.io.files import replacing
from dtal.io.reading import report
from dtal.io.sheets import Sheet
from dtal.io.tables import read_gold
from dtal.progress import working

# The default needs no checks, and naming it like this spares `init` the wait for torch.
DEFAULT_POLICY = {"class": "Voi", "fields": {"model": None}}


def with_features(settings: Settings, items: Any, sheet: Sheet, features: Any) -> Settings:
    if embeddings.is_own(features) or sparse.issparse(items):
        return replace(settings, matrix="embedding" if embeddings.is_own(features) else "sparse")
    table = values.feature_table(sheet, features)
    numeric = [column for column in table.columns if table[column].dtype.kind == "f"]
    return replace(settings, numeric=numeric, text=[c for c in table.columns if c not in numeric])


def with_declarations(
    settings: Settings, columns: Mapping[str, str], notes: list[str], **declared: Any
) -> Settings:
    like = details.declared(settings.classes, columns=columns, notes=notes, **declared)
    plain = {name: getattr(like, name) for name in ("ordered", "answers", "leans", "vote_features")}
    tables = {"roster": like.roster, "panel": like.panel}
    plain |= {name: table.to_dict("split") for name, table in tables.items() if table is not None}
    return replace(settings, **plain)


@working("storing")
def create(
    path: Any,
    settings: Settings,
    budget: float,
    items: tuple[Any, Sheet, Any, bool],
    labels: tuple[Any, Any],
    parts: tuple[Any, Any, Any],
    columns: Mapping[str, str],
    notes: list[str],
) -> Store:
    """Write a new campaign. The file appears only once it is complete.

    Args:
        items: their source, their sheet, their own features, and whether to merge duplicates.
        labels: the votes and the gold to start from.
        parts: the policy, the model and the prior.
    """
    check_amount(budget, "The budget")
    if path is not None and Path(path).exists():
        raise InputError(
            f"{path!s} exists already, and a campaign is never overwritten. Choose another name."
        )
    if len(settings.classes) == 2 and settings.loss == Loss() and settings.positive is None:
        notes.append("No class is named as positive, so both kinds of error cost 1.")
    policy, model, prior = parts
    if not (isinstance(policy, str) and policy == "voi" and model is None and prior is None):
        from dtal.campaign.policy_state import describe_policy
        from dtal.decision.catalogue import resolve_policy

        policy = resolve_policy(policy, model)
        settings = replace(settings, policy=describe_policy(policy))

    def fill(store: Store) -> Store:
        with store.transaction(write=True):
            store.initialise(settings.write())
            source, sheet, features, merge = items
            ids = pool.add(store, settings, pd.Index([]), source, sheet, features, merge, notes)
            _check(store, settings, ids, policy, prior)
            ledger = Ledger([Event("budget", amount=float(budget))])
            _start(ledger, settings, ids, pool.merged(store), labels, columns, notes)
            store.append(0, ledger.events)
        report(notes)
        return store

    if path is None:
        return fill(Store(None, new=True))
    _set_journals_aside(Path(os.path.realpath(path)))
    with replacing(Path(path), new=True) as scratch:
        store = Store(scratch, new=True)
        try:
            fill(store)
        finally:
            store.close()
    return Store(Path(path))


def _check(store: Store, settings: Settings, ids: pd.Index, policy: Any, prior: Any) -> None:
    """Refuse a model or prior that cannot work on this pool, and store the prior."""
    data, model = settings.pool(ids), getattr(policy, "model", None)
    if model is not None:
        features = pool.fitted(pool.raw_features(store, settings, ids), settings)
        data = replace(data, features=features, table=pool.cells(store, ids))
    if prior is not None:
        from dtal.inference.earlier import after, record_of
        from dtal.inference.resolving import model_for
        from dtal.inference.storage import pack_earlier

        data = after(earlier := record_of(prior), data, model_for(data, model))
        store.add_array("prior", packed(pack_earlier(earlier)))
    check_terms(data, model, settings.loss, settings.prices)


def _start(
    ledger: Ledger,
    settings: Settings,
    ids: pd.Index,
    merged: Mapping[str, int],
    labels: tuple[Any, Any],
    columns: Mapping[str, str],
    notes: list[str],
) -> None:
    votes, gold = labels
    reader = sheets.Reader(settings, ids, merged, notes)
    tables = [] if votes is None else [(sheets.read_answers(votes, settings, columns), False)]
    tables += [] if gold is None else [(read_gold(gold, columns), True)]
    answers = [
        answer
        for table, is_gold in tables
        for answer in reader.answers(details.without_missing(table, settings.missing), is_gold)
    ]
    reader.check_gold(answers, " and ".join(table.name for table, _ in tables))
    ledger.tell(answers, settings.prices, free=True)
    check_size(ledger, settings, len(ids))


def check_size(ledger: Ledger, settings: Settings, items: int) -> None:
    """What is accepted must stay small enough to fit, and so to export."""
    known = {str(annotator.name) for annotator in settings.prices.annotators}
    known |= {who for table in (settings.roster, settings.panel) if table for who in table["index"]}
    limits.check_job(items, len(known | set(ledger.annotators)), len(settings.options))


def _set_journals_aside(path: Path) -> None:
    """SQLite would play an earlier file's journal into a new one of the same name."""
    for suffix in ("-journal", "-wal", "-shm"):
        if (stale := Path(f"{path}{suffix}")).exists():
            aside = stale.rename(f"{stale}.{uuid.uuid4().hex[:8]}.old")
            warn(
                f"{stale} was left by an earlier campaign of this name, and is now {aside.name}. "
                f"If you moved that campaign, put this beside it as NAME{suffix} first.",
                DataWarning,
            )
