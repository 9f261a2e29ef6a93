"""What holds for every policy."""

from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from conftest import make_crowd

import dtal
from dtal.policies import CATALOGUE, Voi

PRICES = dtal.Prices(expert=20)


def small(name):
    return Voi(refit_growth=1.0) if name == "voi" else CATALOGUE[name](seed_items=15)


def run(data, name, budget=300, **settings):
    return dtal.simulate(
        data, small(name), budget=budget, **{"prices": PRICES, "seeds": 1} | settings
    )


@pytest.mark.parametrize("name", CATALOGUE)
def test_budget_repeatability_and_blindness(name):
    data = make_crowd(60)
    first = run(data, name)
    bought = first.queries
    assert 200 < bought["cost"].sum() <= 300
    assert first.curves["cost"].iloc[-1] == bought["cost"].sum()
    assert not bought.duplicated(["item", "annotator"]).any()
    final = dtal.Loss().table((0, 1))[data.gold, first.labels["label"]].sum()
    assert first.curves["loss"].iloc[-1] == final

    # Flip every truth that the expert was not asked for, and every vote that was not bought.
    asked = data.items.isin(bought.query("annotator == 'expert'")["item"])
    seen = data.votes().merge(bought, "left", ["item", "annotator"])["cost"].notna()
    other = replace(
        data,
        gold=np.where(asked, data.gold, 1 - data.gold),
        label=np.where(seen, data.label, 1 - data.label),
    )
    second = run(other, name)
    pd.testing.assert_frame_equal(bought, second.queries)
    pd.testing.assert_frame_equal(first.labels, second.labels)


@pytest.mark.parametrize("name", CATALOGUE)
@pytest.mark.parametrize("budget", [0, 12])
def test_little_or_no_budget(crowd, name, budget):
    result = run(crowd, name, budget)
    assert budget - 5 < result.queries["cost"].sum() <= budget
    assert len(result.labels) == 80
    assert np.isfinite(result.summary()["mean"]).all()


@pytest.mark.parametrize("name", CATALOGUE)
def test_one_class_and_no_features(crowd, name):
    silent = replace(crowd, label=np.zeros_like(crowd.label))
    for data in (silent, crowd.without_features()):
        result = run(data, name, 150)
        assert result.queries["cost"].sum() > 100
        assert np.isfinite(result.curves["expected_loss"]).all()


@pytest.mark.parametrize("name", CATALOGUE)
def test_an_exhausted_pool_ends_the_run(name):
    result = run(make_crowd(20, 3), name, 1e6)
    assert result.queries["cost"].sum() <= 20 * 25
    if name in ("voi", "nguyen", "us-expert"):
        assert result.curves[["loss", "expected_loss"]].iloc[-1].tolist() == pytest.approx([0, 0])


def test_missing_votes_cost_nothing(crowd):
    thin = crowd.take_votes((crowd.annotator > 2) & (crowd.item > 0))
    assert run(thin, "us-crowd", 1e6).queries["cost"].sum() == len(thin.item)


def test_each_baseline_buys_what_its_name_says(crowd):
    experts = {
        name: run(crowd, name, 400).queries.query("annotator == 'expert'")["item"]
        for name in ("us-crowd", "us-expert", "us-crowd-expert")
    }
    assert len(experts["us-crowd"]) == 0
    assert len(experts["us-expert"]) == (400 - 75) // 20
    assert len(experts["us-crowd-expert"]) > 0
    assert (crowd.tally()[experts["us-crowd-expert"]] > 0).all()


@pytest.mark.parametrize("name", ["voi", "nguyen"])
@pytest.mark.parametrize("model", ["input-bernoulli", "gaussian", "mace", "majority"])
def test_any_model_drives_a_policy(name, model):
    curves = run(make_crowd(40), name, 200, model=model).curves
    assert curves["loss"].iloc[-1] < curves["loss"].iloc[0]


def test_results_do_not_depend_on_the_workers(crowd):
    distributed = pytest.importorskip("dask.distributed")

    def sweep(jobs):
        settings = {"few": CATALOGUE["nguyen"](seed_items=4), "voi": small("voi")}
        return dtal.simulate(crowd, settings, budget=30, seeds=2, jobs=jobs).queries

    alone = sweep(1)
    assert alone.groupby(["policy", "seed"]).ngroups == 4
    pd.testing.assert_frame_equal(alone, sweep(2))
    cluster = distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(alone, sweep(-1))


def test_the_curve_follows_the_seed_set_item_by_item(crowd):
    assert run(crowd, "us-crowd", 20).curves["cost"].tolist() == [0, 5, 10, 15, 20]
