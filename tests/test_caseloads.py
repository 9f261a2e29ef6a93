"""A simulated pool that is sorted by class, and handed out in batches."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import accuracy, in_batches

import dtal
from dtal.inference.caseloads import _with_tilt
from dtal.inference.overruling import PlainVote

pytestmark = pytest.mark.filterwarnings(
    "ignore::dtal.DataWarning", "ignore::dtal.ConvergenceWarning"
)


@pytest.fixture(scope="module")
def pool():
    return in_batches(np.arange(600) // 300)


@pytest.fixture(scope="module")
def tilted(pool):
    with pytest.warns(dtal.DataWarning, match="given different classes"):
        return dtal.fit(pool.without_gold())


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_a_caseload_is_not_taken_for_a_bias(classes, seed):
    data = in_batches(np.arange(600) * classes // 600, seed)
    with warnings.catch_warnings(action="error", category=dtal.MisfitWarning):
        chances = dtal.fit(data.without_gold()).probabilities
    assert accuracy(data, chances) > accuracy(data, data.tally())


@pytest.mark.parametrize("case", ["features", "gold", "ordered", "em", "svi", "start"])
def test_nor_in_any_other_kind_of_fit(pool, tilted, case):
    data, options = pool.without_gold(), {}
    if case == "features":
        x = np.random.default_rng(0).normal(size=(600, 3)) + 0.3 * pool.gold[:, None]
        data = dtal.read_labels(pool.votes(), x)
    elif case == "gold":
        data = replace(pool, gold=np.where(np.arange(600) % 60, -1, pool.gold))
    elif case == "ordered":
        data = replace(data, ordered=True)
    else:
        options = {"start": tilted} if case == "start" else {"method": case, "steps": 150}
    assert accuracy(pool, dtal.fit(data, **options).probabilities) > 0.95


def test_real_votes_from_teams_that_were_given_one_class_each(real):
    data = real("rte")
    split = data.votes().assign(annotator=2 * data.annotator + data.gold[data.item])
    split = dtal.read_labels(split, data.items.to_frame(name="item"), classes=data.classes)
    assert accuracy(data, dtal.fit(split).probabilities) > accuracy(data, data.tally())


def test_a_shuffled_pool_gets_no_second_fit(monkeypatch):
    monkeypatch.setattr("dtal.inference.caseloads._with_tilt", None)
    data = in_batches(np.arange(600) % 2)
    assert accuracy(data, dtal.fit(data.without_gold()).probabilities) > 0.85


def test_a_tie_breakers_caseload_is_ignored_even_if_suspect(monkeypatch):
    rng, truth = np.random.default_rng(0), 1 * (np.arange(1500) % 5 == 0)
    votes = 1.0 * (truth[:, None] ^ (rng.random((1500, 3)) > [0.8, 0.8, 0.7]))
    votes[votes[:, 0] == votes[:, 1], 2] = np.nan
    data = dtal.read_labels(votes)
    tilt = _with_tilt(dtal.fit(data), 0, "cpu").tilt
    assert abs(tilt).max() < 1e-6  # only the number of votes varies
    monkeypatch.setattr(PlainVote, "against_caseloads", lambda *_: True)
    with pytest.warns(dtal.MisfitWarning, match="sorted pool"):
        assert dtal.fit(data).estimate.tilt is None


def test_a_model_without_a_link_keeps_its_meaning_and_warns(pool):
    with pytest.warns(dtal.MisfitWarning, match="sorted pool"):
        assert dtal.fit(pool.without_gold(), "dawid-skene").estimate.tilt is None


def test_items_without_voters_get_the_pools_shares():
    data = in_batches(1 * (np.arange(600) >= 420))
    items = pd.DataFrame({"item": range(601)})
    posterior = dtal.fit(dtal.read_labels(data.votes(), items))
    assert posterior.estimate.tilt is not None
    assert posterior.probabilities[600, 1] == pytest.approx(0.3, abs=0.06)


def test_what_follows_from_a_posterior_keeps_its_tilt(pool, tilted, tmp_path):
    tilted.save(tmp_path / "fit.npz")
    later = dtal.load(tmp_path / "fit.npz").condition(gold={0: 0})
    np.testing.assert_allclose(later.probabilities[1:], tilted.probabilities[1:], atol=1e-12)
    assert accuracy(pool, later.belief(8).probabilities.mean(axis=0)) > 0.95
    assert accuracy(pool, np.eye(2)[dtal.synthetic.from_posterior(tilted).data.gold]) > 0.8
    assert tilted.annotators()["accuracy"].mean() == pytest.approx(0.8, abs=0.04)


def test_a_start_does_not_pass_its_tilt_on(tilted):
    other = in_batches(np.arange(500) % 2).without_gold()
    assert dtal.fit(other, start=tilted).estimate.tilt is None


@pytest.mark.parametrize("first", [0, 30, 1800])
def test_a_campaign_that_is_told_such_votes(pool, first):
    votes, items = pool.votes(), pool.items.to_frame(name="item")
    job = dtal.Campaign.create(None, items, [0, 1], 1e4, loss=dtal.Loss(miss_cost=1))
    for part in (votes[:first], votes[first:]):
        if len(part):
            job.tell(part)
            job.ask(1)
    assert (job.labels()["label"] == pool.gold).mean() > 0.95
