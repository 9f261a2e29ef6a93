"""dtal aggregate"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from dtal.cli import declaring, options
from dtal.errors import listing


@click.command(cls=options.Command)
@click.argument("votes", type=options.FILE)
@click.option("--items", type=options.FILE, help="Item ids with text or numeric columns.")
@click.option("--gold", type=options.FILE, help="Known labels: item, label.")
@click.option(
    "--classes",
    multiple=True,
    metavar="A B...",
    help="All of the classes. [default: those that occur]",
)
@options.model
@click.option("--method", default="map", type=click.Choice(["map", "em", "svi", "nuts"]))
@click.option(
    "--scores", is_flag=True, help="Votes are real numbers; the classes stand at 0 and 1."
)
@click.option("--seed", default=0)
@click.option("--stream", is_flag=True, help="Fit a Parquet file of votes that memory cannot hold.")
@declaring.features
@declaring.declarations
@declaring.prior
@options.columns
@click.option("--out", required=True, type=options.FILE, help="Where to write the labels.")
@click.option(
    "--annotators-out", type=options.FILE, help="Where to write each annotator's accuracy."
)
@click.option("--save", type=options.FILE, help="Where to write the posterior, for --prior.")
def aggregate(
    votes: Path,
    items: Path | None,
    gold: Path | None,
    classes: tuple[str, ...],
    model: Any,
    method: str,
    scores: bool,
    seed: int,
    stream: bool,
    out: Path,
    annotators_out: Path | None,
    save: Path | None,
    prior: Path | None,
    **reading: Any,
) -> None:
    """Turn votes into one label for each item."""
    from dtal.inference.fitting import fit
    from dtal.inference.streaming import fit_stream
    from dtal.io import outputs
    from dtal.io.delimited import write_csv
    from dtal.io.files import replacing
    from dtal.io.reading import read_labels

    outputs.check_apart(
        [out, annotators_out, save], [votes, items, gold, prior, reading["annotators"]]
    )
    for path in filter(None, (out, annotators_out)):
        outputs.check_ending(path)
        outputs.check_output(path)
    if save:
        outputs.check_output(save, "posterior")
    if stream:
        plain = {name: reading.pop(name) for name in ("columns", "missing", "ordered")}
        unused = [items, prior, annotators_out, save, *reading.values()]
        if scores or method != "map" or any(option is not None for option in unused):
            raise click.UsageError(
                "--stream takes only --gold, --classes, --ordered, --missing, --model, --seed and "
                "the column names."
            )
        labels = fit_stream(votes, model, gold, classes=classes or None, seed=seed, **plain)[0]
        write_csv(labels.reset_index(), out)
        options.say(f"Wrote {len(labels):,} items to {out}")
        return
    data = read_labels(
        votes, items, gold, classes=classes or None, scores=scores or None, **reading
    )
    for note in data.notes[-1:]:  # a layout that sets nothing aside is said, but is no warning
        if ": took " in note and "set aside" not in note:
            options.say(note, err=True)
    posterior = fit(data, model, method, seed=seed, prior=declaring.earlier_job(prior, model))
    labels, annotators = posterior.labels(), posterior.annotators()
    with ExitStack() as together:  # no file is replaced until all are written
        write_csv(labels.reset_index(), together.enter_context(replacing(out)))
        if annotators_out:
            write_csv(annotators.reset_index(), together.enter_context(replacing(annotators_out)))
        if save:
            posterior.save(together.enter_context(replacing(save)))
    options.say(
        f"{len(data.item):,} votes by {len(annotators):,} annotators on {len(labels):,} items."
    )
    for column in ("label", "source"):
        counts = labels[column].value_counts().sort_index()
        options.say(f"By {column}: " + ", ".join(f"{name} {n:,}" for name, n in counts.items()))
    if len(poor := annotators.index[annotators["worse_than_chance"]]):
        options.say(f"Worse than chance: {listing(poor, 10)}")
    options.say(f"Wrote {out}")
