"""The commands that plan a job and back up its claims."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from dtal.cli import options
from dtal.cli.campaign import check_free, csv_out, write_questions
from dtal.errors import InputError

_FIGURES = (".png", ".svg", ".pdf")
_recall = click.option("--recall", type=float, help="The recall to be shown. [default: the target]")
_confidence = click.option("--confidence", type=float, help="Its confidence. [default: 0.95]")


@click.command()
@options.file
@click.option("--budget", type=float, help="The largest total budget. [default: the campaign's]")
@_recall
@_confidence
@click.option("--prevalence", type=float, help="Before any labels: the share of positive items.")
@click.option("--accuracy", type=float, help="Before any labels: how often a vote is right.")
@click.option("--out", type=options.FILE, help="A CSV file for the table.")
@click.option("--plot", type=options.FILE, help="A .png, .svg or .pdf file for the plot.")
@options.own_parts
def plan(
    file: Path, out: Path | None, plot: Path | None, own: dict[str, Any], **asked: Any
) -> None:
    """Simulate what each budget would buy. The campaign is not changed."""
    from dtal.io import outputs
    from dtal.io.delimited import write_csv
    from dtal.io.files import replacing

    outputs.check_apart([out, plot], [file])
    if plot is not None:
        if plot.suffix.lower() not in _FIGURES:
            raise InputError(f"dtal cannot write {plot}. End the name with {', '.join(_FIGURES)}.")
        outputs.check_output(plot, "figure")
    with options.opened(file, **own) as campaign:
        if out is not None:
            check_free(campaign, out)
        table, settings = campaign.plan(**asked), campaign._books.settings
    with ExitStack() as together:
        if out is not None:
            write_csv(table, together.enter_context(replacing(out)))
        if plot is not None:
            _figure(table).savefig(together.enter_context(replacing(plot)), dpi=130)
    forms = {c: "{:.3f}".format if "recall" in c else "{:,.6g}".format for c in table.columns}
    rounded = table.round({c: 0 if table[c].max() > 50 else 2 for c in forms if "recall" not in c})
    options.say(rounded.to_string(index=False, formatters=forms))
    options.say("Each median has a 90% band, _low to _high. All of this is the model's opinion.")
    if "audit_price" in table:
        recall = asked["recall"] or settings.target_recall or 0.95
        options.say(f"audit_price is what showing a recall of {recall:g} would cost on top.")
    options.say(f"Wrote {plot}" if plot else "For a plot, give --plot plan.png.")


def _figure(table: Any) -> Any:
    from matplotlib.figure import Figure

    from dtal.analysis import plots

    columns = ["loss", *["recall"] * ("recall" in table), "split"]
    figure = Figure((4.2 * len(columns), 3.6), layout="constrained")
    for column, ax in zip(columns, figure.subplots(1, len(columns)), strict=True):
        plots.plan(table, column, ax)
    return figure


@click.command()
@options.file
@click.option(
    "-n", default=100, help="How many excluded items to sample; for a target, to ask now."
)
@click.option("--included", type=int, help="How many included items to sample. [default: n / 4]")
@_recall
@_confidence
@click.option(
    "--confirm", is_flag=True, default=None, help="The expert also reads all included items."
)
@click.option("--dry-run", is_flag=True, help="Show the price and the best bound, and ask nothing.")
@click.option("--out", type=options.FILE, help="The CSV file to write.")
@options.own_parts
def audit(file: Path, dry_run: bool, out: Path | None, own: dict[str, Any], **request: Any) -> None:
    """Ask the expert about a random sample, for a bound on recall that needs no model."""
    from dtal.decision.bounds import rounded_down

    if out is None and not dry_run:
        raise click.UsageError("Give --out, or --dry-run to see the price.")
    with options.opened(file, **own) as campaign:
        quote = campaign.quote(**request)
        cost = "costs {price:,.10g}, for {labels:,} expert labels"
        if quote["highest_price"] > quote["price"]:
            cost = cost.replace("costs", "should cost") + " (at worst {highest_price:,.10g})"
        options.say(f"The audit {cost.format(**quote)}.")
        best = rounded_down(quote["best_bound"])
        options.say(f"If they find no error, it will show a recall of {best:.3f}.")
        if out is not None and not dry_run:
            check_free(campaign, out)
            write_questions(campaign.audit(**request), out)


@click.command()
@options.file
@click.option("-n", default=100, help="How many items to sample, or to add to the sample.")
@csv_out
@options.own_parts
def survey(file: Path, n: int, out: Path, own: dict[str, Any]) -> None:
    """Ask the expert about a random sample, for each class's share of the pool."""
    with options.opened(file, **own) as campaign:
        check_free(campaign, out)
        write_questions(campaign.survey(n), out)


@click.command()
@options.file
@click.option("--level", default=0.95, help="The confidence of the intervals.")
def shares(file: Path, level: float) -> None:
    """Show each class's share of the pool, from the survey."""
    with options.opened(file) as campaign:
        options.say(campaign.shares(level).to_string(index=False, float_format="{:.3f}".format))


COMMANDS = [plan, audit, survey, shares]
