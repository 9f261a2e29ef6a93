"""Fallible experts, groups that err together, and experts with names."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import dtal

pytestmark = pytest.mark.filterwarnings("ignore::dtal.DataWarning")
POOL = pd.DataFrame(index=range(6))


def voter(name, labels):
    return pd.DataFrame({"item": range(len(labels)), "annotator": name, "label": labels})


def noisy(truth, accuracy, seed):
    return truth ^ (np.random.default_rng(seed).random(len(truth)) > accuracy)


def test_the_data_revise_a_stated_accuracy():
    truth, stated = np.arange(400) % 2, pd.DataFrame({"annotator": ["a", "b"], "accuracy": 0.9})
    votes = voter("a", noisy(truth, 0.7, 0))
    right = (votes["label"] == truth).mean()
    table = dtal.fit(dtal.read_labels(votes, gold=truth, annotators=stated)).annotators()
    assert table["accuracy"].tolist() == pytest.approx([right, 0.9], abs=0.02)


@pytest.mark.parametrize(("text", "least"), [(False, 0.95), (True, 0.945)])
def test_a_real_crowd_and_its_students_beat_either(shared, text, least):
    votes, students, items, truth = (
        shared / "data" / "medical-cause" / f"{n}.csv"
        for n in ("votes", "expert", "items", "truth")
    )
    both = pd.concat(pd.read_csv(path, dtype=str) for path in (votes, students))
    stated = pd.DataFrame({"annotator": ["student"], "accuracy": 0.9})
    data = dtal.read_labels(both, items if text else None, truth, annotators=stated)
    assert (dtal.fit(data.without_gold()).probabilities.argmax(axis=1) == data.gold).mean() >= least


def test_a_second_opinion_is_bought_where_the_first_is_in_doubt():
    truth = np.arange(100) % 2
    votes = [voter(f"w{i}", noisy(truth, 0.9, i)) for i in range(3)]
    votes.append(voter("a", first := noisy(truth, 0.9, 9)))
    experts = [dtal.Annotator(name, 10, accuracy=0.9) for name in "ab"]
    terms = {"prices": dtal.Prices(None, None, experts), "loss": dtal.Loss(miss_cost=1)}
    job = dtal.Campaign.create(None, voter("", truth)[["item"]], [0, 1], 50, **terms)
    job.tell(pd.concat(votes), free=True)
    todo, crowd = job.ask(5), sum(each["label"] for each in votes[:3]) > 1
    assert set(todo["annotator"]) == {"b"}
    assert (crowd != first)[todo["item"]].all()
    job.tell(todo.assign(label=1))
    assert "gold" not in set(job.labels()["source"])


def test_a_groups_votes_follow_the_urn():
    group = pd.DataFrame({"annotator": list("abc"), "group": "g"})
    rows = np.array(list(product([0, 1], repeat=3)))
    data = dtal.read_labels(pd.DataFrame(rows, columns=list("abc")), annotators=group)
    posterior = dtal.fit(data, "majority")
    alpha, own = posterior.params["urn"].item(), softmax([posterior.params["weight"].item(), 0])
    expected = [
        np.mean(
            [
                np.prod([(alpha * own[y ^ z] + (r[:n] == y).sum()) / (alpha + n) for n, y in each])
                for z in (0, 1)
            ]
        )
        for r in rows
        for each in [list(enumerate(r))]
    ]
    assert np.exp(posterior.log_likelihood()).tolist() == pytest.approx(expected)


@pytest.fixture(scope="module")
def copied(real):
    data = real("rte")
    copies = [f"copy{i}" for i in range(12)]
    votes = [voter(name, noisy(data.gold, 0.65, 0)).assign(item=data.items) for name in copies]
    return data, pd.concat([data.votes(), *votes]).astype(str), copies


def test_twelve_copies_in_a_group_do_little_harm(copied):
    data, votes, copies = copied
    roster = pd.DataFrame({"annotator": copies, "group": "copies"})
    fits = dtal.fit(data.without_gold()), dtal.fit(dtal.read_labels(votes, annotators=roster))
    before, after = ((fit.probabilities.argmax(axis=1) == data.gold).mean() for fit in fits)
    assert after >= before - 0.015
    assert fits[1].annotators()["looks_like"].isna().all()


@pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")
def test_copies_are_pointed_out(copied):
    _, votes, copies = copied
    twins = dtal.fit(dtal.read_labels(votes)).annotators()["looks_like"].dropna()
    assert set(twins.index) == set(copies) >= set(twins)


def test_the_look_ahead_values_a_groups_next_vote_less():
    truth = np.arange(300) % 2
    shared = noisy(truth, 0.8, 0)
    votes = [voter("a", shared), voter("b", shared[:200]), voter("c", noisy(truth, 0.8, 1)[:200])]
    roster = pd.DataFrame({"annotator": ["a", "b"], "group": "g"})
    data = dtal.read_labels(pd.concat(votes), annotators=roster)
    posterior = dtal.fit(replace(data, gold=np.where(data.items < 100, truth, -1)))
    prices = dtal.Prices(None, None, [dtal.Annotator("b"), dtal.Annotator("c")])
    gains = dtal.score(posterior, prices=prices).groupby("annotator")["gain"].sum()
    assert gains["b"] < gains["c"] / 10


def by(*rows):
    return pd.DataFrame(rows, columns=["item", "annotator", "label"]).assign(tier="expert")


def test_named_experts_who_disagree_get_a_ruling(tmp_path, cli):
    path, out = tmp_path / "c", tmp_path / "out.csv"
    with dtal.Campaign.create(path, POOL, [0, 1], 900) as job:
        job.tell(by((0, "ann", 1), (1, "ann", 0)))
        with pytest.warns(dtal.DataWarning, match="Experts disagree on 1"):
            job.tell(by((0, "bo", 0), (1, "bo", 0)))
        assert job.status()["conflicts"] == 1
        assert job.labels()["source"][:2].eq("gold").tolist() == [False, True]
        cli("export", path, "--conflicts", "--out", out)
        assert pd.read_csv(out).iloc[:, :3].to_numpy().tolist() == [[0, "ann", 1], [0, "bo", 0]]
        todo = job.ask(1)
        assert todo[["item", "tier"]].to_numpy().tolist() == [[0, "expert"]]
        job.tell(todo.assign(annotator="cy", label=1))
        assert job.tell(by((0, "bo", 0)))["repeated"] == 1
        assert (job.status()["conflicts"], job.status()["spent"]) == (0, 500)
        answers = job.history().query("event == 'answer'")
        assert answers["annotator"].tolist() == ["ann", "ann", "bo", "bo", "cy"]
        job.export(out)
    decided = pd.read_csv(out)[["label", "decided_by"]][:2]
    assert decided.to_numpy().tolist() == [[1, "cy"], [0, "ann; bo"]]


def test_two_gold_labels_in_one_file_are_refused_but_a_correction_works():
    twice = pd.DataFrame({"item": [2, 2], "label": [0, 1]})
    with pytest.raises(dtal.InputError, match="two different gold"):
        dtal.Campaign.create(None, POOL, [0, 1], 900, gold=twice)
    job = dtal.Campaign.create(None, POOL, [0, 1], 900)
    with pytest.raises(dtal.InputError, match="two different gold"):
        job.tell(twice, by="expert")
    job.tell(by((2, "ann", 0), (3, "ann", 0)))
    assert job.tell(by((2, "ann", 1)))["corrected"] == 1
    job.tell(by((3, "bo", 1)), correct=True)
    assert job.labels()["label"][2:4].tolist() == [1, 1]
    assert (job.status()["conflicts"], job.status()["spent"]) == (0, 200)
