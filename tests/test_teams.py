"""A few annotators can all overlook the same thing, and only gold shows whether they do."""

from dataclasses import replace

import numpy as np
import pytest

import dtal

pytestmark = pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")
TRUTH = (np.arange(1000) % 5 == 0) * 1


def team(size, missed=0.0):
    """Simulated annotators who slip 3% of the time, and all miss a share of the positives."""
    rng = np.random.default_rng(0)
    seen = TRUTH * (rng.random(len(TRUTH)) >= missed)
    return dtal.read_labels(seen[:, None] ^ (rng.random((len(TRUTH), size)) < 0.03))


def doubt(data, gold=0):
    """The chance of a positive among the open items with no vote for one."""
    data = replace(data, gold=np.where(np.arange(len(TRUTH)) < gold, TRUTH, -1))
    clear = (data.tally()[:, 1] == 0) & (data.gold < 0)
    return dtal.fit(data).probabilities[clear, 1].mean()


def test_the_fewer_they_are_the_less_their_agreement_proves():
    two, three, five, eight = (doubt(team(size)) for size in (2, 3, 5, 8))
    assert 0.06 > two > three > five > 0.005
    assert eight < 0.001


@pytest.mark.parametrize("size", [2, 3])
def test_gold_vouches_for_a_team_or_shows_what_it_misses(size):
    assert doubt(team(size), gold=200) < 0.01
    assert doubt(team(size, missed=0.4), gold=200) == pytest.approx(0.08, abs=0.03)


@pytest.mark.filterwarnings("ignore:There is no overlap")
def test_annotators_who_never_share_an_item_have_no_agreement_to_doubt():
    data = team(2)
    for alone in (team(1), data.take_votes(data.annotator == data.item % 2)):
        assert "oversight" not in dtal.fit(alone).params


def test_a_few_visitors_do_not_make_a_team_a_crowd():
    data = team(12)
    visited = data.take_votes((data.annotator < 2) | (data.item % 10 == data.annotator - 2))
    pair = data.take_votes((data.annotator < 2) | (data.item == data.annotator))
    few, fewer = (dtal.fit(each).params["oversight"] for each in (visited, pair))
    assert 0 < few < fewer
    assert fewer == pytest.approx(dtal.fit(team(2)).params["oversight"], rel=0.05)


def test_unnamed_votes_in_a_campaign_are_not_one_person():
    votes = team(3).votes()
    items = votes[["item"]].drop_duplicates()
    for names, small in ((votes["annotator"], True), ("anyone#" + votes.index.astype(str), False)):
        job = dtal.Campaign.create(None, items, [0, 1], 100, votes=votes.assign(annotator=names))
        assert ("oversight" in job.posterior().params) == small


@pytest.mark.parametrize("name", ["appendicitis", "proton-beam", "medical-cause"])
def test_three_real_annotators_are_about_as_well_calibrated_as_their_vote(real, name):
    data = real(name).without_features()
    data = data.take_votes(np.isin(data.annotator, np.bincount(data.annotator).argsort()[-3:]))
    data = data.take_items(np.flatnonzero(data.vote_counts > 1))
    counts = data.tally() + 0.5
    ours, theirs = (
        -np.log(chances[np.arange(len(chances)), data.gold]).mean()
        for chances in (
            dtal.fit(data.without_gold()).probabilities,
            counts / counts.sum(1)[:, None],
        )
    )
    assert ours < theirs + 0.05
