"""A random expert sample of the pool, for the classes' shares."""

import json

import numpy as np
import pandas as pd

from dtal.campaign import cache
from dtal.campaign.asking import ask_expert
from dtal.campaign.books import Books
from dtal.campaign.ledger import Event
from dtal.errors import DataWarning, InputError, warn

KIND = "survey"


def size_of(books: Books) -> int | None:
    """How many items the survey of this pool has drawn, if there is one."""
    event = books.ledger.latest.get(KIND)
    design = {} if event is None else event.details()
    return design["size"] if design.get("items") == len(books.items) else None


def start(books: Books, n: int) -> list[Event]:
    """Draw ``n`` more items. The first call fixes the probabilities and the order for all."""
    ledger, settings, before = books.ledger, books.settings, size_of(books)
    if settings.prices.expert is None:
        raise InputError("A survey needs an expert, and this campaign has none.")
    if n < 1:
        raise InputError(f"A survey samples 1 or more items, not {n}.")
    if before is None:
        unseen = np.setdiff1d(np.arange(len(books.items)), list(ledger.gold))
        order = np.random.default_rng([settings.seed, len(ledger.events), 3]).permutation(unseen)
        chances = books.view(books.loop()).probabilities[order]
        books.store.add_array(KIND, cache.packed({"order": order, "chances": chances}))
    sample = cache.unpacked(books.store.arrays(KIND)[-1])["order"][: (before or 0) + n].tolist()
    ledger.record(Event(KIND, note=json.dumps({"items": len(books.items), "size": len(sample)})))
    wanted = [item for item in sample if item not in ledger.gold]
    return ask_expert(ledger, wanted, settings.prices, KIND)


def share_table(books: Books, level: float) -> pd.DataFrame:
    """label, share, low and high. Gold from before the survey is counted as it is."""
    from dtal.decision.shares import shares

    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, not {level}.")
    if (size := size_of(books)) is None:
        raise InputError(
            "Shares need a random sample of the pool as it is now. Ask for one with dtal survey, "
            "or campaign.survey(n), and tell its answers."
        )
    design, classes = cache.unpacked(books.store.arrays(KIND)[-1]), books.settings.classes
    gold = books.ledger.gold_array(len(books.items))
    order = design["order"]
    answered = np.flatnonzero(gold[order[:size]] >= 0)
    if size and not len(answered):
        raise InputError("The survey has no answers yet. Tell them first.")
    earlier = np.delete(gold, order)
    known = np.bincount(earlier[earlier >= 0], minlength=len(classes))
    share = low = high = np.zeros(len(classes))
    if size:
        share, low, high = shares(design["chances"], answered, gold[order[answered]], level)
    # Those whom the expert left out may be any class, so the interval makes room for that.
    blank, disputed = 1 - len(answered) / max(size, 1) if size else 0, (earlier < 0).sum()
    if blank:
        warn(
            f"{size - len(answered):,} of the survey's {size:,} items have no answer. They could "
            "be of any class, which widens the intervals.",
            DataWarning,
        )
    totals = {
        "share": known + disputed * share + len(order) * share,
        "low": known + len(order) * low * (1 - blank),
        "high": known + disputed + len(order) * (high * (1 - blank) + blank),
    }
    return pd.DataFrame({"label": classes} | {k: v / len(gold) for k, v in totals.items()})
