"""The commands that start a campaign, and that ask and tell."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dtal.cli import declaring, options, terms
from dtal.errors import listing

if TYPE_CHECKING:
    from dtal.campaign.campaign import Campaign

_merge = click.option(
    "--merge-duplicates", is_flag=True, help="Make one item of citations that are the same paper."
)
csv_out = click.option("--out", required=True, type=options.FILE, help="The CSV file to write.")


@click.command(cls=options.Command)
@options.file
@click.option(
    "--items",
    required=True,
    type=options.FILE,
    help="Item ids with text or numeric columns, or RIS or PubMed citations.",
)
@click.option("--classes", required=True, multiple=True, metavar="A B...")
@click.option("--budget", required=True, type=float)
@terms.terms
@click.option("--votes", type=options.FILE, help="Votes that you have already.")
@click.option("--gold", type=options.FILE, help="Expert labels that you have already.")
@click.option("--policy", default="voi", type=options.IMPORTED, help="A name, or module:name.")
@click.option("--acquisition", type=options.IMPORTED, help=options.RULE_HELP)
@options.model
@click.option("--seed", default=0)
@declaring.features
@declaring.declarations
@declaring.prior
@_merge
@click.option("--target-recall", type=float, help="Stop once an audit shows this recall.")
@click.option("--confidence", default=0.95, help="The confidence of that claim.")
@click.option(
    "--confirm", is_flag=True, help="That audit also has the expert read all included items."
)
@options.columns
def init(file: Path, acquisition: Any, prior: Path | None, **settings: Any) -> None:
    """Start a campaign in a new file."""
    from dtal.campaign.campaign import Campaign

    if acquisition is not None:
        from dtal.decision.voi import Voi

        if settings["policy"] != "voi":
            raise click.UsageError("--acquisition works only with the policy voi.")
        settings["policy"] = Voi(acquisition=acquisition)
    with Campaign.create(
        file, prior=declaring.earlier_job(prior, settings["model"]), **settings
    ) as campaign:
        size, setup = len(campaign._books.items), campaign._books.settings
        options.say(
            f"Created {file} with {size:,} items and a budget of {settings['budget']:,.10g}."
        )
        options.say(f"Features: {listing(setup.text + setup.numeric, 8) or setup.matrix or 'none'}")


def check_free(campaign: "Campaign", out: Path) -> None:
    from dtal.campaign import exporting
    from dtal.io.outputs import check_ending

    exporting.check_free(campaign._books, out)
    check_ending(out)


def write_questions(table: Any, out: Path) -> None:
    from dtal.io.delimited import write_csv

    try:
        write_csv(table, out)
    except OSError as error:
        raise OSError(
            f"{out} could not be written: {error.strerror}. The questions are open; "
            "dtal ask --pending writes them again."
        ) from None
    experts = int((table["tier"] == "expert").sum())
    options.say(
        f"Wrote {len(table):,} questions to {out}: {len(table) - experts:,} for the crowd, "
        f"{experts:,} for the expert."
    )


@click.command()
@options.file
@click.option("-n", default=100, help="The most questions to ask.")
@click.option(
    "--pending", is_flag=True, help="Write the open questions again, and ask no new ones."
)
@csv_out
@options.own_parts
def ask(file: Path, n: int, pending: bool, out: Path, own: dict[str, Any]) -> None:
    """Choose the next questions and reserve their price."""
    with options.opened(file, **own) as campaign:
        check_free(campaign, out)
        table = campaign.pending() if pending else campaign.ask(n)
        has_target = campaign._books.settings.target_recall is not None
    write_questions(table, out)
    if table.empty and not pending:
        audit = "the audit is due or done, " * has_target
        options.say(
            f"The budget is spent or reserved, {audit}or nothing more is worth asking. "
            "See dtal status."
        )


@click.command()
@options.file
@click.argument("answers", type=options.FILE)
@click.option(
    "--by", metavar="NAME", help="The annotator of a table that names none, such as expert."
)
@click.option("--free", is_flag=True, help="Charge nothing: these were paid for elsewhere.")
@click.option(
    "--correct",
    is_flag=True,
    help="Let an earlier label become current again, or overrule other experts.",
)
@options.columns
def tell(file: Path, answers: Path, **settings: Any) -> None:
    """Record a filled-in question file, or any vote table."""
    with options.opened(file) as campaign:
        receipt = campaign.tell(answers, **settings)
    options.say("{new} new answers ({unasked} unasked) for {cost:,.10g}.".format(**receipt))
    options.say(
        "{corrected} corrected, {skipped} skipped, {repeated} told before.".format(**receipt)
    )


@click.command()
@options.file
@click.argument("items", nargs=-1)
@click.option(
    "--annotator", metavar="NAME", help="Only the questions to this annotator, expert or anyone."
)
def cancel(file: Path, items: tuple[str, ...], annotator: str | None) -> None:
    """Close the open questions on some items, or on all, and release their budget."""
    with options.opened(file) as campaign:
        options.say(f"Cancelled {campaign.cancel(items or None, annotator):,} questions.")


@click.command()
@options.file
@click.option("--items", type=options.FILE, help="More items.")
@click.option("--budget", type=float, help="The new total budget.")
@_merge
@declaring.own_features
@options.columns
def extend(file: Path, items: Path | None, budget: float | None, **reading: Any) -> None:
    """Add items, or change the budget."""
    if items is None and budget is None:
        raise click.UsageError("Give --items, --budget or both.")
    with options.opened(file) as campaign:
        if items is not None:
            options.say(f"Added {campaign.add_items(items, budget=budget, **reading):,} items.")
        elif budget is not None:
            campaign.set_budget(budget)
    if budget is not None:
        options.say(f"The budget is now {budget:,.10g}.")


COMMANDS = [init, ask, tell, cancel, extend]
