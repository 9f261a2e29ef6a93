"""What the votes on murky items say of a crowd's gap, before there is any gold."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import most_doubtful

import dtal

TRUTH = np.arange(2000) % 2


def crowd(murky, error=0.5):
    """Nine simulated annotators, wrong 10% of the time, but more on these shares of each class."""
    rng = np.random.default_rng(0)
    hard = rng.random(len(TRUTH)) < np.array(murky)[TRUTH]
    wrong = rng.random((len(TRUTH), 9)) < np.where(hard, error, 0.1)[:, None]
    return dtal.read_labels(TRUTH[:, None] ^ wrong)


def test_a_crowd_that_splits_on_some_items_is_trusted_less():
    steady, split = (dtal.fit(crowd([share] * 2)).params for share in (0, 0.2))
    assert steady["murk"].max() < 0.04
    assert steady["gap"] < 0.005
    assert split["murk"][0] == pytest.approx([0.2, 0.2], abs=0.08)
    assert split["gap"] > 20 * steady["gap"]


@pytest.mark.parametrize("murkier", [0, 1])
def test_each_class_has_its_own_murk(murkier):
    params = dtal.fit(crowd(0.2 * np.eye(2)[murkier], 0.3)).params
    assert params["murk"][0].argmax() == murkier


def test_votes_alone_tell_a_real_crowd_with_a_small_gap_from_one_with_a_wide_one(real):
    for name, low, high in (("rte", 0.05, 0.1), ("zencrowd", 0.12, 0.25)):
        posterior = dtal.fit(real(name).without_gold())
        assert low < 1 - posterior.probabilities.max(axis=1).mean() < high


@pytest.mark.parametrize("items", [4000, 20_000, 200_000])
def test_a_large_noisy_crowd_does_not_claim_a_wide_gap(items):
    rng, truth = np.random.default_rng(0), np.arange(items) % 2
    wrong = rng.random((items, 5)) >= [0.6, 0.65, 0.7, 0.75, 0.8]
    assert dtal.fit(dtal.read_labels(truth[:, None] ^ wrong)).params["gap"] < 0.12


def test_a_large_crowd_keeps_the_murk_that_it_has():
    rng, truth = np.random.default_rng(0), np.arange(100_000) % 2
    hard = rng.random((len(truth), 1)) < 0.15
    wrong = rng.random((len(truth), 7)) < np.where(hard, 0.5, np.linspace(0.03, 0.2, 7))
    murk = dtal.fit(dtal.read_labels(truth[:, None] ^ wrong)).params["murk"]
    assert murk[0] == pytest.approx([0.15, 0.15], abs=0.06)


def test_the_mode_finds_about_the_murk_that_a_sampler_does(real):
    # NUTS gives .20 and .27. Units that overlook what murk hides of an ability give .02.
    assert dtal.fit(real("rte").without_gold()).params["murk"].min() > 0.1


def test_a_cold_fit_with_much_doubtful_gold_finds_the_mode_of_a_warm_one(real):
    data = real("proton-beam")
    loss, short = dtal.Loss().table(data.classes), []
    for each in (200, 230, 310, 325):
        gold, warm = np.full(len(data.items), -1), None
        for _ in range(4):
            told = replace(data, gold=gold.copy())
            cold, warm = (dtal.fit(told, start=start, tolerance=3e-5) for start in (None, warm))
            short.append(warm.history[-1] - cold.history[-1])
            doubtful = most_doubtful(cold.probabilities, loss, each)
            gold[doubtful] = data.gold[doubtful]
    assert max(short) < 25  # a mode in which the gap is all but total is about 100 short
