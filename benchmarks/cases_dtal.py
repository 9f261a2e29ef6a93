"""dtal's side of speed.py. Imports are outside the timings, as they are for the peers."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import workloads
from common import load
from measure import FITS, Figures, main, timed

import dtal
from dtal import Campaign, fit, read_labels, simulate
from dtal.campaign.ledger import Answer, Event, Ledger
from dtal.campaign.loop import Loop
from dtal.campaign.replay import Recording
from dtal.decision.policy import Policy
from dtal.policies import Nguyen, Voi


def aggregate(model: str, kind: str, *sizes: int) -> Figures:
    votes, truth = workloads.crowd(kind, *sizes)
    fit(read_labels(votes[:100]), model)  # loads what is imported on first use
    labels, figures = timed(lambda: fit(read_labels(votes), model).labels()["label"], FITS)
    return figures | {"accuracy": (labels == truth[labels.index]).mean()}


def stream(millions: int) -> Figures:
    """Twenty votes an item, each item's spread over the whole file."""
    items, rng = millions * 50_000, np.random.default_rng(0)
    truth, skill = rng.integers(2, size=items), rng.beta(13, 7, 1000)
    first = rng.integers(1000, size=items)
    schema = pa.schema(dict.fromkeys(["item", "annotator", "label"], pa.int32()))
    with TemporaryDirectory() as folder:
        with pq.ParquetWriter(path := Path(folder, "votes.parquet"), schema) as file:
            for step in range(20):
                item = rng.permutation(items)
                who = (first[item] + step * (1 + item % 49)) % 1000
                label = truth[item] ^ (rng.random(items) > skill[who])
                file.write(pa.table([item, who, label], schema=schema))
        (labels, _), figures = timed(lambda: dtal.fit_stream(path))
        tables = {"accuracy": labels}
        if millions == 1:
            tables["accuracy_in_memory"] = fit(read_labels(path)).labels()
    return figures | {
        name: (table["label"].astype(int) == truth[table.index.astype(int)]).mean()
        for name, table in tables.items()
    }


def music() -> Figures:
    data = load("music")
    posterior, figures = timed(lambda: fit(data.without_gold(), "dawid-skene"), 3)
    right = posterior.probabilities.argmax(axis=1) == data.gold
    return figures | {"unvoted_accuracy": right[data.vote_counts == 0].mean()}


def _part_way(policy: Policy) -> tuple[Loop, Recording]:
    """Appendicitis with one to five votes on each of 500 items, and the model fitted."""
    data, prices = load("appendicitis"), dtal.Prices(max_votes=5)
    loop = Loop(data, policy, dtal.Loss(), prices, 0, Ledger([Event("budget", amount=1e6)]))
    recording = Recording(data, 0, set())
    counts = np.full(500, 5) if policy.name == "nguyen" else 1 + np.arange(500) % 5
    asked = np.repeat(loop.state().seed_items(500), counts).tolist()
    loop.ledger.tell([recording.answer(Event("ask", i, "anyone")) for i in asked], prices)
    loop.memory = loop.assess().memory
    return loop, recording


def _decisions(policy: Policy, count: int) -> Figures:
    loop, recording = _part_way(policy)
    fits = {id(loop.memory.estimate): loop.memory}

    def decide() -> None:
        for _ in range(count):
            answers: list[Answer] = [recording.answer(question) for question in loop.ask(1)[1]]
            loop.ledger.tell(answers, loop.prices)
            fits.setdefault(id(loop.memory.estimate), loop.memory)

    figures = timed(decide)[1]
    return figures | {
        "seconds": figures["seconds"] / count,
        "decisions": count,
        "refits": len(fits) - 1,
    }


def voi_decision() -> Figures:
    return _decisions(Voi(), 600)


def nguyen_decision() -> Figures:
    return _decisions(Nguyen(), 100)


def replay() -> Figures:
    data = load("appendicitis")
    result, figures = timed(lambda: simulate(data, "voi", seeds=1))
    return figures | {"mean_loss": result.summary().loc["voi", "mean"]}


def algorithm_2() -> Figures:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from literal_algorithm_2 import literal_reductions

    view = _part_way(Nguyen())[0].assess()
    items = view.candidates("anyone")
    fast, batched = timed(lambda: sum(view.reductions("anyone", items)), 9)
    slow, literal = timed(lambda: literal_reductions(view, "anyone", items), 3)
    difference = np.abs(fast - slow).max()
    return batched | {
        "times_faster": literal["seconds"] / batched["seconds"],
        "difference": difference,
    }


def batch(items: int) -> Figures:
    """From texts, with three votes on a tenth of them, to a first batch: features and fit too."""
    texts, truth = workloads.texts(items)
    item = np.repeat(np.arange(items // 10), 3)
    label = truth[item] ^ (np.random.default_rng(1).random(len(item)) < 0.2)
    votes = pd.DataFrame({"item": item, "annotator": np.arange(len(item)) % 20, "label": label})
    campaign = Campaign.create(None, texts, [0, 1], 1e6, votes=votes)
    figures = timed(lambda: campaign.ask(100))[1]
    return figures | {"next_batch_seconds": timed(lambda: campaign.ask(100))[1]["seconds"]}


main(globals(), ["dtal", "torch", "pyro-ppl", "scikit-learn", "pandas", "numpy"])
