"""`simulate`: replay policies over seeds, on local cores or a Dask cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from dtal.campaign.loop import check_terms
from dtal.campaign.replay import Run, replay
from dtal.data.labels import NO_GOLD, LabelData
from dtal.data.limits import check_seed
from dtal.data.loss import Loss
from dtal.decision.catalogue import resolve_policy
from dtal.decision.policy import Policy
from dtal.decision.prices import Prices, check_amount
from dtal.errors import InputError
from dtal.inference.isolation import LOCK
from dtal.inference.resolving import ModelLike, model_for

_MOST_SEEDS = 100_000
_READINGS = (1 / 8, 1 / 4, 1 / 2, 1)


@dataclass(frozen=True, eq=False)
class Simulation:
    """The replays of every policy and seed.

    Attributes:
        curves: policy, seed, cost, loss and expected_loss, at every model update. The last has
            a 90% interval, from expected_loss_low to expected_loss_high.
        queries: policy, seed, item, annotator, label and cost of all that was bought, in order.
        labels: policy, seed, item and label, at the end.
    """

    curves: pd.DataFrame
    queries: pd.DataFrame
    labels: pd.DataFrame
    budget: float

    def summary(self, costs: Sequence[float] | None = None, column: str = "loss") -> pd.DataFrame:
        """Each policy's loss at these costs, averaged over seeds, with their ``mean``.

        The default is 1/8, 1/4, 1/2 and all of the budget. ``se`` is the standard error of the
        mean across seeds. ``column`` can be any of the curves'.
        """
        costs = [self.budget * share for share in _READINGS] if costs is None else costs
        runs = pd.DataFrame(
            {
                cost: self.curves[self.curves["cost"] <= cost]
                .groupby(["policy", "seed"], sort=False)[column]
                .last()
                for cost in costs
            }
        )
        means = runs.mean(axis=1).groupby("policy", sort=False)
        return runs.groupby("policy", sort=False).mean().assign(mean=means.mean(), se=means.sem())


def simulate(
    data: LabelData,
    policies: str | Policy | Sequence[str | Policy] | Mapping[str, str | Policy] = "voi",
    *,
    budget: float | None = None,
    prices: Prices | None = None,
    loss: Loss | None = None,
    model: ModelLike = None,
    seeds: int | Sequence[int] = 5,
    batch: int | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> Simulation:
    """Replay policies against recorded votes, with ``data.gold`` as the expert and the truth.

    Args:
        policies: names or objects; a mapping gives each setting its own name.
        budget: the default is 24 for each item.
        prices: unless it says otherwise, ``max_votes`` is the most that any item has recorded.
        model: a label model for every policy, instead of its own.
        seeds: how many, from 0 up, or which.
        batch: how many questions to ask at a time. By default the paper's policies take one
            action, and ``voi`` up to 25 questions or about one expert label's worth.
        jobs: joblib's ``n_jobs``. Each replay uses one thread, so results do not depend on it.
    """
    if data.scores or (data.gold == NO_GOLD).all():
        raise InputError(
            "A replay needs votes for classes, and the truth as the data's gold labels."
        )
    budget = 24.0 * len(data.items) if budget is None else float(budget)
    check_amount(budget, "The budget")
    prices, loss = prices or Prices(), loss or Loss()
    if prices.max_votes is None:
        prices = replace(prices, max_votes=int(data.vote_counts.max()))
    if isinstance(seeds, Integral) and int(seeds) > _MOST_SEEDS:
        raise InputError(f"seeds is how many to run, at most {_MOST_SEEDS:,}. List large seeds.")
    listed: Any = range(seeds) if isinstance(seeds, Integral) else seeds
    seeds = list(dict.fromkeys(map(check_seed, listed)))
    named = _named(policies, model)
    if not len(seeds) or not named or (batch is not None and batch < 1) or jobs == 0:
        raise InputError("A simulation needs a policy, and seeds, batch and jobs of 1 or more.")
    for policy in named.values():
        check_terms(data, model_for(data, policy.model), loss, prices)
    data = replace(data, table=None)
    tasks = [(name, seed) for name in named for seed in seeds]
    streams = get_active_backend()[0].supports_return_generator  # multiprocessing cannot
    results = Parallel(jobs, return_as="generator" if streams else "list", max_nbytes=None)(
        delayed(_replay_alone)(data, named[name], budget, loss, prices, seed, batch)
        for name, seed in tasks
    )
    runs = list(tqdm(results, "replays", len(tasks), disable=not progress, position=0))

    def joined(part: str) -> pd.DataFrame:
        tables = [getattr(run, part) for run in runs]
        owner = pd.DataFrame(tasks, columns=["policy", "seed"])
        owners = owner.iloc[np.repeat(owner.index, [len(table) for table in tables])]
        return owners.reset_index(drop=True).join(pd.concat(tables, ignore_index=True))

    return Simulation(joined("curves"), joined("queries"), joined("labels"), budget)


def _named(policies: Any, model: ModelLike) -> dict[str, Policy]:
    if isinstance(policies, Mapping):
        return {name: resolve_policy(policy, model) for name, policy in policies.items()}
    listed = [policies] if isinstance(policies, str | Policy) else policies
    resolved = [resolve_policy(policy, model) for policy in listed]
    named = {policy.name: policy for policy in resolved}
    if any(named[policy.name] != policy for policy in resolved):
        raise InputError("Two policies have the same name. Pass a dict from names to policies.")
    return named


def _replay_alone(data: LabelData, *arguments: Any) -> Run:
    with LOCK, threadpool_limits(1):  # thread counts belong to the process, as Pyro's state does
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            # A fresh copy, so that no product that was cached with more threads is reused.
            fresh = data.features and replace(data.features)
            return replay(replace(data, features=fresh), *arguments)
        finally:
            torch.set_num_threads(threads)
