"""dtal's side of speed.py. Imports are outside the timings, as they are for the peers."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import workloads
from common import load
from measure import Figures, main, timed

import dtal
from dtal import Campaign, fit, read_labels, simulate
from dtal.campaign.ledger import Answer, Event, Ledger
from dtal.campaign.loop import Loop
from dtal.campaign.replay import Recording
from dtal.decision.policy import Policy
from dtal.policies import Nguyen, Voi


def dawid_skene(items: int, classes: int) -> Figures:
    votes, truth = workloads.votes(items, 1000, classes)
    labels, figures = timed(lambda: fit(read_labels(votes), "dawid-skene").labels(), 5)
    return figures | {"accuracy": (labels["label"].sort_index() == truth).mean()}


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
