"""The commands that say where a campaign stands, and write out what it has."""

import json
from pathlib import Path
from typing import Any

import click

from dtal.cli import options
from dtal.cli.campaign import check_free


@click.command()
@options.file
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@options.own_parts
def status(file: Path, as_json: bool, own: dict[str, Any]) -> None:
    """Show spending, expected quality, and whether going on is worth it."""
    with options.opened(file, **own) as campaign:
        facts = campaign.status()
    options.say(json.dumps(facts, indent=2) if as_json else "\n".join(_status_lines(facts)))


def _status_lines(facts: dict[str, Any]) -> list[str]:
    lines = [
        "{items:,} items, {votes:,} votes, {expert_labels:,} expert labels".format(**facts),
        "Spent {spent:,.10g} of {budget:,.10g}".format(**facts),
        "Reserved {reserved:,.10g} for {pending:,} pending questions".format(**facts),
    ]
    for name, digits in (("expected_loss", 1), ("recall", 3), ("precision", 3)):
        if facts[name] is not None:
            mean, low, high = (f"{facts[name + end]:.{digits}f}" for end in ("", "_low", "_high"))
            lines.append(
                f"Expected {name.removeprefix('expected_')}: {mean} (90% interval {low} to {high})"
            )
    if weakest := facts["weakest_annotators"]:
        each = ("{annotator} ({accuracy:.0%} of {votes:,})".format(**row) for row in weakest)
        lines.append("Weakest annotators: " + ", ".join(each))
    if facts["audit"]:
        line = (
            "Audit: {answered} of {sampled} answered, {missed} missed; "
            "recall is at least {recall_at_least:.3f} with 95% confidence"
        )
        lines.append(line.format(**facts["audit"]))
    if facts["conflicts"]:
        lines.append(f"Experts disagree on {facts['conflicts']:,} item(s); see export --conflicts")
    if target := facts["target"]:
        lines += _target_lines(target)
        if target["due"] or (target["met"] and not facts["worth_continuing"]):
            return [*lines, "Next: dtal audit." if target["due"] else "Stop: the target is met."]
        if target["opened"] and facts["worth_continuing"] and not target["met"]:
            return [*lines, "Go on: dtal ask gives the audit's next questions."]
    if not facts["worth_continuing"]:
        return [*lines, "Stop: no question that the budget covers is worth its price."]
    if (price := facts["cost_per_loss_avoided"]) is None:
        return [*lines, "Go on: the policy has more to ask."]
    return [
        *lines,
        f"Go on, if avoiding one unit of loss is worth {float(f'{price:.3g}'):,.10g} to you.",
    ]


def _target_lines(facts: dict[str, Any]) -> list[str]:
    from dtal.decision.bounds import rounded_down

    claim = "Target recall {target:.4g} with confidence {confidence:.4g}".format(**facts)
    if not facts["opened"]:
        return [f"{claim}: its audit would now cost about {facts['price']:,.10g}"]
    bound = rounded_down(facts["recall_at_least"])
    state = "met" if facts["met"] else f"not met, and expected to cost {facts['price']:,.10g} more"
    return [
        f"{claim}: {state}",
        "Audit of {items:,} items: {answered:,} answered, {missed:,} missed; ".format(**facts)
        + f"recall is at least {bound:.3f}",
    ]


@click.command()
@options.file
@click.option("--history", is_flag=True, help="Write the ledger instead.")
@click.option("--conflicts", is_flag=True, help="Write the experts' disagreements instead.")
@click.option("--only", metavar="CLASS", help="Only the items with this label.")
@click.option("--item-columns", is_flag=True, help="Add who decided, and the items' own columns.")
@click.option("--out", required=True, type=options.FILE, help="The .csv or .ris file to write.")
@options.own_parts
def export(
    file: Path, history: bool, conflicts: bool, out: Path, own: dict[str, Any], **choice: Any
) -> None:
    """Write every item's label, probabilities and source."""
    from dtal.io.delimited import write_csv

    if history + conflicts + any(choice.values()) > 1:
        raise click.UsageError("--history and --conflicts each go alone.")
    with options.opened(file, **own) as campaign:
        if history or conflicts:
            check_free(campaign, out)
            write_csv(
                table := campaign.history(weights=True) if history else campaign.conflicts(), out
            )
            count = len(table)
        else:
            count = campaign.export(out, **choice)
    options.say(f"Wrote {count:,} rows to {out}")


@click.command()
@options.file
@click.option("--out", default="report.html", type=options.FILE, help="The page to write.")
@options.own_parts
def report(file: Path, out: Path, own: dict[str, Any]) -> None:
    """Write one HTML page on the job, for a co-author or referee."""
    with options.opened(file, **own) as campaign:
        campaign.report(out)
    options.say(f"Wrote {out}")


COMMANDS = [status, export, report]
