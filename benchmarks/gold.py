"""The default on the twelve open crowds, with gold that was chosen in many ways.

Name the parts to run, or none for all.
"""

import warnings
from argparse import Namespace
from dataclasses import replace
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from aggregation import CROWDS, measures, vote_share
from common import load
from joblib import Parallel, delayed
from measure import run_parts

import dtal
from dtal.campaign.ledger import Event, Ledger


def _choices(data: dtal.LabelData, seed: int) -> dict[str, np.ndarray]:
    """For each way to choose gold, which items get it. The last class is the positive one."""
    rng, shares, k = np.random.default_rng([seed, 17]), vote_share(data), len(data.classes)
    voted, size = data.vote_counts > 0, min(50, len(data.items) // 4)
    positive, vote, lead = data.gold == k - 1, shares.argmax(axis=1), shares.max(axis=1)

    def some(among: np.ndarray, count: int = size) -> np.ndarray:
        rows = rng.permutation(np.flatnonzero(among & voted))[:count]
        return np.isin(np.arange(len(voted)), rows)

    def evenly(classes: np.ndarray) -> np.ndarray:
        return np.any([some(classes == each, size // k) for each in range(k)], axis=0)

    return {
        "positives": some(positive),
        "positives, without their votes": some(positive),
        "ten positives": some(positive, 10),
        "three in four positive": some(positive, size * 3 // 4) | some(~positive, size // 4),
        "even in the truth": evenly(data.gold),
        "even in the vote": evenly(vote),
        "voted positive": some(vote == k - 1),
        "split votes": some(lead <= np.quantile(lead[voted], 0.2)),
        "random": some(voted),
    }


def _fits(name: str, seed: int) -> list[dict[str, object]]:
    data, rows = load(name), []
    for choice, known in _choices(data, seed).items():
        seen = replace(data, gold=np.where(known, data.gold, -1))
        if choice.endswith("without their votes"):
            seen = seen.take_votes(~known[data.item])
        with warnings.catch_warnings(action="ignore"):
            ours = plain = dtal.fit(seen)
            if picked := ours.data.picked is not None:
                plain = dtal.fit(replace(seen, picked=np.zeros_like(known)))
        rest, row = (data.vote_counts > 0) & ~known, {"gold": choice, "crowd": name}
        for suffix, fit in (("", ours), (", if never", plain)):
            scores = measures(fit.probabilities[rest], data.gold[rest])
            row |= {measure + suffix: scores[measure] for measure in ("accuracy", "log loss")}
        rows.append(row | {"taken as picked": picked})
    return rows


def fits(args: Namespace) -> None:
    """On seeds that chose no setting."""
    jobs = (delayed(_fits)(name, seed) for name in CROWDS for seed in range(100, 100 + args.seeds))
    table = pd.DataFrame([row for rows in Parallel(-1)(jobs) for row in rows])
    for keys in (["gold", "crowd"], ["gold"]):
        print(table.groupby(keys, sort=False).mean(numeric_only=True).round(3).to_csv(), flush=True)


def _campaign(name: str, seed: int, known: int, allowed: bool) -> dict[str, object]:
    data = load(name)
    rows = np.random.default_rng([seed, 17]).permutation(np.flatnonzero(data.gold == 1))[:known]

    def started(events: list[Event]) -> Ledger:
        ledger = Ledger([*events, *(Event("answer", item=i, who="expert", label=1) for i in rows)])
        if not allowed:
            ledger.starting_gold.clear()
        return ledger

    with patch("dtal.campaign.replay.Ledger", started):
        curves = dtal.simulate(data, ["voi"], budget=6 * len(data.items), seeds=[seed]).curves
    start = f"{known} positives{'' if allowed else ', never taken as picked'}"
    row: dict[str, object] = {"pool": name, "start": start}
    for units in (1, 3, 6):
        last = curves[curves["cost"] <= units * len(data.items)].iloc[-1]
        row |= {f"loss at {units}": last["loss"], f"expected at {units}": last["expected_loss"]}
    return row


def campaigns(args: Namespace) -> None:
    """Replays of ``voi`` that start from known positives."""
    starts = (0, True), (20, True), (20, False)
    cases = product(("appendicitis", "adhd", "proton-beam", "rte", "zencrowd"), range(args.seeds))
    rows = Parallel(-1)(delayed(_campaign)(*case, *start) for case in cases for start in starts)
    print(pd.DataFrame(rows).groupby(["pool", "start"], sort=False).mean().round().to_csv())


if __name__ == "__main__":
    run_parts(__doc__, [fits, campaigns], seeds=3)
