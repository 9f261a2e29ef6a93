"""A fit from the prior's centre ends on the side of the votes, however noisy they are."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import accuracy

import dtal
from dtal.inference.fitters import starting

pytestmark = pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")


def noisy(size, classes, seed, **crowd):
    truth = np.random.default_rng(seed).integers(classes, size=size)
    return dtal.synthetic.mixed_crowd(truth, seed=seed, **crowd).data


def lead_over_the_vote(data, *arguments, **options):
    chances = dtal.fit(data.without_gold(), *arguments, **options).probabilities
    return accuracy(data, chances) - accuracy(data, data.tally())


@pytest.mark.parametrize("right", [0.6, 0.65])
@pytest.mark.parametrize(("size", "crowd", "each"), [(3000, 60, 7), (40_000, 5, 3), (5000, 5, 5)])
def test_a_noisy_crowd_is_not_turned_around(size, crowd, each, right):
    for seed in range(2):
        data = noisy(size, 2, seed, honest=crowd, accuracy=right, votes_per_item=each)
        assert lead_over_the_vote(data) > -0.03


@pytest.mark.parametrize(("method", "options"), [("map", {}), ("em", {}), ("svi", {"steps": 60})])
def test_every_fitter_leaves_the_mirror_image(method, options, monkeypatch):
    def leap(objective):
        objective.origin = objective.origin.clone()
        objective.unpack(objective.origin)["_ability"].neg_()

    monkeypatch.setattr(starting, "_warm_up", leap)
    assert lead_over_the_vote(noisy(500, 2, 0), None, method, **options) > -0.02


@pytest.mark.parametrize("method", ["map", "em"])
@pytest.mark.parametrize("model", ["dawid-skene", "bernoulli"])
def test_gold_can_keep_a_fit_against_most_votes(model, method, monkeypatch):
    data = noisy(600, 2, 0, honest=2, contrarians=6)
    half = replace(data, gold=np.where(np.arange(600) % 2, data.gold, -1))
    asked, to_vote = [], starting.fit_to_vote
    monkeypatch.setattr(starting, "fit_to_vote", lambda o: asked.append(o) or to_vote(o))
    chances = dtal.fit(half, model, method).probabilities
    assert asked
    assert (chances.argmax(axis=1) == data.gold)[::2].mean() > 0.9


@pytest.mark.parametrize(("classes", "right"), [(3, 0.45), (5, 0.32), (5, 0.4)])
def test_habits_do_not_fit_the_noise_of_a_crowd_near_chance(classes, right):
    data = noisy(3000, classes, 0, honest=60, accuracy=right, votes_per_item=7)
    assert lead_over_the_vote(data) > -0.02
