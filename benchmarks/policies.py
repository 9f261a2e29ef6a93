"""The replays behind docs/results.md. Name the parts to run, or none for all."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import load
from joblib import Parallel, delayed
from matplotlib import pyplot

import dtal
from dtal.decision.policy import Assessment, Memory, Query, State
from dtal.models import CrossFitted, DawidSkene, ItemEffect, LabelModel, Logistic
from dtal.policies import CATALOGUE, Voi

POOLS = ["appendicitis", "adhd", "relaxants"]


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


def run(data: dtal.LabelData, policies: Any, **settings: Any) -> dtal.Simulation:
    return dtal.simulate(data, policies, seeds=args.seeds, jobs=-1, **settings)


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(1).to_string()}", flush=True)


def headline() -> None:
    figure, axes = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for name, ax in zip(POOLS, axes, strict=True):
        data = load(name)
        result = run(data, list(CATALOGUE))
        blind = run(data.without_features(), {"voi, no features": "voi"})
        show(name, pd.concat([result.summary(), blind.summary()]))
        show("expected loss", result.summary(column="expected_loss").loc[["voi"]])
        dtal.plots.cost_loss(result.curves, ax).set_title(name)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.out, dpi=100)


def fresh_votes() -> None:
    """Seeds only reorder one set of votes. Here each run gets new ones, and so its own luck."""
    for name in POOLS[1:]:
        fitted = dtal.fit(load(name))
        crowds = [dtal.synthetic.from_posterior(fitted, seed=s) for s in range(2 * args.seeds)]
        runs = Parallel(-1)(delayed(dtal.simulate)(c.data, "voi", seeds=1) for c in crowds)
        for column in ("loss", "expected_loss"):
            table = pd.concat([result.summary(column=column).iloc[:, :4] for result in runs])
            show(f"{column} on {name} with fresh votes", table.agg(["mean", "min", "max"]))


def ingredients() -> None:
    variants = {
        "one vote ahead": Voi(depth=1),
        "no credit for teaching": Voi(teach=False),
        "no sway by the text": Voi(model=ItemEffect(features=0)),
        "no shared errors at all": Voi(model=LabelModel(CrossFitted(), DawidSkene())),
        "joint fit, not cross-fitted": Voi(model=LabelModel(Logistic(), ItemEffect(features=0))),
    }
    show("ingredients on appendicitis", run(load("appendicitis"), variants).summary())


def other_pools() -> None:
    for name, each in (("proton-beam", 5), ("music", 2)):
        data = load(name)
        policies = {"voi": Voi(), "random votes": AtRandom()}
        show(name, run(data, policies, budget=each * len(data.items)).summary())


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
        runs = Parallel(-1)(delayed(_routing_curves)(pool, s) for s in range(2 * args.seeds))
        curves = pd.concat(runs).groupby(level=0).mean().T
        routed, rows = curves.pop("routed"), []
        for cost in curves.index[[2 * len(pool.items) // 10, -1]]:
            for rival, loss in curves.loc[cost].items():
                reached = routed.index[routed <= loss].min()
                rows.append((rival, cost, loss, routed[cost], 100 * reached / cost))
        columns = ["rival", "cost", "loss", "routed_loss", "percent_of_cost"]
        show(f"routing on {name}", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    every = headline, fresh_votes, ingredients, other_pools, routing
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("out/policies.png"))
    args = parser.parse_args()
    for part in args.parts or parts:
        parts[part]()
