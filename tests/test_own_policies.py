"""A user's rule, policy or classifier works wherever a built-in one does."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, Glad, make_crowd, make_items
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dtal
from dtal.models import CrossFitted, DawidSkene, LabelModel
from dtal.policies import Nguyen, Voi, information_gain

pytestmark = pytest.mark.filterwarnings("ignore::dtal.DataWarning")


def last_first(belief, who, loss):
    return np.arange(1.0, len(belief.items) + 1)


@dataclass(frozen=True)
class Backwards(Voi):
    acquisition: object = last_first
    note: str = ""


class Plain(Voi):
    name = "plain"


def create(path, crowd, **settings):
    return dtal.Campaign.create(path, crowd.table, [0, 1], 500, votes=crowd.votes(), **settings)


@pytest.mark.parametrize(
    ("policy", "again", "name"),
    [
        (Voi(acquisition=last_first), Voi(acquisition=last_first), "last_first"),
        (Voi(acquisition=last_first, depth=2), last_first, "last_first"),
        (Backwards(), Backwards(), "Backwards"),
        (Plain(acquisition=last_first), Plain(acquisition=last_first), "Plain"),
    ],
)
def test_a_stored_campaign_takes_its_own_parts_again(tmp_path, crowd, policy, again, name):
    with create(tmp_path / "c", crowd, policy=policy, model="mace") as campaign:
        todo = campaign.ask(2)
    assert todo["item"].tolist() == [79, 78]
    with dtal.Campaign.open(tmp_path / "c") as campaign:
        assert campaign.tell(todo.assign(label=1))["new"] == 2
        with pytest.raises(dtal.InputError, match=f"your own {name}.*Pass policy="):
            campaign.ask()
    with dtal.Campaign.open(tmp_path / "c", policy=Nguyen()) as campaign:  # noqa: SIM117
        with pytest.raises(dtal.InputError, match="another policy"):
            campaign.ask()
    with dtal.Campaign.open(tmp_path / "c", policy=again) as campaign:
        assert campaign.ask(1)["item"].tolist() == [79]
        assert campaign.posterior().model == dtal.models.CATALOGUE["mace"]


def test_a_built_in_rule_needs_no_passing(tmp_path, crowd):
    create(tmp_path / "c", crowd, policy=Voi(acquisition=information_gain)).close()
    with dtal.Campaign.open(tmp_path / "c") as campaign:
        by_hand = dtal.score(campaign.posterior(), acquisition="information-gain")
        pd.testing.assert_frame_equal(campaign.scores(), by_hand)


def test_a_campaign_gives_the_answers_of_its_posterior(crowd):
    campaign = create(None, crowd, gold={1: 0}, policy=Voi(calibrate=False))
    posterior = campaign.posterior()
    pd.testing.assert_frame_equal(campaign.scores(), dtal.score(posterior))
    pd.testing.assert_frame_equal(campaign.labels(), posterior.labels(campaign.loss))
    assert campaign.ask(9)["item"].tolist() == dtal.select(posterior, 9)["item"].tolist()


def test_simulate_takes_rules_and_subclasses(crowd):
    policies = {"rule": Voi(acquisition=last_first), "subclass": Backwards()}
    bought = dtal.simulate(crowd, policies, budget=100, seeds=1, model="bernoulli").queries
    by_rule, by_subclass = (table["item"].tolist() for _, table in bought.groupby("policy"))
    assert by_rule == by_subclass
    assert min(by_rule[90:]) > 60


def test_the_command_line_imports_only_what_it_is_told_to(cli, tmp_path, crowd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(__import__("sys").path))
    (tmp_path / "mine.py").write_text("def rule(belief, who, loss): return range(1, 81)")
    crowd.table.to_csv("items.csv")
    crowd.votes().to_csv("votes.csv", index=False)
    pd.DataFrame({"item": crowd.items, "label": crowd.gold}).to_csv("truth.csv", index=False)
    own = "--model", "glad:Glad", "--acquisition", "mine:rule"
    start = [
        "--items",
        "items.csv",
        "--votes",
        "votes.csv",
        "--classes",
        "0",
        "1",
        "--budget",
        "50",
    ]
    cli("init", "c", *start, *own)
    assert "--acquisition module:rule" in cli("status", "c", status=2).output
    assert "--model module:name" in cli("status", "c", *own[2:], status=2).output
    assert "cannot be loaded" in cli("status", "c", "--model", "mine:none", status=2).output
    cli("ask", "c", "-n", 1, "--out", "todo.csv", *own)
    assert pd.read_csv("todo.csv")["item"].tolist() == [79]
    assert (
        "mine:rule" in cli("simulate", ".", "--budget", 99, "--seeds", 1, "--jobs", 1, *own).output
    )
    with dtal.Campaign.open("c", Glad(), Voi(acquisition=__import__("mine").rule)) as campaign:
        assert campaign.status()["pending"] == 1


def test_the_page_on_writing_a_policy_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/writing-policies.md").read_text(), {"__name__": "page"}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert len(names["batch"]) == 10
    assert len(names["todo"]) == 10
    assert names["result"].summary().index.tolist() == ["default", "mine"]


@pytest.mark.parametrize(
    "classifier",
    [RandomForestClassifier(20), make_pipeline(StandardScaler(), SVC()), KNeighborsClassifier()],
    ids=["forest", "svm", "neighbours"],
)
def test_another_classifier_learns_what_a_line_cannot(classifier, tmp_path):
    x = make_items(400)[0].to_numpy()[:, 2:]
    truth = (x[:, 0] * x[:, 1] > 0).astype(int)
    data = dtal.synthetic.mixed_crowd(truth, x).data.without_gold()
    model = LabelModel(CrossFitted(classifier=classifier), DawidSkene())
    posterior = dtal.fit(data.take_votes(data.item < 300), model)
    assert (posterior.probabilities.argmax(axis=1) == truth)[300:].mean() > 0.8
    assert (posterior.predict(x).to_numpy().argmax(axis=1) == truth).mean() > 0.8
    assert not hasattr(classifier, "classes_")
    posterior.save(tmp_path / "p")
    with pytest.raises(dtal.InputError, match=f"your own {type(classifier).__name__}"):
        dtal.load(tmp_path / "p")
    assert np.array_equal(dtal.load(tmp_path / "p", model).predict(x), posterior.predict(x))


def test_a_classifier_that_memorises_gains_nothing_from_noise():
    rng = np.random.default_rng(0)
    data = dtal.synthetic.mixed_crowd(rng.integers(2, size=300), rng.normal(size=(300, 9))).data
    model = LabelModel(CrossFitted(classifier=KNeighborsClassifier(1)), DawidSkene())
    fits = (dtal.fit(d.without_gold(), model) for d in (data, data.without_features()))
    assert np.abs(np.subtract(*(fit.probabilities for fit in fits))).mean() < 0.01


def test_another_classifier_drives_a_campaign_from_no_labels():
    model = LabelModel(CrossFitted(classifier=GaussianNB()), DawidSkene())
    curves = dtal.simulate(make_crowd(60, 3), budget=150, seeds=1, model=model).curves
    assert curves["loss"].iloc[-1] < curves["loss"].iloc[0] / 2


def test_from_prior_uses_the_features():
    items = make_items(600)[0]
    data = dtal.synthetic.from_prior("item-effect", items, seed=1).data
    guess = GaussianNB().fit(items, data.gold).score(items, data.gold)
    assert guess > np.bincount(data.gold).max() / 600 + 0.05
