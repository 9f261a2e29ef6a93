"""A fit from the prior's centre ends on the side of the votes, however noisy they are."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import accuracy

import dtal
from dtal.inference.fitters import starting

pytestmark = pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")


def noisy(size, classes, seed, **crowd):
    truth = np.random.default_rng(seed).integers(classes, size=size)
    return dtal.synthetic.mixed_crowd(truth, seed=seed, **crowd).data


def uneven(size, classes, annotators, each, ability, seed, confusion=0.0, bias=0.0, effect=0.0):
    """A simulated crowd. The last three are spreads: of shared errors, annotators and items."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=size)
    worker = rng.random((size, annotators)).argsort()[:, :each].ravel()
    task = np.repeat(np.arange(size), each)
    table = np.where(np.eye(classes), ability, rng.normal(0, confusion, (classes, classes)))
    logits = table[truth[task]] * np.exp(rng.normal(0, effect, size))[task, None]
    logits += rng.normal(0, bias, (annotators, classes))[worker]
    label = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    votes = pd.DataFrame({"task": task, "worker": worker, "label": label})
    return replace(dtal.read_labels(votes, classes=range(classes)), gold=truth)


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


def test_a_fit_leaves_two_classes_in_each_others_places(monkeypatch):
    data, swap = noisy(500, 4, 0), np.array([0, 2, 1, 3])
    misled = replace(data, gold=swap[data.gold])
    latent = dtal.fit(misled, "dawid-skene").estimate.latent

    def leap(objective):
        objective.origin = objective.origin.clone()
        for name, values in objective.unpack(objective.origin).items():
            values.copy_(values.new_tensor(latent[name][0, 0]))

    monkeypatch.setattr(starting, "_warm_up", leap)
    assert lead_over_the_vote(data, "dawid-skene") > -0.02


@pytest.mark.parametrize("seed", [0, 1])
def test_a_few_noisy_annotators_who_confuse_the_same_classes(seed):
    data = uneven(3000, 4, 5, 5, 1.0, seed, confusion=0.4)
    assert lead_over_the_vote(data) > -0.02
    unseen = dtal.fit(data.without_gold()).estimate.vote["ability"][0, -1]
    assert unseen == pytest.approx(1.0, abs=0.5)


@pytest.mark.parametrize("seed", range(5))
def test_the_biases_of_many_annotators_do_not_explain_a_noisy_crowd_away(seed):
    assert lead_over_the_vote(uneven(300, 3, 300, 3, 0.8, seed, bias=0.6, effect=0.8)) > -0.02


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
