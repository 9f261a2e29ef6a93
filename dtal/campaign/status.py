"""Where a campaign stands."""

import math
from typing import Any

from dtal.campaign import asking, target
from dtal.campaign.audit import audit_result
from dtal.campaign.books import Books
from dtal.decision.policy import Assessment
from dtal.decision.quality import expected_quality

_WEAKEST = 5


def summarise(books: Books, view: Assessment) -> dict[str, Any]:
    """The keys are documented in docs/campaigns.md."""
    ledger, data, positive = books.ledger, view.state.data, books.settings.positive
    weakest = []
    if len(data.item):
        table = view.posterior.annotators().query("votes > 0").nsmallest(_WEAKEST, "accuracy")
        weakest = table[["votes", "accuracy", "worse_than_chance"]].reset_index().to_dict("records")
    scores = view.scores()
    scores = scores[(scores["cost"] <= float(ledger.available)) & (scores["gain"] > 0)]
    price = float((scores["cost"] / scores["gain"]).min())
    go_on, due = asking.outlook(books, view)
    return {
        "items": len(data.items),
        "votes": len(data.item),
        "expert_labels": len(ledger.gold),
        "conflicts": len(ledger.opinions.conflicts()),
        "budget": float(ledger.budget),
        "spent": float(ledger.spent),
        "reserved": float(ledger.reserved),
        "pending": len(ledger.pending),
        **expected_quality(view, positive),
        "weakest_annotators": weakest,
        "cost_per_loss_avoided": None if math.isnan(price) else price,
        "worth_continuing": go_on,
        "warnings": _warnings(view),
        "audit": None if positive is None else audit_result(ledger, positive),
        "target": _target(books, view, due),
    }


def _warnings(view: Assessment) -> list[str]:
    from dtal.inference import misfit

    signs = misfit.against_the_vote(view.state.data, view.probabilities)
    notes = [misfit.message(signs)] if signs else []
    if (found := view.measurement) is not None and found.surprising:
        notes.append(
            "The expert's random questions found more errors than the model allows for. They put "
            f"the loss near {view.expected_loss + found.excess:,.0f}. Audit before you stop."
        )
    elif found is not None and found.refuted:
        notes.append(
            "The expert found more errors than the model allows for. Audit before you stop."
        )
    return notes


def _target(books: Books, view: Assessment, due: bool) -> dict[str, Any] | None:
    proposal = asking.proposed(books, view)
    if (audit := proposal or target.latest(books.ledger)) is None:
        return None
    facts = audit.result(books.ledger) | audit.quote(books.ledger, books.settings.prices)
    facts["met"] = facts["met"] and proposal is None and facts["items"] == len(books.items)
    return facts | {"opened": proposal is None, "due": due}
