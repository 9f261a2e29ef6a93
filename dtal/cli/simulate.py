"""dtal simulate"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dtal import progress
from dtal.cli import declaring, options, terms
from dtal.errors import InputError, listing

if TYPE_CHECKING:
    from dtal.data.labels import LabelData

_POLICIES = ["voi", "nguyen", "us-crowd", "us-expert", "us-crowd-expert"]
_DEMO_BUDGET, _DEMO_SEEDS = 1600.0, 2
_READING = ("classes", "features", "ordered", "answers", "vote_features", "annotators", "missing")


@click.command(cls=options.Command)
@click.argument("source", metavar="[DIR | REVIEW]", required=False)
@click.option(
    "--policy",
    multiple=True,
    metavar="NAME",
    help=f"{', '.join(_POLICIES)} or module:name. Repeatable. [default: all]",
)
@click.option(
    "--acquisition",
    multiple=True,
    metavar="NAME",
    help=f"{options.RULE_HELP} Each one is replayed as a policy.",
)
@options.model
@click.option(
    "--budget", type=float, help=f"[default: 24 for each item; {_DEMO_BUDGET:g} in the demo]"
)
@terms.terms
@click.option("--classes", multiple=True, metavar="A B...", help="[default: those that occur]")
@declaring.features
@declaring.declarations
@click.option("--seeds", type=int, help=f"[default: 5; {_DEMO_SEEDS} in the demo]")
@click.option("--batch", type=int, help="Questions to ask at a time. [default: the policy's own]")
@click.option("--jobs", default=-1, help="Replays to run at once; -1 is one for each core.")
@click.option(
    "--out",
    default="out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the results.",
)
def simulate(
    source: str | None,
    policy: tuple[str, ...],
    acquisition: tuple[str, ...],
    budget: float | None,
    seeds: int | None,
    out: Path,
    **settings: Any,
) -> None:
    """Replay policies on recorded votes and truth.

    DIR holds votes.csv, truth.csv and, optionally, items.csv. REVIEW is appendicitis, proton-beam,
    dst or omega3, which are downloaded. With neither, a demo runs on simulated annotators.
    """
    from matplotlib.figure import Figure

    from dtal.analysis.plots import cost_loss
    from dtal.campaign import simulation
    from dtal.decision.voi import Voi
    from dtal.io import outputs
    from dtal.io.delimited import write_csv
    from dtal.io.files import replacing

    reading = {name: settings.pop(name) for name in _READING}
    reading["classes"] = reading["classes"] or None
    files = [out / name for name in ("curves.csv", "queries.csv", "labels.csv", "curves.png")]
    outputs.check_apart(files)
    for path in files:
        outputs.check_output(path, "figure" if path.suffix == ".png" else "table")
    none = isinstance(reading["features"], list) and not reading["features"]
    if not (source and Path(source).is_dir()) and any(
        reading[n] for n in _READING if n != "features"
    ):
        raise click.UsageError("Only a folder's data can be described with these options.")
    load = partial(options.IMPORTED.convert, param=None, ctx=None)
    policies = {name: load(name) for name in policy or ([] if acquisition else _POLICIES)}
    policies |= {name: Voi(acquisition=load(name)) for name in acquisition}
    if source is None:
        title = "Breast cancer data, with simulated annotators"
        data, budget = _demo(), _DEMO_BUDGET if budget is None else budget
    else:
        title, data = Path(source).resolve().name, _read(source, reading)
    data = data.without_features() if none else data
    seeds = seeds if seeds is not None else 5 if source else _DEMO_SEEDS
    options.say(f"{title}: {len(data.items):,} items, {len(data.item):,} votes.")
    out.mkdir(parents=True, exist_ok=True)
    with progress.aside():  # the replays have a bar of their own
        result = simulation.simulate(
            data, policies, budget=budget, seeds=seeds, progress=True, **settings
        )
    for name in ("curves", "queries", "labels"):
        write_csv(getattr(result, name), out / f"{name}.csv")
    figure = Figure(layout="constrained")
    cost_loss(result.curves, figure.subplots()).set_title(title)
    with replacing(files[-1]) as scratch:
        figure.savefig(scratch, dpi=130)
    table = result.summary().rename(columns=lambda c: c if isinstance(c, str) else f"{c:,g}")
    options.say(f"Loss at each cost, averaged over {seeds} seed(s):")
    options.say(table.rename_axis(None).to_string(float_format="{:.1f}".format, na_rep="-"))
    options.say(f"Wrote curves.csv, queries.csv, labels.csv and curves.png to {out}")


def _demo() -> "LabelData":
    from sklearn.datasets import load_breast_cancer

    from dtal.synthetic import mixed_crowd

    x, benign = load_breast_cancer(return_X_y=True)
    return mixed_crowd(1 - benign, x, honest=8, spammers=2, accuracy=0.75).data


def _read(source: str, reading: dict[str, Any]) -> "LabelData":
    from dtal.datasets import REVIEWS, load_review
    from dtal.io.reading import read_labels

    folder = Path(source)
    if not folder.is_dir():
        if source not in REVIEWS:
            raise InputError(
                f"{source} is neither a folder nor one of the reviews {listing(REVIEWS)}."
            )
        return load_review(source)
    items = folder / "items.csv"
    data = read_labels(
        folder / "votes.csv",
        items if items.exists() else None,
        folder / "truth.csv",
        **reading,
    )
    if unknown := int((data.gold < 0).sum()):
        options.say(
            f"Warning: {unknown:,} item(s) are not in truth.csv, and are left out of the loss.",
            err=True,
        )
    return data
