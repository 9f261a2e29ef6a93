"""Do the recall bound, the shares and the plan hold? Name the parts to run, or none for all."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from common import load
from joblib import Parallel, delayed
from measure import ask_peer, run_parts

import dtal
from dtal.campaign.ledger import Answer, Event, Ledger
from dtal.campaign.target import Audit
from dtal.decision.recall import stratify
from dtal.decision.shares import shares as estimate

TARGET, CONFIDENCE, BATCH = 0.95, 0.95, 20
PLANNED = ["appendicitis", "rte", "zencrowd", "adhd", "independent", "proton-beam"]
PLANNED += ["medical-cause", "product", "trec", "dog", "music", "web"]


def _audit(audit: Audit, truth: np.ndarray, included: np.ndarray) -> tuple[int, bool, bool]:
    """The labels spent, and whether the claim, or the bound after any batch, was wrong."""
    ledger, prices, ever = Ledger([Event("budget")]), dtal.Prices(), False
    while items := audit.next_items(ledger, BATCH):
        ledger.tell([Answer(item, "expert", int(truth[item])) for item in items], prices)
        found = included | np.isin(np.arange(len(truth)), list(ledger.gold))
        recall = found[truth == 1].mean()
        ever |= audit.result(ledger)["recall_at_least"] > recall + 1e-9
    return len(ledger.gold), bool(recall < TARGET), ever


def audits(args: Namespace) -> None:
    """Each audit starts from a fit to a random 30, 60 or 100% of the recorded votes."""
    rows, jobs = [], []
    for name in ("appendicitis", "adhd", "relaxants"):
        data = load(name)
        for share in (0.3, 0.6, 1.0):
            rng = np.random.default_rng([int(10 * share), 17])
            some = data.take_votes(rng.random(len(data.item)) < share).without_gold()
            chances, unseen = dtal.fit(some).probabilities[:, 1], np.ones(len(data.gold), bool)
            included = chances > 1 / 11
            for run in range(args.runs // 4):
                strata = stratify(chances, included, unseen, TARGET, CONFIDENCE, False, rng)
                everyone = rng.permutation(strata.census + strata.excluded).tolist()
                guesses = [1 + chances[everyone].sum(), strata.guesses[1]]
                uniform = replace(strata, census=[], excluded=everyone, guesses=guesses)
                confirmed = stratify(chances, included, unseen, TARGET, CONFIDENCE, True, rng)
                for title, design in (
                    ("dtal", strata),
                    ("uniform", uniform),
                    ("confirm", confirmed),
                ):
                    rows.append(
                        [name, title, *_audit(Audit(design, TARGET, 1), data.gold, included)]
                    )
                if not run:
                    jobs.append((name, "buscarpy", data.gold[np.argsort(-chances)].tolist()))
    job = {"orders": [order for *_, order in jobs], "target": TARGET, "batch": BATCH}
    for (name, title, order), stop in zip(
        jobs, ask_peer(args.peers, "peer_claims.py", job), strict=True
    ):
        rows.append([name, title, stop, sum(order[:stop]) < TARGET * sum(order), np.nan])
    table = pd.DataFrame(rows, columns=["pool", "audit", "labels", "wrong", "ever wrong"])
    groups = pd.concat([table, table.assign(pool="all")]).groupby(["pool", "audit"], sort=False)
    print(groups.mean().astype(float).round(3).assign(runs=groups.size()).to_string())


def shares(args: Namespace) -> None:
    """Surveys of 150 items, after one fit to all the votes. The plain interval is Wald's."""
    for name in ("rte", "trec", "llmjudge"):
        data, rng = load(name), np.random.default_rng(18)
        chances, truth = (
            dtal.fit(data.without_gold()).probabilities,
            np.eye(len(data.classes))[data.gold],
        )
        samples = np.array([rng.permutation(len(truth))[:150] for _ in range(args.runs)])
        seen = truth[samples].mean(axis=1)
        half = 1.96 * np.sqrt(seen * (1 - seen) / 150)
        job = {"chances": chances.tolist(), "truth": truth.tolist(), "samples": samples.tolist()}
        intervals = {
            "dtal": np.array([estimate(chances, s, data.gold[s], 0.95)[1:] for s in samples]),
            "plain": np.stack([seen - half, seen + half], axis=1),
            "ppi-python": np.array(ask_peer(args.peers, "peer_claims.py", job)),
        }
        for title, (low, high) in ((t, each.swapaxes(0, 1)) for t, each in intervals.items()):
            held = ((low <= truth.mean(axis=0)) & (truth.mean(axis=0) <= high)).mean(axis=0)
            width = (high - low).mean() / half.mean() / 2
            print(f"{name}, {title}: held {held.round(3)}, {width:.2f} of the plain width")


def _plans(name: str, seed: int) -> list[dict[str, Any]]:
    data, rows = load(name), []
    result = dtal.simulate(data, budget=24 * len(data.items), seeds=[seed], jobs=1)
    pool = pd.DataFrame(index=data.items) if data.table is None else data.table
    prices = dtal.Prices(max_votes=int(np.median(data.vote_counts)))
    bought, lost = result.queries, result.curves["loss"].iloc[-1]
    for share in (0.1, 0.5):
        job = dtal.Campaign.create(None, pool, data.classes, result.budget, prices=prices)
        early = bought[bought["cost"].cumsum() <= share * result.budget]
        job.tell(early[["item", "annotator", "label"]])
        end = job.plan().iloc[-1][["loss", "loss_low", "loss_high"]]
        rows.append({"spent": share, "pool": name, **end, "replay": lost})
    return rows


def plans(args: Namespace) -> None:
    """Plans from the first tenth and half of a replay's purchases, against its final loss."""
    runs = Parallel(args.jobs)(delayed(_plans)(n, seed) for n in PLANNED for seed in (3, 4, 5))
    table = pd.concat(map(pd.DataFrame, runs), ignore_index=True)
    print(table.groupby(["spent", "pool"]).mean().round())
    table["too high"] = table["loss_low"] > table["replay"]
    table["too low"] = table["loss_high"] < table["replay"]
    table["width"] = (table["loss_high"] + 10) / (table["loss_low"] + 10)
    print(table.groupby("spent").agg({"too high": "sum", "too low": "sum", "width": "median"}))


if __name__ == "__main__":
    run_parts(__doc__, [audits, shares, plans], runs=200, jobs=-1)
