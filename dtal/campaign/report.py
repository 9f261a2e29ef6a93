"""`Campaign.report`: one page for a co-author or referee. Its words are in report.html."""

import base64
import io
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from dtal.analysis import plots
from dtal.campaign import exporting, pool, sheets, survey
from dtal.campaign.books import Books
from dtal.campaign.ledger import Ledger
from dtal.campaign.status import summarise
from dtal.data.labels import EXPERT, source_of
from dtal.decision.bounds import rounded_down
from dtal.decision.policy import Assessment, Memory
from dtal.decision.quality import expected_quality
from dtal.errors import DataWarning, InputError
from dtal.io.files import replacing
from dtal.progress import counted
from dtal.version import VERSION

_EARLIER = 5  # how many earlier states of the ledger are fitted for the curve
_LISTED = 40  # annotators


def write_report(books: Books, path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so {path} must end with .html.")
    exporting.check_free(books, path, "page")
    pages = Environment(
        loader=PackageLoader("dtal.campaign", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["n"] = lambda number: f"{round(number, 4):,.12g}"
    pages.filters["percent"] = lambda share: f"{100 * share:.1f}%".replace(".0%", "%")
    pages.filters["at_least"] = lambda share: f"{100 * rounded_down(share):g}%"
    page = pages.get_template("report.html").render(_facts(books))
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _facts(books: Books) -> dict[str, Any]:
    view, settings = books.assess(), books.settings
    ledger, status, shares = books.ledger, summarise(books, view), None
    with books.session(write=False):
        sources, times = pool.sources(books.store), books.store.times()
        with suppress(InputError), warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            shares = survey.share_table(books, 0.95).to_dict("records")
    data, model = view.state.data, view.posterior.model
    by = np.select([data.gold >= 0, data.vote_counts > 0], ["expert", "votes"], "model")
    labels = np.where(data.gold >= 0, data.gold, view.labels)
    table = view.posterior.annotators() if len(data.item) else pd.DataFrame({"votes": []})
    table = table[table["votes"] > 0].sort_values("votes", ascending=False, kind="stable")
    experts = Counter(
        sheets.expert_name(n) for given in ledger.opinions.given.values() for n in given
    )
    return {
        "name": Path(books.store.name).name,
        "version": VERSION,
        "dates": (times[0][:10], times[-1][:10]),
        "settings": settings,
        "status": status,
        "sources": sources,
        "duplicates": sum(source["records"] for source in sources)
        + (sources[0]["start"] if sources else len(labels))
        - len(labels),
        "counts": [Counter(by[labels == k].tolist()) for k in range(len(data.classes))],
        "miss_cost": None
        if settings.positive is None
        else view.state.loss[settings.positive].max(),
        "tiers": _tiers(books),
        "curve": _figure(_curve(books, view)),
        "annotators": table.head(_LISTED).reset_index().to_dict("records"),
        "voters": len(table),
        "experts": experts,
        "rulings": sum(bool(e.details().get("ruling")) for e in ledger.events if e.who == EXPERT),
        "shares": shares,
        "surveyed": survey.size_of(books),
        "audits": sum(event.kind == "audit" for event in ledger.events),
        "policy": settings.policy.get("class") or settings.policy["custom"],
        "model": type(model.annotators).__name__,
        "has_features": data.features is not None,
    }


def _tiers(books: Books) -> list[dict[str, Any]]:
    named = {str(annotator.name) for annotator in books.settings.prices.annotators}
    tiers: dict[tuple[bool, str], dict[str, Any]] = {}
    for event in books.ledger.events:
        if event.kind == "answer":
            own = source_of(event.who) in named or event.who == EXPERT
            name = event.who if own else "crowd"
            row = tiers.setdefault((own, name), {"name": name, "answers": 0, "free": 0, "cost": 0})
            row["answers"] += 1
            row["free"] += not event.amount
            row["cost"] += event.amount
    return list(tiers.values())


def _curve(books: Books, view: Assessment) -> pd.DataFrame:
    """The expected loss as it would have been worked out at some earlier points, and now."""
    events = books.ledger.events
    with books.session(write=False):
        loop = replace(books.loop(), ledger=Ledger(), memory=Memory())
    spent = np.cumsum([event.amount * (event.kind == "answer") for event in events])
    marks = spent[-1] * (np.arange(1, _EARLIER + 1) / (_EARLIER + 1)) ** 2
    rows = []
    for end in counted(
        np.unique(np.searchsorted(spent, marks) + 1)[: _EARLIER * bool(spent[-1])], "report"
    ):
        for event in events[len(loop.ledger.events) : end]:
            loop.ledger.record(event)
        earlier = loop.assess()
        loop.memory = earlier.memory
        rows.append({"budget": spent[end - 1], **expected_quality(earlier, None)})
    rows.append({"budget": spent[-1], **expected_quality(view, None)})
    table = pd.DataFrame(rows).rename(columns=lambda name: name.removeprefix("expected_"))
    return table[["budget", "loss", "loss_low", "loss_high"]].drop_duplicates("budget", keep="last")


def _figure(curve: pd.DataFrame) -> str:
    figure, buffer = Figure((7, 3.2), layout="constrained"), io.BytesIO()
    plots.plan(curve, ax=figure.subplots()).set(xlabel="spent", ylabel="expected loss")
    figure.savefig(buffer, format="png", dpi=170, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()
