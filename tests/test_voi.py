from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import make_crowd, make_items
from scipy.special import ndtri
from scipy.stats import binom, hypergeom

import dtal
from dtal.decision import teaching
from dtal.decision.bounds import most_hits, recall_bound
from dtal.decision.calibrating import hedge
from dtal.decision.policy import Memory, Query, State
from dtal.decision.quality import expected_quality, interval
from dtal.decision.reuse import by_item
from dtal.decision.valuation import gain_per_vote
from dtal.policies import Voi


def test_a_vote_is_valued_by_the_best_run_that_fits():
    gains = np.tile([0, 0.2, 0.9], (4, 1))
    value = gain_per_vote(gains, np.array([0, 0, 2, 3]), np.array([5, 2, 5, 5]))
    assert np.allclose(value, [0.3, 0.1, 0.7, 0])


def test_teaching_credit_is_the_fall_in_the_others_variance():
    errors, information = np.random.default_rng(0).normal(size=(5, 3)), 0.2
    gain = teaching.lesson(errors, np.ones((5, 2))).gain(np.array([information]), np.array([0]))
    after = (
        errors @ np.linalg.inv(np.eye(3) + information * np.outer(errors[0], errors[0])) @ errors.T
    )
    fall = np.diag(errors @ errors.T - after)[1:].sum()
    assert gain == pytest.approx([fall / np.sqrt(8 * np.pi)])


@pytest.fixture(scope="module")
def state(crowd):
    data = crowd.take_votes(crowd.item < 40).without_gold()
    return State(data, dtal.Loss().table((0, 1)), dtal.Prices())


@pytest.fixture(scope="module")
def assess(state):
    memory = Voi().assess(state, Memory()).memory
    return lambda **changes: Voi().assess(replace(state, **changes), memory)


def test_labels_minimise_any_loss_matrix():
    data, matrix = make_crowd(40, 3).without_gold(), np.array([[0, 1, 9], [5, 0.2, 1], [1, 7, 0]])
    view = Voi().assess(State(data, matrix, dtal.Prices()), Memory())
    assert np.allclose(view.risks, (view.posterior.probabilities @ matrix).min(axis=1))
    assert (view.labels != view.probabilities.argmax(axis=1)).any()


def test_a_cheap_expert_is_asked_before_any_vote(assess, state):
    chosen = assess(prices=dtal.Prices(vote=1, expert=1)).choose(10, 100)
    assert {query.who for query in chosen} == {"expert"}
    assert (state.data.vote_counts[[query.item for query in chosen]] == 0).any()
    assert {query.who for query in assess().choose(10, 1000)} == {"anyone"}


def test_pending_questions_are_not_asked_again(assess):
    prices = dtal.Prices(vote=None)
    first = assess(prices=prices).choose(5, 1000)
    second = assess(prices=prices, pending=first).choose(5, 1000)
    assert len({query.item for query in first + second}) == 10
    best = assess().choose(1, 10)[0]
    assert assess(pending=[best, best]).choose(1, 10)[0].item != best.item


def test_a_batch_avoids_near_duplicates():
    items, truth = make_items(60)
    data = dtal.synthetic.mixed_crowd(np.tile(truth, 3), np.tile(items, (3, 1))).data
    data = data.take_votes(data.item % 60 < 20).without_gold()
    state = State(data, dtal.Loss().table((0, 1)), dtal.Prices(vote=None))
    view = Voi(measure=False).assess(state, Memory())
    assert len({query.item % 60 for query in view.choose(10, 1e4)}) == 10


def test_routing_respects_price_capacity_and_items(assess, state):
    roster = (
        dtal.Annotator("llm", 0.01, capacity=6),
        dtal.Annotator("specialist", 0.01, items=[50, 51]),
        dtal.Annotator("simulated-0", 1),
    )
    prices = dtal.Prices(vote=None, expert=None, annotators=roster)
    chosen = pd.DataFrame(assess(prices=prices, pending=[Query(70, "llm")]).choose(30, 1000))
    by = chosen.groupby("who")["item"].agg(set)
    assert chosen["who"][0] != "simulated-0"
    assert len(by["llm"]) == 5
    assert 70 not in by["llm"]
    assert by["specialist"] <= {50, 51}
    assert not by["simulated-0"] & set(state.data.item[state.data.annotator == 0])
    assert not chosen.duplicated().any()


def test_routing_asks_the_regional_expert_first():
    items, truth = make_items(400)
    local = []
    for seed in range(5):
        made = dtal.synthetic.regional_experts(items, truth, annotators=3, seed=seed)
        data = made.data.take_votes(made.data.item < 300).without_gold()
        roster = [dtal.Annotator(name) for name in data.annotators]
        state = State(data, 1 - np.eye(2), dtal.Prices(None, None, roster))
        chosen = Voi(model="input-bernoulli").assess(state, Memory()).choose(30, 100)
        first = pd.DataFrame(chosen).drop_duplicates("item")  # a second must be someone else
        local += list(data.annotators[made.params["region"][first["item"]]] == first["who"])
    assert np.mean(local) > 0.6  # by chance, a third


@pytest.mark.parametrize("method", ["map", "svi"])
def test_a_refit_leaves_a_mode_with_the_classes_swapped(method):
    items, truth = make_items(150)
    votes = dtal.synthetic.regional_experts(items, truth).data.without_gold()
    policy, loss = Voi(model="bernoulli", method=method), 1 - np.eye(2)
    early = replace(votes, gold=1 - truth).take_votes(votes.item < 40)  # forces the mirror image
    swapped = policy.assess(State(early, loss, dtal.Prices()), Memory())
    assert (swapped.posterior.annotators()["accuracy"] < 0.5).all()
    later = policy.assess(State(votes, loss, dtal.Prices()), swapped.memory)
    assert (later.labels == truth).mean() > 0.8


def test_with_features_a_young_campaign_leaves_a_poor_mode_before_its_labels_double():
    items, truth = make_items(100)
    votes = dtal.synthetic.mixed_crowd(truth, items, votes_per_item=5).data.without_gold()
    policy, loss = Voi(model=dtal.models.Bernoulli()), 1 - np.eye(2)  # with a classifier
    early = replace(votes, gold=1 - truth).take_votes(votes.item < 40)
    swapped = policy.assess(State(early, loss, dtal.Prices()), Memory())
    assert (swapped.posterior.annotators()["accuracy"] < 0.5).all()
    later = policy.assess(State(votes, loss, dtal.Prices()), swapped.memory)
    assert (later.labels == truth).mean() > 0.8


def test_it_stops_when_nothing_pays(assess):
    scores = assess().scores()["score"]
    assert assess(loss_value=0.99 / scores.max()).choose(10, 1000) == []
    assert len(assess(loss_value=1.01 / scores.max()).choose(10, 1000)) >= 1


def test_a_cold_start_buys_overlap(crowd):
    empty = crowd.take_votes(crowd.item < 0).without_gold()
    state = State(empty, dtal.Loss().table((0, 1)), dtal.Prices())
    chosen = Voi().assess(state, Memory()).choose(30, 1000)
    assert pd.Series([query.item for query in chosen]).value_counts().tolist() == [3] * 10
    assert Voi().assess(replace(state, loss_value=1e-3), Memory()).choose(30, 1000) == []


@pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")
def test_an_svi_posterior_drives_it(state):
    view = Voi(model="bernoulli", method="svi").assess(state, Memory())
    assert view.posterior.method == "svi"
    assert len(view.choose(5, 100)) == 5


def test_quality_is_reported_with_intervals(assess):
    view = assess()
    quality, p = expected_quality(view, 1), view.probabilities[:, 1]
    assert quality["expected_loss"] == pytest.approx(view.expected_loss)
    assert quality["recall"] == pytest.approx(p[view.labels == 1].sum() / p.sum())
    assert quality["precision"] == pytest.approx(p[view.labels == 1].mean())
    for name in ("expected_loss", "recall", "precision"):
        assert quality[f"{name}_low"] <= quality[name] <= quality[f"{name}_high"]


@pytest.mark.parametrize(
    ("counts", "ends"),
    [([1] * 100, (5, 94)), ([70, 22, 8], (0, 1)), ([8, 22, 70], (1, 2)), ([3, 94, 3], (1, 1))],
)
def test_an_interval_leaves_out_as_much_as_ties_allow(counts, ends):
    assert interval(np.repeat(np.arange(len(counts)), counts)[::-1], 0.9) == ends


def test_the_hypergeometric_bound_is_exact():
    bound = most_hits(1000, 100, 2, 0.05)
    assert hypergeom.cdf(2, 1000, bound, 100) > 0.05 >= hypergeom.cdf(2, 1000, bound + 1, 100)
    assert most_hits(50, 50, 3, 0.05) == 3
    assert recall_bound(10, (40, 40, 2), (12, 12, 4)) == 18 / 20


@pytest.mark.parametrize(("missed", "sampled_included"), [(30, 0), (30, 50), (200, 50)])
def test_the_audit_bound_holds_in_1000_audits(missed, sampled_included):
    rng, found = np.random.default_rng(0), 150 if sampled_included else 0
    hits = rng.hypergeometric(missed, 1200 - missed, 200, 1000)
    false = rng.hypergeometric(200 - found, found, sampled_included, 1000)
    outcomes, counts = np.unique(np.column_stack([hits, false]), axis=0, return_counts=True)
    bounds = np.array(
        [recall_bound(40, (1200, 200, h), (200, sampled_included, f)) for h, f in outcomes]
    )
    recall = (40 + found) / (40 + found + missed)
    assert np.average(bounds <= recall, weights=counts) >= 0.95 - 2 * np.sqrt(0.05 * 0.95 / 1000)
    assert np.average(bounds, weights=counts) > 0.7 * recall


@pytest.mark.parametrize("spread", [1e-9, 0.8])
def test_a_votes_hedge_is_its_gain_under_a_margin_in_doubt(spread):
    joint = np.random.default_rng(0).dirichlet(np.ones(4), 20).reshape(20, 2, 2)
    loss, shifts = np.array([[0, 1], [3, 0]]), spread * ndtri((np.arange(20_000) + 0.5) / 20_000)

    def least(chances):
        risks = chances / chances.sum(axis=1, keepdims=True) @ loss
        return chances.sum(axis=1) * np.minimum(risks[:, :1], risks[:, 1:] + shifts).mean(axis=1)

    gain = least(joint.sum(axis=2)) - least(joint[:, :, 0]) - least(joint[:, :, 1])
    apart = np.tile(loss[:, 1] - loss[:, 0], (20, 1))
    assert gain.max() > 0.05
    assert np.allclose(hedge(apart, np.full(20, spread), np.ones(20), joint), gain, atol=1e-4)


def test_a_hedge_sees_the_runs_that_nearly_change_a_label():
    """Five clear votes leave .094 for the positive class, where .091 would change the label."""
    states = np.array([[0.44, 0.06], [0.044, 0.456]])  # true class, and the crowd's consensus
    runs = [(states @ binom.pmf(np.arange(n + 1), n, [[0.25], [0.75]]))[None] for n in range(1, 6)]
    assert all((run[0, 1] * 10 > run[0, 0]).all() for run in runs)
    one, five = (hedge(np.array([[-1, 10]]), np.full(1, 0.6), np.full(1, n), *runs) for n in (1, 5))
    assert one < 0.005 < five  # 0.005 is the expert's gain for each unit of price


def test_values_are_redone_only_where_their_inputs_changed():
    memo, seen, x = {}, [], np.arange(12.0).reshape(4, 3)

    def work(rows, scale):
        seen.append(len(rows))
        return rows.sum(axis=1) * scale

    for each in (x, x, np.where(x == 4, 0, x), x[:3]):
        scale = np.arange(len(each))
        assert (by_item(memo, "a", work, each, scale) == each.sum(axis=1) * scale).all()
    assert seen == [4, 1, 3]


def test_a_noisy_real_crowd_is_not_given_up_for_the_expert(real):
    bought = dtal.simulate(real("rte"), "voi", budget=3 * 800, seeds=2, batch=50).queries
    assert bought.query("annotator == 'expert'")["cost"].sum() < 0.6 * bought["cost"].sum()


def test_it_halves_the_baseline_on_a_real_review(real):
    pool, policies = real("appendicitis"), ["voi", "us-crowd"]
    result = dtal.simulate(pool, policies, budget=3 * 1664, seeds=1, batch=100)
    loss = result.summary([3 * 1664])["mean"]
    assert loss["voi"] < loss["us-crowd"] / 2
