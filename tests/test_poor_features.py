"""Features that say little of the classes must leave a fit about as good as none do."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import accuracy, thinned
from sklearn.linear_model import LogisticRegression

import dtal
from dtal.data.features import fit_features
from dtal.inference.anchor import Anchor
from dtal.inference.crossfit import cross_fit
from dtal.models import Consensus, CrossFitted, LabelModel

pytestmark = pytest.mark.filterwarnings("ignore::dtal.DataWarning", "ignore::dtal.MisfitWarning")


def simulated(truth, signal, seed=0, columns=30):
    rng = np.random.default_rng([seed, 11])
    centres = signal * rng.normal(size=(truth.max() + 1, columns))
    return fit_features(centres[truth] + rng.normal(size=(len(truth), columns)))


def log_loss(data, model=None):
    chances = dtal.fit(data.without_gold(), model).probabilities
    return -np.log(chances[np.arange(len(chances)), data.gold]).mean()


@pytest.mark.parametrize(("name", "each"), [("trec", 3), ("rte", 1), ("web", 1), ("bluebirds", 3)])
def test_useless_or_weak_features_do_not_leave_a_real_crowd_one_class(real, name, each):
    data = thinned(real(name), 600, each, 0)
    without = log_loss(data)
    for signal in (0, 0.15):
        assert log_loss(replace(data, features=simulated(data.gold, signal))) < without + 0.15


@pytest.mark.parametrize("kind", ["a column of years", "another pool's text", "own classifier"])
def test_nor_do_other_kinds_of_useless_features(real, kind):
    data, model = thinned(real("trec"), 600, 3, 1), None
    features = fit_features(np.random.default_rng(0).integers(1990, 2020, (600, 1)))
    if kind == "another pool's text":
        features = real("adhd").features.take(np.arange(600))
    if kind == "own classifier":
        model = LabelModel(CrossFitted(classifier=LogisticRegression()), Consensus())
    assert log_loss(replace(data, features=features), model) < log_loss(data) + 0.1


def test_good_features_help_a_crowd_whose_annotators_have_favourites(real):
    data = thinned(real("trec"), 600, 3, 2)
    chances = dtal.fit(replace(data, features=simulated(data.gold, 0.5)).without_gold())
    assert accuracy(data, chances.probabilities) > accuracy(data, data.tally()) + 0.1


@pytest.mark.parametrize("classes", [2, 5])
def test_a_classifier_gets_the_credence_that_its_held_out_logits_earn(classes):
    truth = np.arange(1000) % classes
    evidence, prior = 5 * np.eye(classes)[truth], np.full((1000, classes), -np.log(classes))

    def trained(signal, seed):
        x = simulated(truth, signal, seed).dense()
        classifier, held_out = cross_fit(x, evidence, prior, np.ones(1000), None)
        assert classifier.logits(x).std() == pytest.approx(held_out.std(), rel=0.1)
        return classifier.credence

    assert np.mean([trained(0, seed) for seed in range(5)]) < 0.25
    assert trained(0.4, 0) > 0.85


def test_the_anchor_gives_way_to_features_that_find_a_rare_class():
    truth = (np.arange(1000) < 50).astype(int)
    data = dtal.synthetic.mixed_crowd(truth, honest=20, accuracy=0.8, votes_per_item=2).data
    plain, told = (
        dtal.fit(replace(data, features=features).without_gold())
        for features in (None, simulated(truth, 0.5))
    )
    full, left = (Anchor.of(fit.model, fit.predictive.batch) for fit in (plain, told))
    assert full.size > 20 and left is None
    assert told.probabilities[:, 1].mean() < 0.1 < 0.2 < data.label.mean()
