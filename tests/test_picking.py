"""Gold that was picked for its class: known positives, and balanced control tasks."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from conftest import accuracy, make_items
from scipy.special import logsumexp

import dtal
from dtal.inference.fitters.objective import Objective
from dtal.inference.isolation import isolated
from dtal.io import spool
from dtal.models import Bernoulli, LabelModel, Prevalence

pytestmark = pytest.mark.filterwarnings(
    "ignore::dtal.DataWarning", "ignore::dtal.ConvergenceWarning"
)
SIZE = 1500


@pytest.fixture(scope="module")
def pool():
    """One item in ten is positive, and a fifth of those look negative to the simulated crowd."""
    rng = np.random.default_rng(0)
    truth = 1 * (rng.random(SIZE) < 0.1)
    seen = truth * (rng.random(SIZE) > 0.2)
    return replace(dtal.read_labels(seen[:, None] ^ (rng.random((SIZE, 5)) < 0.1)), gold=truth)


def first(mask, count):
    return mask & (mask.cumsum() <= count)


def with_gold(data, known):
    return replace(data, gold=np.where(known, data.gold, -1))


@pytest.fixture(scope="module")
def positives(pool):
    return with_gold(pool, first(pool.gold == 1, 50))


@pytest.fixture(scope="module")
def picked(positives):
    with pytest.warns(dtal.DataWarning, match="picked for their classes"):
        return dtal.fit(positives)


def test_known_positives_show_how_many_the_crowd_misses(pool, positives, picked):
    missed = (pool.tally()[:, 1] < 3) & (positives.gold < 0)
    assert np.array_equal(picked.data.picked, positives.gold == 1)
    assert accuracy(pool, picked.probabilities) > 0.97
    assert picked.probabilities[missed, 1].sum() == pytest.approx(pool.gold[missed].sum(), rel=0.5)


@pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")
def test_the_user_can_say_that_none_was_picked(pool, positives):
    posterior = dtal.fit(replace(positives, picked=np.zeros(SIZE, bool)))
    assert posterior.probabilities[:, 1].sum() > 1.5 * pool.gold.sum()


@pytest.mark.parametrize("wrong", [np.ones(3, bool), np.arange(SIZE), [True] * SIZE])
def test_picked_must_mark_each_item(positives, wrong):
    with pytest.raises(dtal.InputError, match="picked"):
        dtal.fit(replace(positives, picked=wrong))


def test_the_likelihood_is_that_of_the_votes_given_the_class():
    data = dtal.read_labels([[1, 0], [0, 0], [1, 1]], gold={0: 1, 2: 1})
    data = replace(data, picked=np.array([True, False, False]))
    model = LabelModel(Prevalence(), Bernoulli())
    fit = dtal.fit(data, model)
    share = fit.params["truth_prevalence"][0]
    right = np.array([fit.confusion(who).iloc[0, 0] for who in (0, 1)])
    by_hand = np.log(right[0] * (1 - right[1])) + np.log(share[1] * right.prod())
    by_hand += logsumexp(np.log(share * [right.prod(), (1 - right).prod()]))
    with isolated(0):
        mode = {name: value[0, 0] for name, value in fit.estimate.latent.items()}
        ours, plain = (
            Objective(model, replace(fit.predictive.batch, picked=marks), mode)
            for marks in (data.picked, None)
        )
        prior = plain.trace(plain.origin).log_density.item()
        assert ours.value_and_gradient(ours.origin)[0] - prior == pytest.approx(by_hand)
    values = {name: value for name, (value, _) in ours.trace(ours.origin).values.items()}
    program = pyro.condition(dtal.program(data, model), values)
    factor = pyro.poutine.trace(program).get_trace().nodes["anchor"]["fn"].log_factor
    assert torch.isclose(factor, -torch.tensor(share[1]).log())


def test_picked_gold_leaves_the_likeliest_share_to_the_other_items():
    data = dtal.read_labels(np.zeros((10, 1), int), gold=dict(enumerate([1] * 6 + [0] * 4)))
    data = replace(data.take_votes(np.zeros(10, bool)), picked=np.arange(10) < 5)
    fit = dtal.fit(data, LabelModel(Prevalence(), Bernoulli()), flat_prior=True)
    assert fit.params["truth_prevalence"][0, 1] == pytest.approx(1 / 5, abs=0.01)


@pytest.mark.parametrize("case", ["no votes", "many votes", "some negatives", "features", "svi"])
def test_other_kinds_of_picked_gold(pool, positives, case):
    data, known = positives, positives.gold >= 0
    if case == "no votes":
        data = data.take_votes(~known[data.item])
    elif case == "many votes":
        again = data.votes()[known[data.item]]
        votes = [data.votes(), *(again.assign(annotator=again.annotator + n) for n in (5, 10))]
        data = replace(dtal.read_labels(pd.concat(votes)), gold=data.gold)
    elif case == "some negatives":
        data = with_gold(pool, known | first(pool.gold == 0, 10))
        data = data.take_votes(data.gold[data.item] < 0)
    elif case == "features":
        x = np.random.default_rng(1).normal(size=(SIZE, 3)) + 0.5 * pool.gold[:, None]
        data = replace(dtal.read_labels(data.votes(), x), gold=data.gold)
    posterior = dtal.fit(data, **({"method": "svi", "steps": 150} if case == "svi" else {}))
    assert posterior.data.picked is not None
    assert posterior.probabilities[:, 1].sum() == pytest.approx(pool.gold.sum(), rel=0.25)


@pytest.mark.parametrize("case", ["random", "negatives", "split", "voted positive", "two"])
def test_gold_that_was_not_picked_is_left_alone(pool, case):
    votes = pool.tally()[:, 1]
    known = {
        "random": np.arange(SIZE) < 60,
        "negatives": first(pool.gold == 0, 15),  # as a random sample often is
        "split": first((votes == 2) | (votes == 3), 50),
        "voted positive": first(votes >= 3, 50),
        "two": first(pool.gold == 1, 2),
    }
    with warnings.catch_warnings(action="error"):
        assert dtal.fit(with_gold(pool, known[case])).data.picked is None


@pytest.mark.parametrize("name", ["product", "zencrowd"])
def test_known_positives_of_a_real_crowd(real, name):
    data = real(name)
    chances = dtal.fit(with_gold(data, first(data.gold == 1, 50))).probabilities
    assert accuracy(data, chances) > accuracy(data, data.tally())


@pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")
def test_random_gold_that_shows_a_wide_gap_was_not_picked(real):
    data = real("llmjudge")
    assert dtal.fit(with_gold(data, np.arange(len(data.gold)) % 30 == 0)).data.picked is None


def test_corrections_alone_get_a_warning(pool):
    with pytest.warns(dtal.MisfitWarning, match="corrections alone"):
        dtal.fit(with_gold(pool, first(pool.tally().argmax(axis=1) != pool.gold, 20)))


def test_what_follows_from_a_posterior_keeps_its_marks(pool, picked, tmp_path):
    picked.save(tmp_path / "fit.npz")
    item = np.flatnonzero(picked.data.gold < 0)[0]
    later = dtal.load(tmp_path / "fit.npz").condition(gold={item: pool.gold[item]})
    again = dtal.fit(later.data, start=later)
    assert np.array_equal(again.data.picked, picked.data.picked)
    assert later.belief(16).probabilities[..., 1].mean() == pytest.approx(0.1, abs=0.025)
    next_job = dtal.fit(pool.without_gold().take_items(np.arange(500, 900)), prior=picked)
    assert next_job.probabilities[:, 1].mean() == pytest.approx(0.1, abs=0.04)


def test_a_streamed_fit(pool, positives, picked, tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    pool.votes().to_parquet(tmp_path / "votes.parquet")
    monkeypatch.setattr(spool, "PART_VOTES", 4000)
    gold = dict.fromkeys(np.flatnonzero(positives.gold == 1).tolist(), 1)
    with pytest.warns(dtal.DataWarning, match="picked for their classes"):
        labels, _ = dtal.fit_stream(tmp_path / "votes.parquet", gold=gold)
    assert labels.iloc[:, 2].sum() == pytest.approx(picked.probabilities[:, 1].sum(), rel=0.05)


@pytest.mark.parametrize("at_once", [True, False])
def test_a_campaign_that_starts_from_known_positives(pool, positives, at_once):
    known = positives.gold == 1
    gold, votes = dict.fromkeys(np.flatnonzero(known).tolist(), 1), pool.votes()[~known[pool.item]]
    items = pool.items.to_frame(name="item")
    job = dtal.Campaign.create(
        None, items, [0, 1], 1e5, gold=gold, votes=votes if at_once else None
    )
    if not at_once:
        job.ask(1)
        job.tell(votes)
    labels, status = job.labels()["label"].to_numpy(), job.status()
    loss = np.where(labels == pool.gold, 0, 1 + 9 * pool.gold).sum()
    assert (labels == pool.gold).mean() > 0.9
    assert status["expected_loss_low"] <= loss <= status["expected_loss_high"]


def test_gold_that_a_campaign_asked_for_is_never_picked(pool, monkeypatch):
    monkeypatch.setattr("dtal.inference.picking._odds", None)
    job = dtal.Campaign.create(None, pool.items.to_frame(name="item"), [0, 1], 1e5)
    job.ask(1)
    job.tell(pd.DataFrame({"item": range(20), "annotator": "expert", "label": 1}))
    assert job.status()["expert_labels"] == 20


@pytest.mark.parametrize(("features", "known"), [(False, 15), (True, 15), (False, 1), (True, 2)])
def test_known_positives_alone_say_nothing_of_the_pool(features, known):
    items = make_items(200)[0] if features else pd.DataFrame({"item": range(200)})
    job = dtal.Campaign.create(None, items, [0, 1], 2e3, gold=dict.fromkeys(range(known), 1))
    assert job.status()["recall"] is None
    assert 1 / 3 < job.status()["expected_loss"] / (200 - known) < 93 / 185  # a coin flip: 1 / 2
    assert job.plan(prevalence=0.1, accuracy=0.85)["crowd"].iloc[-1] > 0
    assert len(job.ask(5)) == 5
