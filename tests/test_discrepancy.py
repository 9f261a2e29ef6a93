"""The correction that gold makes to a model's chances of error, for the intervals."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binom, norm

import dtal
from dtal.decision.blind_spots import spot_chances, with_blind_spots
from dtal.decision.discrepancy import corrected_errors
from dtal.decision.policy import Memory, State
from dtal.decision.quality import expected_quality
from dtal.decision.valuation import belief_for_deciding
from dtal.policies import Voi

LOSS = 1 - np.eye(2)


def misses(chances, gold):
    """Samples of the expected number of misses, when every item is labelled 0."""
    blind = np.column_stack([1 - chances, chances])[None]
    return corrected_errors(blind, np.zeros(len(gold), int), gold, LOSS, 4000)[0][:, 1, 0]


@pytest.mark.parametrize(("tried", "found"), [(0, 0), (400, 5), (400, 20), (400, 120)])
def test_alike_items_get_the_posterior_of_one_shift(tried, found):
    gold = np.repeat([1, 0, -1], [found, tried - found, 1000])
    shift = np.linspace(-4, 4, 4001)
    rate = expit(logit(0.05) + shift)
    mass = (norm.pdf(shift, scale=0.7) * binom.pmf(found, tried, rate)).cumsum()
    exact = 1000 * np.interp([0.05, 0.5, 0.95], mass / mass[-1], rate)
    sampled = np.quantile(misses(np.full(len(gold), 0.05), gold), [0.05, 0.5, 0.95])
    assert sampled == pytest.approx(exact, rel=0.1)  # a normal misses the skew of five errors


def test_gold_on_doubtful_items_does_not_vouch_for_the_clear_ones():
    chances, rng = np.linspace(0.1, 0.05, 5000), np.random.default_rng(0)
    truth, widths = (rng.random(5000) < chances).astype(int), []
    for order in (np.arange(5000), rng.permutation(5000)):
        low, high = np.quantile(misses(chances, np.where(order < 1000, truth, -1)), [0.05, 0.95])
        assert low < truth[order >= 1000].sum() < high
        widths.append(np.log(high / low))
    assert widths[0] > 2 * widths[1]


def test_errors_keep_their_true_classes_and_gold_counts_for_none():
    blind = np.tile([[0.1, 0.7, 0.2], [0.0, 0.1, 0.9]], (3, 50, 1))
    labels, loss = np.tile([1, 2], 50), 1 - np.eye(3)
    mean, _ = corrected_errors(blind, labels, np.where(labels == 2, 2, -1), loss, 5)
    assert mean.shape == (15, 3, 3)
    assert mean[:, 2, 1] == pytest.approx(2 * mean[:, 0, 1])
    assert mean[:, 0, 1].min() > 0 == mean[:, :, [0, 2]].max()


@pytest.mark.parametrize(("tried", "found"), [(0, 0), (5, 0), (60, 0), (5, 1), (100, 20)])
def test_blind_spots_get_their_exact_posterior(tried, found):
    gold = np.repeat([1, 0, -1], [found, tried - found, 1])
    sure = np.tile([1.0, 0.0], (1000, len(gold), 1))
    errors = with_blind_spots(sure, gold)[:, -1, 1]
    rates = np.array([0, *np.arange(10, 61, 5) / 200])
    mass = np.array([0.85, *[0.15 / 11] * 11]) * binom.pmf(found, tried, rates)
    assert (errors > 0.01).mean() == pytest.approx(1 - mass[0] / mass.sum(), abs=0.001)
    assert errors.mean() == pytest.approx(mass @ rates / mass.sum(), abs=0.001)


def test_errors_that_a_fit_has_absorbed_do_not_rule_out_a_blind_spot():
    gold, fitted = np.repeat([1, 0], [15, 45]), np.tile([0.75, 0.25], (60, 1))
    assert 1 - spot_chances(gold, fitted)[0] >= 0.15
    clear = np.vstack([fitted, np.tile([0.995, 0.005], (20, 1))])
    assert 1 - spot_chances(np.append(gold, [0] * 20), clear)[0] < 0.03
    assert 1 - spot_chances(np.append(gold, [0] * 16 + [1] * 4), clear)[0] > 0.9


@pytest.mark.parametrize("tables", [True, False])
def test_blind_draws_leave_out_only_an_items_own_gold(tables, monkeypatch):
    if not tables:
        monkeypatch.setattr("dtal.inference.factors._CELLS", 0)
    data = dtal.synthetic.mixed_crowd(np.arange(60) % 2, honest=5, votes_per_item=3).data
    state = State(data.without_gold(), LOSS, dtal.Prices())
    before = Voi().assess(state, Memory())
    told = replace(state, data=replace(data, gold=np.where(np.arange(60) == 7, data.gold, -1)))
    after = Voi().assess(told, before.memory)  # one label is too few for a refit
    assert after.blind_draws() == pytest.approx(belief_for_deciding(before.posterior).probabilities)
    assert belief_for_deciding(after.posterior).probabilities[:, 7, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "each"), [("proton-beam", 284), ("zencrowd", 127), ("product", 500)]
)
def test_much_gold_on_the_doubtful_items_of_a_real_crowd_leaves_the_interval_true(real, name, each):
    data = real(name)
    loss, gold = dtal.Loss().table(data.classes), np.full(len(data.items), -1)
    for _ in range(4):
        view = Voi().assess(State(replace(data, gold=gold.copy()), loss, dtal.Prices()), Memory())
        quality, lost = expected_quality(view, None), loss[data.gold, view.labels].sum()
        doubtful = np.argsort(-view.risks, kind="stable")[:each]
        gold[doubtful] = data.gold[doubtful]
    assert quality["expected_loss_low"] < lost
    assert quality["expected_loss_high"] < 4 * lost
    if name == "product" and quality["expected_loss_high"] <= lost:
        assert quality["expected_loss_high"] > 0.5 * lost
        pytest.xfail("a known limit: docs/results.md")
    assert lost < quality["expected_loss_high"]
