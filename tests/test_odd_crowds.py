"""Crowds of other shapes: light or constant annotators, rare classes, second readers, copies."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import accuracy

import dtal
from dtal.inference.misfit import against_replicates

pytestmark = pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")


def light(data, each, items):
    """The first items, with a new id for every few votes of an annotator."""
    data = data.without_features().take_items(np.arange(items))
    data = data.take_votes(np.random.default_rng(0).permutation(len(data.item)))
    turn = pd.Series(data.annotator).groupby(data.annotator).cumcount() // each
    annotator, ids = pd.factorize(data.annotator * len(turn) + turn)
    return replace(data, annotator=annotator, annotators=pd.Index(ids))


def log_loss(data, chances):
    return -np.log(chances[np.arange(len(chances)), data.gold]).mean()


@pytest.mark.parametrize(
    ("name", "each", "items", "ordered"),
    [("web", 3, 1000, False), ("web", 6, 600, True), ("rte", 3, 800, False)],
)
def test_a_mode_does_not_fit_each_vote_of_a_light_annotator(real, name, each, items, ordered):
    data = replace(light(real(name), each, items), ordered=ordered)
    posterior = dtal.fit(data.without_gold())
    assert posterior.params["spread"] < 0.5
    assert accuracy(data, posterior.probabilities) > accuracy(data, data.tally()) - 0.02


@pytest.mark.parametrize("each", [3, 6, 15])
def test_light_annotators_who_favour_a_class_do_not_merge_the_classes(real, each):
    data = light(real("trec"), each, 1500)
    chances = dtal.fit(data.without_gold()).probabilities
    assert accuracy(data, chances) > accuracy(data, data.tally()) - 0.02
    assert log_loss(data, chances) < 0.75


@pytest.mark.parametrize(("name", "constant"), [("web", 4), ("zencrowd", 1), ("dog", 0)])
def test_annotators_who_always_give_one_class_change_little(real, name, constant):
    data = real(name).take_items(np.flatnonzero(real(name).vote_counts)[:1500])
    added = pd.DataFrame({"item": data.items.repeat(3)})
    added["annotator"] = [f"simulated {n % 10}" for n in added.index]
    votes = pd.concat([data.votes(), added.assign(label=data.classes[constant])])
    spammed = dtal.read_labels(votes, classes=data.classes)
    before = dtal.fit(data.without_gold()).probabilities
    after = dtal.fit(spammed).probabilities[spammed.items.get_indexer(data.items)]
    assert accuracy(data, after) > accuracy(data, before) - 0.025
    assert log_loss(data, after) < log_loss(data, before) + 0.07


def test_votes_that_are_all_for_one_class_get_a_warning_until_gold_agrees():
    votes = np.ones((200, 2), int)
    with pytest.warns(dtal.MisfitWarning, match="every vote is for the class 1"):
        dtal.fit(dtal.read_labels(votes, classes=[0, 1]))
    with warnings.catch_warnings(action="error", category=dtal.MisfitWarning):
        dtal.fit(dtal.read_labels(votes, gold=dict.fromkeys(range(20), 1), classes=[0, 1]))


def test_unused_classes_do_not_blur_the_others(real):
    data = replace(real("rte"), classes=tuple(range(5)))
    chances = dtal.fit(data.without_gold()).probabilities
    assert accuracy(data, chances) > 0.92
    assert log_loss(data, chances) < 0.35


def test_teams_that_each_use_classes_of_their_own(real):
    votes, truth, k = [], [], 0
    for name in ("dog", "web", "music"):
        part = real(name).take_items(np.flatnonzero(real(name).vote_counts)[:700])
        ids = {"item": part.item + len(truth), "annotator": part.annotator + 1000 * k}
        votes.append(pd.DataFrame(ids | {"label": part.label + k}))
        truth, k = [*truth, *(part.gold + k)], k + len(part.classes)
    data = dtal.read_labels(pd.concat(votes), classes=range(k))
    data = replace(data, gold=np.array(truth)[data.items.astype(int)])
    chances = dtal.fit(data.without_gold()).probabilities
    assert accuracy(data, chances) > accuracy(data, data.tally())
    assert log_loss(data, chances) < 0.85


@pytest.mark.parametrize("readers", [1, 2])
def test_a_second_reader_of_the_includes_does_not_fail_the_check(readers):
    rng, truth = np.random.default_rng(0), 1 * (np.arange(1500) % 5 == 0)
    votes = 1.0 * (truth[:, None] ^ (rng.random((1500, readers + 2)) > 0.8))
    votes[~votes[:, :readers].any(axis=1), readers:] = np.nan
    posterior = dtal.fit(dtal.read_labels(votes))
    assert not against_replicates(posterior.predictive)
    assert (posterior.probabilities.argmax(axis=1) == truth).mean() > 0.88


@pytest.mark.parametrize("case", ["copies", "two experts"])
def test_a_fit_that_follows_copies_says_so(case):
    rng, truth = np.random.default_rng(0), np.arange(800) % 2
    right = [0.8] * 3 + [0.7 if case == "copies" else 0.97] * 2
    votes = truth[:, None] ^ (rng.random((800, 5)) > right)
    if case == "copies":
        votes[:, 4] = votes[:, 3]
    with warnings.catch_warnings(record=True, action="always") as raised:
        dtal.fit(dtal.read_labels(votes))
    assert any("3 and 4 may be copies" in str(each.message) for each in raised) == (
        case == "copies"
    )
