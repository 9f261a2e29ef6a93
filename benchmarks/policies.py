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


def routing() -> None:
    """The cost at which routing first reaches the loss that random assignment ends on."""
    for name in ("ionosphere", "cleveland", "glass", "housing"):
        pool = load(name)
        data = dtal.synthetic.regional_experts(pool.table.astype(float).to_numpy(), pool.gold).data
        budget, anyone = 3 * len(data.items), dtal.Prices(expert=None)
        named = replace(anyone, vote=None, annotators=[dtal.Annotator(a) for a in data.annotators])
        shared = {
            "budget": budget,
            "loss": dtal.Loss(miss_cost=1),
            "model": "input-bernoulli",
            "batch": 10,
        }
        costs = list(range(0, budget + 1, 10))
        routed = run(data, "voi", prices=named, **shared).summary(costs).iloc[0][costs]
        rivals = run(
            data,
            {"random votes": AtRandom(), "voi, random annotator": Voi()},
            prices=anyone,
            **shared,
        )
        table = (
            rivals.summary([2 * len(data.items), budget])
            .iloc[:, :2]
            .stack()
            .rename("loss")
            .reset_index()
        )
        reached = [
            (routed <= loss).idxmax() if (routed <= loss).any() else np.nan
            for loss in table["loss"]
        ]
        table.columns = ["rival", "cost", "loss"]
        show(
            f"routing on {name}",
            table.assign(percent_of_cost=100 * np.array(reached) / table["cost"]),
        )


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
