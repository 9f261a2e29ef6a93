"""A small pool keeps its classes when the annotators favour different ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import accuracy, thinned
from scipy.stats import chi2_contingency

import dtal
from dtal.inference.anchor import Anchor, partiality


def partial_crowd(seed, leaning=1.5, classes=2):
    """Five of 30 simulated annotators vote on each of 100 items. Each has favourite classes."""
    rng = np.random.default_rng(seed)
    truth, liking = rng.integers(classes, size=100), leaning * rng.normal(size=(30, classes))
    item = np.repeat(np.arange(100), 5)
    who = np.concatenate([rng.choice(30, 5, replace=False) for _ in truth])
    logits = 0.8 * np.eye(classes)[truth[item]] + liking[who] + rng.gumbel(size=(500, classes))
    votes = pd.DataFrame({"item": item, "annotator": who, "label": logits.argmax(axis=1)})
    return replace(dtal.read_labels(votes, classes=range(classes)), gold=truth)


def batch_of(data):
    return dtal.fit(data.without_gold(), "majority").predictive.batch


@pytest.mark.parametrize("name", ["bluebirds", "trec"])
def test_a_small_job_of_a_real_crowd_is_not_sure_and_wrong(real, name):
    leads = []
    for seed in range(4):
        data = thinned(real(name), 100, 5, seed)
        chances = dtal.fit(data.without_gold()).probabilities
        leads.append(accuracy(data, chances) - accuracy(data, data.tally()))
        assert -np.log(chances[np.arange(100), data.gold]).mean() < 1.1
    assert np.mean(leads) > -0.05


@pytest.mark.parametrize("method", ["map", "em"])
def test_partial_annotators_do_not_leave_one_class(method):
    for seed in range(10):
        chances = dtal.fit(partial_crowd(seed).without_gold(), method=method).probabilities
        assert 0.1 < chances.argmax(axis=1).mean() < 0.9


def test_a_crowd_with_no_favourites_may_still_find_a_class_rarer_than_its_votes():
    truth = (np.arange(300) < 15).astype(int)
    data = dtal.synthetic.mixed_crowd(truth, honest=20, accuracy=0.8, votes_per_item=5).data
    posterior = dtal.fit(data.without_gold())
    loose, firm = (Anchor.of(posterior.model, posterior.predictive.batch, f) for f in (False, True))
    assert firm.size < 2 * loose.size
    assert posterior.probabilities[:, 1].mean() < 0.15 < 0.2 < data.label.mean()


@pytest.mark.parametrize("classes", [2, 4])
def test_partiality_is_cramers_v_squared_less_chance(classes):
    data = partial_crowd(0, classes=classes)
    test = chi2_contingency(pd.crosstab(data.annotator, data.label))
    expected = (test.statistic - test.dof) / (classes - 1) / (500 - 30)
    assert partiality(batch_of(data)) == pytest.approx(expected) and expected > 0.2
    assert partiality(batch_of(partial_crowd(0, 0, classes))) < 0.03


def test_partiality_counts_an_item_as_often_as_its_weight():
    data = partial_crowd(1)
    half = dtal.read_labels(data.votes().query("item < 50"), classes=data.classes)
    weighted = replace(data, weights=1.0 * (data.items < 50))
    assert partiality(batch_of(weighted)) == pytest.approx(partiality(batch_of(half)))


def test_partiality_takes_a_score_as_the_class_that_it_leans_to():
    data = partial_crowd(2).without_gold()
    scored = dtal.fit(replace(data, label=0.2 + 0.6 * data.label), "gaussian").predictive.batch
    assert scored.scores and partiality(scored) == partiality(batch_of(data))
