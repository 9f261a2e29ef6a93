"""The replays behind docs/results.md. Name the parts to run, or none for all.

All of them take hours on two cores. Finished replays are kept in --keep and used again, so empty
that folder after changing the code.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import APART, load
from joblib import Parallel, delayed
from matplotlib import pyplot

import dtal
from dtal.decision.policy import Assessment, Memory, Query, State
from dtal.policies import CATALOGUE, Voi

POOLS = ["appendicitis", "adhd", "relaxants"]
READINGS = [3, 6, 12, 24]


@dataclass(frozen=True)
class AtRandom(Voi):
    """Labels items as ``voi`` does, but buys votes on random items."""

    def assess(self, state: State, memory: Memory) -> Assessment:
        view = super().assess(state, memory)

        def choose(count: int, money: float) -> list[Query]:
            items = state.rng().permutation(np.flatnonzero(state.available("anyone")))
            return [Query(item, "anyone") for item in items[: int(min(count, money))].tolist()]

        view.choose = choose
        return view


def run(
    name: str, policies: dict[str, Any], each: float = 24, seeds: int | None = None, **settings: Any
) -> dtal.Simulation:
    """Replays on a named pool, with a budget of ``each`` units an item."""
    data, curves = load(name), []
    budget = each * len(data.items)
    for title, policy in policies.items():
        count = seeds or (args.voi_seeds if policy in ("voi", Voi()) else args.seeds)
        kept = args.keep / f"{name} {title} {each} {count}.csv"
        if not kept.exists():
            seen = data.without_features() if title == "no features" else data
            result = dtal.simulate(
                seen, {title: policy}, budget=budget, seeds=count, jobs=args.jobs, **settings
            )
            kept.parent.mkdir(parents=True, exist_ok=True)
            result.curves.to_csv(kept, index=False)
        curves.append(pd.read_csv(kept))
    return dtal.Simulation(pd.concat(curves), pd.DataFrame(), pd.DataFrame(), budget)


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(1).to_string()}", flush=True)


def headline() -> None:
    figure, axes = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for name, ax in zip(POOLS, axes, strict=True):
        result = run(name, {policy: policy for policy in CATALOGUE})
        show(name, result.summary())
        dtal.plots.cost_loss(result.curves[["policy", "seed", "cost", "loss"]], ax).set_title(name)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.out, dpi=100)


def baselines() -> None:
    """The paper's policies take ten actions at a time here, as these pools have no features."""
    for name in ("appendicitis", "proton-beam", "rte", "zencrowd"):
        rivals = {policy: policy for policy in CATALOGUE if policy != "voi"}
        results = run(name, rivals, batch=None if name in POOLS else 10), run(name, {"voi": "voi"})
        costs = [results[0].budget / 24 * each for each in (0.5, 1, 2, *READINGS)]
        show(name, pd.concat([result.summary(costs) for result in results]))


def intervals() -> None:
    _intervals("appendicitis", "rte", "zencrowd", "adhd", "independent")
    _intervals("proton-beam", "medical-cause", "product", "trec")


def one_class() -> None:
    for names in APART.values():
        _intervals(*names, seeds=1)


def random_crowds() -> None:
    names = map(str, range(7160, 7320))
    _intervals(*(name for name in names if len(load(name).items) in (300, 1000)), seeds=1)


def _intervals(*names: str, seeds: int | None = None) -> None:
    tables = {}
    for name in names:
        result = run(name, {"voi": "voi"}, seeds=seeds)
        tables[name] = pd.concat(
            {
                each: result.curves.query(f"cost <= {result.budget / 24 * each}")
                .groupby("seed")
                .last()
                for each in READINGS
            }
        )
    table = pd.concat(tables, names=["pool", "each", "seed"]).reset_index()
    low, high = table["expected_loss_low"], table["expected_loss_high"]
    table["held, %"] = 100.0 * table["loss"].between(low, high)
    table["width"] = ((high + 10) / (low + 10)).where(table["each"] >= 12)
    table = pd.concat([table, table.assign(pool="all")])
    for column in ("expected_loss", "loss"):
        show(column, table.pivot_table(column, "pool", "each", sort=False))
    pools = table.groupby("pool", sort=False)
    show("90% intervals", pools.agg({"held, %": "mean", "width": "median"}))


def _fooled(share: float, seed: int) -> dict[str, float]:
    """Sixty expert questions, after seven simulated votes on each of 400 items."""
    rng = np.random.default_rng([seed, 1])
    seen = rng.integers(2, size=400)
    data = dtal.synthetic.mixed_crowd(seen, accuracy=0.95, votes_per_item=7, seed=seed).data
    truth = seen ^ (rng.random(400) < share)
    terms = {"loss": dtal.Loss(miss_cost=1), "prices": dtal.Prices(vote=None), "seed": seed}
    items = data.items.to_frame(name="item")
    job = dtal.Campaign.create(None, items, [0, 1], 1e4, votes=data.votes(), **terms)
    for _ in range(5):
        todo = job.ask(12)
        job.tell(todo.assign(label=truth[todo["item"]]))
    status, lost = job.status(), (job.labels()["label"] != truth).sum()
    held = status["expected_loss_low"] <= lost <= status["expected_loss_high"]
    return {"expected": status["expected_loss"], "loss": lost, "held, %": 100.0 * held}


def blind_spots() -> None:
    """A crowd that is wrong about a share of the items, however clear their votes."""
    runs = {
        f"{share:.0%}": pd.DataFrame(
            Parallel(args.jobs)(delayed(_fooled)(share, s) for s in range(args.voi_seeds))
        ).mean()
        for share in (0, 0.12, 0.25)
    }
    show("a fooled crowd", pd.DataFrame(runs).T)


def ingredients() -> None:
    variants = {
        "voi": Voi(),
        "no features": Voi(),
        "item-effect": Voi(model="item-effect"),
        "no measuring": Voi(measure=False),
        "no credit for calibrating": Voi(calibrate=False),
    }
    show("ingredients on appendicitis", run("appendicitis", variants).summary())


def other_pools() -> None:
    for name, each in (("proton-beam", 5), ("music", 2)):
        show(name, run(name, {"voi": Voi(), "random votes": AtRandom()}, each).summary())


def _routing_curves(pool: dtal.LabelData, seed: int) -> pd.DataFrame:
    """The loss after every ten votes from one simulated crowd, for each way of assigning them."""
    x = pool.table.astype(float).to_numpy()
    data = dtal.synthetic.regional_experts(x, pool.gold, seed=seed).data
    budget, anyone = 3 * len(x), dtal.Prices(expert=None)
    named = replace(anyone, vote=None, annotators=[dtal.Annotator(a) for a in data.annotators])
    rivals = {"random item and annotator": AtRandom(), "voi, random annotator": Voi()}
    costs = [*range(10, budget, 10), budget]
    shared = {"loss": dtal.Loss(miss_cost=1), "model": "input-bernoulli", "batch": 10, "seeds": 1}
    return pd.concat(
        dtal.simulate(data, policies, budget=budget, prices=prices, **shared).summary(costs)[costs]
        for policies, prices in (({"routed": Voi()}, named), (rivals, anyone))
    )


def routing() -> None:
    """The share of random assignment's cost at which routing first reaches the same mean loss."""
    for name in ("ionosphere", "cleveland", "glass", "housing"):
        pool = load(name)
        runs = Parallel(args.jobs)(delayed(_routing_curves)(pool, s) for s in range(2 * args.seeds))
        curves = pd.concat(runs).groupby(level=0).mean().T
        routed, rows = curves.pop("routed"), []
        for cost in curves.index[[2 * len(pool.items) // 10, -1]]:
            for rival, loss in curves.loc[cost].items():
                reached = routed.index[routed <= loss].min()
                rows.append((rival, cost, loss, routed[cost], 100 * reached / cost))
        columns = ["rival", "cost", "loss", "routed_loss", "percent_of_cost"]
        show(f"routing on {name}", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    every = (
        headline,
        baselines,
        intervals,
        one_class,
        random_crowds,
        blind_spots,
        ingredients,
        other_pools,
        routing,
    )
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--voi-seeds", type=int, default=20, help="for the default policy")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--keep", type=Path, default=Path("out/replays"))
    parser.add_argument("--out", type=Path, default=Path("out/policies.png"))
    args = parser.parse_args()
    for part in args.parts or parts:
        parts[part]()
