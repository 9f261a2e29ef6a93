"""A crowd that leans toward one of two classes, and how far the votes may show that."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import accuracy, against_the_rest

import dtal
from dtal.models import Bernoulli


@pytest.mark.parametrize("chosen", [0, 1, 2])
def test_a_class_that_most_annotators_miss_is_found(real, chosen):
    data = against_the_rest(real("web"), chosen)
    chances = dtal.fit(data.without_gold()).probabilities
    assert accuracy(data, chances) > accuracy(data, data.tally())
    assert chances[:, 1].sum() == pytest.approx(data.gold.sum(), rel=0.3)


def test_near_misses_do_not_pass_for_the_class(real):
    data = against_the_rest(real("dog"), 0)
    chances = dtal.fit(data.without_gold()).probabilities
    assert accuracy(data, chances) > accuracy(data, data.tally()) - 0.02


@pytest.mark.filterwarnings("ignore::dtal.DataWarning")
def test_only_overlap_can_show_a_strong_lean():
    rng = np.random.default_rng(0)
    truth = rng.random(3000) < 0.3
    votes = 1 * (rng.random((3000, 9)) < np.where(truth, 0.55, 0.04)[:, None])
    data = dtal.read_labels(votes)
    thin, full = (dtal.fit(d) for d in (data.take_votes(data.annotator == data.item % 9), data))
    assert abs(thin.params["crowd"]).max() < 0.35
    assert full.params["crowd"][0, 0, 1] == pytest.approx(-1.49, abs=0.3)  # the mean of two logits


def test_a_prior_sees_the_overlap_that_was_fitted(tmp_path):
    seen = set()

    class Watching(Bernoulli):
        def prior(self, space):
            seen.add(space.overlap)
            return super().prior(space)

    votes = pd.DataFrame({"item": [0, 0, 0, 0, 1], "annotator": list("abcda"), "label": [1] * 5})
    data = dtal.read_labels(votes, pd.DataFrame(index=range(4)), classes=[0, 1])
    dtal.fit(data, Watching()).condition(votes.assign(item=2)[:1]).save(tmp_path / "fit.npz")
    dtal.load(tmp_path / "fit.npz", Watching()).belief(2)
    assert seen == {2.5}
    dtal.fit(replace(data, weights=np.array([1.0, 2, 1, 1])), Watching())
    assert seen == {2.5, 2}
