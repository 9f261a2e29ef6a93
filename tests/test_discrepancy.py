"""The correction that gold makes to a model's chances of error."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import against_the_rest
from scipy.special import expit, logit
from scipy.stats import binom, norm

import dtal
from dtal.decision.blind_spots import spot_chances, with_blind_spots
from dtal.decision.discrepancy import Discrepancy
from dtal.decision.policy import Memory, State
from dtal.decision.quality import expected_quality, possible_chances
from dtal.decision.valuation import belief_for_deciding
from dtal.policies import Voi

LOSS = 1 - np.eye(2)


def all_labelled_0(chances, gold):
    blind = np.column_stack([1 - chances, chances])[None]
    return Discrepancy.of(blind, np.zeros(len(gold), int), gold, LOSS)


def misses(chances, gold):
    """The 5%, 50% and 95% quantiles of the expected number of misses."""
    return np.quantile(all_labelled_0(chances, gold).sample(4000)[0, :, 1, 0], [0.05, 0.5, 0.95])


@pytest.mark.parametrize(("tried", "found"), [(0, 0), (400, 5), (400, 20), (400, 40), (400, 120)])
def test_alike_items_get_the_posterior_of_one_shift(tried, found):
    gold, chances = np.repeat([1, 0, -1], [found, tried - found, 1000]), np.full(tried + 1000, 0.05)
    shift = np.linspace(-5, 5, 4001)
    rate = expit(logit(0.05) + shift)
    prior = norm.pdf(shift[:, None], scale=[0.1, 0.5, 1.25]) @ [0.7, 0.2, 0.1]
    mass = prior * binom.pmf(found, tried, rate)
    exact = 1000 * np.interp([0.05, 0.5, 0.95], mass.cumsum() / mass.sum(), rate)
    assert misses(chances, gold) == pytest.approx(exact, rel=0.15)  # a normal misses the skew
    centre = 1000 * expit(logit(0.05) + np.average(shift, weights=mass))
    assert all_labelled_0(chances, gold).errors()[0, 1, 0] == pytest.approx(centre, rel=0.06)


def test_without_gold_the_expectation_is_the_models():
    rng = np.random.default_rng(0)
    blind = rng.dirichlet([0.1, 0.3, 1], (3, 200))
    labels = blind[0].argmax(axis=1)
    errors = Discrepancy.of(blind, labels, np.full(200, -1), 1 - np.eye(3)).errors()
    assert errors == pytest.approx(blind.swapaxes(1, 2) @ np.eye(3)[labels])


def test_the_doubt_about_all_errors_does_not_average_out_over_many_labels():
    widths = []
    for k in (2, 8, 20):
        labels = np.arange(400) % k
        blind = np.where(np.eye(k)[labels], 0.9, 0.1 / (k - 1))[None]
        errors = Discrepancy.of(blind, labels, np.full(400, -1), 1 - np.eye(k)).sample(2000)[0]
        low, high = np.quantile((errors * (1 - np.eye(k))).sum(axis=(1, 2)), [0.05, 0.95])
        widths.append(np.log(high / low))
    assert min(widths[1:]) > widths[0]


def doubtful_gold(true_odds, seed):
    """A model's chances, gold on the most doubtful fifth, and the misses among the rest."""
    odds = np.linspace(-0.5, -4, 5000)
    truth = (np.random.default_rng(seed).random(5000) < expit(true_odds(odds))).astype(int)
    return expit(odds), np.where(np.arange(5000) < 1000, truth, -1), truth[1000:].sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_its_gold_refutes_is_corrected_and_doubted_more(seed):
    widths = []
    for true_odds in (lambda odds: odds, lambda odds: 2.5 * odds):
        chances, gold, missed = doubtful_gold(true_odds, seed)
        low, _, high = misses(chances, gold)
        assert 0.9 * low < missed < 1.1 * high
        widths.append(np.log(high / low))
    assert widths[1] > 2 * widths[0]
    assert all_labelled_0(chances, gold).errors()[0, 1, 0] < 2.5 * missed < chances[1000:].sum() / 3


def test_gold_on_doubtful_items_does_not_vouch_for_the_clear_ones():
    chances, rng = expit(np.linspace(-0.5, -4, 10_000)), np.random.default_rng(0)
    truth, widths = (rng.random(10_000) < chances).astype(int), []
    for order in (np.arange(10_000), rng.permutation(10_000)):
        low, _, high = misses(chances, np.where(order < 3000, truth, -1))
        assert low < truth[order >= 3000].sum() < high
        widths.append(np.log(high / low))
    assert widths[0] > 2 * widths[1]


@pytest.mark.parametrize("chance", [0, 1e-9, 1e-3])
def test_a_model_that_is_sure_and_wrong_gets_its_golds_error_rate(chance):
    gold = np.repeat([1, 0, -1], [100, 100, 1000])
    expected = all_labelled_0(np.full(1200, chance), gold).errors()[0, 1, 0]
    assert expected == pytest.approx(450, abs=50)


def test_errors_keep_their_true_classes_and_gold_counts_for_none():
    blind = np.tile([[0.1, 0.7, 0.2], [0.0, 0.1, 0.9]], (3, 50, 1))
    labels, loss = np.tile([1, 2], 50), 1 - np.eye(3)
    mean, _ = Discrepancy.of(blind, labels, np.where(labels == 2, 2, -1), loss).sample(5)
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
    fitted, draws = after.without_own_gold()
    assert fitted == pytest.approx(before.probabilities)
    assert draws == pytest.approx(belief_for_deciding(before.posterior).probabilities)
    assert belief_for_deciding(after.posterior).probabilities[:, 7, 1] == pytest.approx(1)


@pytest.mark.parametrize("k", [2, 4])
def test_each_items_possible_chances_add_up_to_the_corrected_errors(k):
    data = dtal.synthetic.mixed_crowd(np.arange(200) % k, accuracy=0.8, votes_per_item=3).data
    gold, loss = np.where(np.arange(200) < 40, data.gold, -1), 1 - np.eye(k)
    view = Voi().assess(State(replace(data, gold=gold), loss, dtal.Prices()), Memory())
    chances = possible_chances(view, np.arange(200), 96)
    assert chances.min() >= 0 and chances.sum(axis=2) == pytest.approx(1)
    assert (chances[:, :40] == np.eye(k)[gold[:40]]).all()
    draws = with_blind_spots(view.without_own_gold()[1], gold)
    errors = Discrepancy.of(draws, view.labels, gold, loss).sample(len(chances) // len(draws))[0]
    by_item = chances.swapaxes(1, 2) @ np.eye(k)[view.labels]
    capped = (chances[:, np.arange(200), view.labels] < 1e-9).any(axis=1)  # no chance passes 1
    assert capped.mean() < 0.2
    assert by_item[~capped] * loss == pytest.approx(errors[~capped] * loss, rel=1e-4)
    assert possible_chances(view, np.array([7, 150]), 96) == pytest.approx(chances[:, [7, 150]])


def after_doubtful_gold(data, each):
    """The view, its quality and its true loss, after three rounds of gold on the riskiest items."""
    loss, gold = dtal.Loss().table(data.classes), np.full(len(data.items), -1)
    for _ in range(4):
        view = Voi().assess(State(replace(data, gold=gold.copy()), loss, dtal.Prices()), Memory())
        doubtful = np.argsort(-view.risks, kind="stable")[:each]
        gold[doubtful] = data.gold[doubtful]
    return view, expected_quality(view, None), loss[data.gold, view.labels].sum()


def test_gold_corrects_a_model_that_expects_far_too_many_errors_of_a_real_crowd(real):
    view, quality, lost = after_doubtful_gold(against_the_rest(real("web"), 0), 100)
    assert quality["expected_loss_low"] <= lost <= quality["expected_loss_high"]
    assert lost / 2 < quality["expected_loss"] < 2 * lost
    assert view.expected_loss > 4 * lost


@pytest.mark.parametrize(
    ("name", "each"), [("proton-beam", 284), ("zencrowd", 127), ("product", 500)]
)
def test_much_gold_on_the_doubtful_items_of_a_real_crowd_leaves_the_interval_true(real, name, each):
    _, quality, lost = after_doubtful_gold(real(name), each)
    assert quality["expected_loss_low"] < lost
    assert quality["expected_loss_high"] < 4 * lost
    least = {"product": 0.5, "zencrowd": 0.85}
    if name in least and quality["expected_loss_high"] <= lost:
        assert quality["expected_loss_high"] > least[name] * lost
        pytest.xfail("a known limit: docs/results.md")
    assert lost < quality["expected_loss_high"]
