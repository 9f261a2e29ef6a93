"""Every model on the twelve open crowds and on simulated ones, beside the vote share and crowd-kit.

Name the parts to run, or none for all.
"""

import warnings
from argparse import Namespace
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import APART, load, with_truth
from measure import ask_peer, run_parts
from workloads import batched_crowd

import dtal
from dtal.data.features import fit_features

CROWDS = [
    *("appendicitis", "proton-beam", "bluebirds", "product", "dog", "music"),
    *("rte", "web", "zencrowd", "trec", "llmjudge", "medical-cause"),
]
MODELS = ["consensus", "item-effect", "dawid-skene", "mace", "bwa", "ebcc", "bernoulli"]
GOLD = 50


def measures(chances: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """A tie counts as its share, and a probability as at least one in a million."""
    best, rows = np.isclose(chances, chances.max(axis=1, keepdims=True)), np.arange(len(truth))
    return {
        "accuracy": (best[rows, truth] / best.sum(axis=1)).mean(),
        "log loss": -np.log(chances[rows, truth].clip(1e-6)).mean(),
        "expected error": 1 - chances.max(axis=1).mean(),
    }


def vote_share(data: dtal.LabelData) -> np.ndarray:
    counts = data.tally() + 0.5
    return counts / counts.sum(axis=1, keepdims=True)


def crowd_kit(
    data: dtal.LabelData, golds: list[np.ndarray], peers: Path
) -> list[dict[str, np.ndarray]]:
    """For each array of gold labels, each method's (N, K) probabilities."""
    job = {name: getattr(data, name).tolist() for name in ("item", "annotator", "label")}
    job |= {"golds": [gold.tolist() for gold in golds], "classes": len(data.classes)}
    return [
        {method: np.array(chances) for method, chances in each.items()}
        for each in ask_peer(peers, "crowd_kit.py", job)
    ]


def show(rows: list[dict[str, object]], columns: list[str]) -> None:
    means = pd.DataFrame(rows).groupby(["crowd", "method"], sort=False).mean()
    means["expected / true error"] = means["expected error"] / (1 - means["accuracy"])
    for column in columns:
        table = means[column].unstack(sort=False)
        table.loc["mean"] = table.mean()
        print(f"\n{column}\n{table.round(3).to_csv()}", flush=True)


def no_gold(args: Namespace) -> None:
    rows = []
    for name in CROWDS:
        data = load(name)
        votes, voted = data.without_gold(), data.vote_counts > 0
        methods = {model: dtal.fit(votes, model).probabilities for model in MODELS}
        methods |= {"vote share": vote_share(data)} | crowd_kit(data, [votes.gold], args.peers)[0]
        for method, chances in methods.items():
            rows.append(
                {"crowd": name, "method": method} | measures(chances[voted], data.gold[voted])
            )
    show(rows, ["accuracy", "log loss"])


def some_gold(args: Namespace) -> None:
    rows = []
    for name in CROWDS:
        data, golds = load(name), []
        voted = data.vote_counts > 0
        for seed in range(args.seeds):
            known = np.random.default_rng([seed, GOLD]).permutation(np.flatnonzero(voted))[:GOLD]
            golds.append(np.where(np.isin(np.arange(len(voted)), known), data.gold, -1))
        for gold, theirs in zip(golds, crowd_kit(data, golds, args.peers), strict=True):
            methods = {m: dtal.fit(replace(data, gold=gold), m).probabilities for m in MODELS[:1]}
            rest = voted & (gold < 0)
            for method, chances in (methods | {"vote share": vote_share(data)} | theirs).items():
                rows.append(
                    {"crowd": name, "method": method} | measures(chances[rest], data.gold[rest])
                )
    show(rows, ["accuracy", "log loss", "expected / true error"])


def one_class(args: Namespace) -> None:
    """The mean over a crowd's classes, each against the rest, with no gold and no features."""
    rows = []
    for crowd, names in APART.items():
        for name in names:
            data = load(name).without_features()
            voted, ours = data.vote_counts > 0, dtal.fit(data.without_gold()).probabilities
            for method, chances in {"consensus": ours, "vote share": vote_share(data)}.items():
                scores = measures(chances[voted], data.gold[voted])
                rows.append({"crowd": crowd, "method": method} | scores)
    show(rows, ["accuracy", "log loss"])


def _against_the_vote(crowd: dtal.LabelData) -> dict[str, float]:
    """The default's lead with no gold, whether it is far behind, and whether it then warned."""
    data, truth = crowd.without_gold(), crowd.gold
    with warnings.catch_warnings(record=True, action="always") as raised:
        ours = measures(dtal.fit(data).probabilities, truth)
    lead = pd.Series(ours) - pd.Series(measures(vote_share(data), truth))
    behind = lead["accuracy"] < -0.05
    warned = any(each.category is dtal.MisfitWarning for each in raised)
    more = {"items": len(truth), "over .05 behind": behind, "and warned": behind and warned}
    more["warned"] = warned
    return lead[["accuracy", "log loss"]].to_dict() | more


def _show_leads(rows: list[dict[str, object]], *keys: str) -> None:
    table = pd.DataFrame(rows)
    for key in keys:
        both = pd.concat([table, table.assign(**{key: "all"})])
        print(both.groupby(key, sort=False).mean(numeric_only=True).round(3), flush=True)


def _cut(data: dtal.LabelData, items: int, each: int, seed: int) -> dtal.LabelData:
    """Some items with up to ``each`` of their votes, and no features."""
    rng = np.random.default_rng([seed, items, each])
    kept = rng.permutation(np.flatnonzero(data.vote_counts))[:items]
    votes = data.votes().iloc[rng.permutation(np.flatnonzero(np.isin(data.item, kept)))]
    small = dtal.read_labels(votes.groupby("item").head(each), classes=data.classes)
    return replace(small, gold=data.gold[data.items.get_indexer(small.items)])


def thinned(args: Namespace) -> None:
    """Small jobs cut from the real crowds, with no features, on seeds that chose no setting."""
    rows = []
    for name in CROWDS:
        data = load(name)
        for items, each, seed in product((100, 300), (3, 5), range(100, 100 + args.seeds)):
            small = _cut(data, items, each, seed)
            rows.append({"crowd": name} | _against_the_vote(small) | {"items": items})
    _show_leads(rows, "crowd", "items")


def poor_features(args: Namespace) -> None:
    """Jobs of 600 items with useless or simulated features, on seeds that chose no setting."""
    rows, text = [], load("relaxants").features
    for name, each, seed in product(CROWDS, (1, 3), range(200, 200 + args.seeds // 2)):
        data, rng = _cut(load(name), 600, each, seed), np.random.default_rng([seed, 4])
        noise = rng.normal(size=(len(data.items), 20))
        signal = rng.normal(size=(len(data.classes), 20))[data.gold]
        kinds = {"none": None, "unrelated text": text.take(rng.permutation(len(noise)))}
        for kind, size in {"noise": 0, "weak": 0.2, "strong": 0.4}.items():
            kinds[kind] = fit_features(noise + size * signal)
        for kind, features in kinds.items():
            scores = _against_the_vote(replace(data, features=features))
            rows.append({"job": f"{each} votes, {kind}"} | scores)
    _show_leads(rows, "job")


def _with_constant_voters(data: dtal.LabelData, chosen: int) -> dtal.LabelData:
    """Ten simulated annotators add half as many votes again, all for one class."""
    cells, known = len(data.items) * 10, len(data.annotators)
    item, who = np.divmod(np.random.default_rng(101).permutation(cells)[: len(data.item) // 2], 10)
    return replace(
        data,
        item=np.append(data.item, item),
        annotator=np.append(data.annotator, known + who),
        label=np.append(data.label, np.full(len(item), chosen)),
        annotators=pd.RangeIndex(known + 10),
    )


def reshaped(args: Namespace) -> None:
    """The real votes with no features: split up, or with unused classes or constant voters."""
    rows = []
    for name in CROWDS:
        data, rng = load(name).without_features(), np.random.default_rng(100)
        data = data.take_items(rng.permutation(np.flatnonzero(data.vote_counts))[:1500])
        data = data.take_votes(rng.permutation(len(data.item)))
        turn = pd.Series(data.annotator).groupby(data.annotator).cumcount()
        shapes = {"two unused classes": replace(data, classes=(*data.classes, "x", "y"))}
        for each in (1, 4, 10):
            who, ids = pd.factorize(data.annotator * len(turn) + turn // each)
            shapes[f"{each} votes each"] = replace(data, annotator=who, annotators=pd.Index(ids))
        for title, chosen in (("first", 0), ("last", len(data.classes) - 1)):
            shapes[f"constant voters, {title} class"] = _with_constant_voters(data, chosen)
        rows += [{"crowd": name, "shape": key} | _against_the_vote(shapes[key]) for key in shapes]
    _show_leads(rows, "crowd", "shape")


def _team(data: dtal.LabelData, size: int, rng: np.random.Generator) -> dtal.LabelData | None:
    """Some of the ten busiest annotators, on 100 to 600 items that two or more of them saw."""
    busy = np.argsort(-np.bincount(data.annotator), kind="stable")[:10]
    for _ in range(30):
        team = data.take_votes(np.isin(data.annotator, rng.choice(busy, size, replace=False)))
        if len(shared := np.flatnonzero(team.vote_counts > 1)) >= 100:
            return team.take_items(rng.permutation(shared)[:600])
    return None


def teams(args: Namespace) -> None:
    """Small teams from the real crowds, with no features, on seeds that chose no setting."""
    rows = []
    for name in CROWDS:
        data = load(name).without_features()
        for size, seed in product((2, 3, 4, 6), range(args.seeds)):
            if (team := _team(data, size, np.random.default_rng([seed, size, 3]))) is not None:
                with patch("dtal.models.gap._oversight_prior", lambda _: {}):
                    without = {"with no oversight": _against_the_vote(team)["log loss"]}
                rows.append({"crowd": name, "size": size} | _against_the_vote(team) | without)
    _show_leads(rows, "crowd", "size")


def simulated(args: Namespace) -> None:
    """The default against the vote share, on 300 random crowds that no setting was chosen on."""
    _show_leads([_against_the_vote(load(str(seed))) for seed in range(8000, 8300)], "items")


def batched(args: Namespace) -> None:
    """Crowds that work in batches, with and without the rival fit, on seeds that chose nothing."""
    rows = []
    for design, seed in product(("sorted", "shuffled", "escalated"), range(2000, 2300)):
        crowd = with_truth(*batched_crowd(seed, design))
        rows.append({"design": design} | _against_the_vote(crowd))
        with patch("dtal.inference.fitting.reconsidered", lambda first, *_: first):
            lead = _against_the_vote(crowd)
        rows.append({"design": f"{design}, no rival"} | lead)
    _show_leads(rows, "design")


if __name__ == "__main__":
    real = [no_gold, some_gold, one_class, thinned, poor_features, reshaped, teams]
    run_parts(__doc__, [*real, simulated, batched], seeds=8)
