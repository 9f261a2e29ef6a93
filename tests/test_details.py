"""Answers that are not classes, scales, vote features, covariates, priors and own features."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT, Glad, make_crowd
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer

import dtal
from dtal.models.details import answer

pytestmark = [
    pytest.mark.filterwarnings("ignore::dtal.DataWarning"),
    pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning"),
]
ANSWERS = {"fails": 0, "unsure": None}


def rich(size=60, seed=0):
    """Simulated votes with other answers and seconds, a roster and the truth.

    Hasty votes are guesses, and trained annotators are better.
    """
    rng = np.random.default_rng(seed)
    truth, item = rng.integers(2, size=size), np.repeat(np.arange(size), 3)
    who = np.concatenate([rng.permutation(12)[:3] for _ in truth])
    hasty = rng.random(len(item)) < 0.35
    right = rng.random(len(item)) < np.where(hasty, 0.52, np.where(who % 2, 0.97, 0.85))
    label = np.where(right, truth[item], 1 - truth[item]).astype(object)
    label[(label == 0) & (rng.random(len(item)) < 0.3)] = "fails"
    label[rng.random(len(item)) < 0.1] = "unsure"
    seconds = rng.lognormal(np.where(hasty, 1.0, 3.0), 0.4)
    votes = pd.DataFrame({"item": item, "annotator": who, "label": label, "seconds": seconds})
    roster = pd.DataFrame({"annotator": range(14), "trained": np.arange(14) % 2})
    return votes, {"answers": ANSWERS, "vote_features": ["seconds"], "annotators": roster}, truth


@pytest.fixture(scope="module")
def data():
    votes, declared, _ = rich()
    return dtal.read_labels(votes, classes=[0, 1], **declared)


def test_the_default_recovers_what_seconds_training_and_answers_do():
    votes, declared, truth = rich(2000)
    posterior = dtal.fit(dtal.read_labels(votes, classes=[0, 1], **declared))
    blind = dtal.fit(dtal.read_labels(votes, classes=[0, 1], answers=ANSWERS))
    right = [(fit.labels()["label"] == truth).mean() for fit in (posterior, blind)]
    assert right[0] > right[1] + 0.04
    assert posterior.params["care"].item() > 1
    accuracy = posterior.annotators()["accuracy"].set_axis(range(14))
    assert accuracy[13] > accuracy[12] + 0.02  # neither has voted
    shares = posterior.predict_vote().mean()
    assert shares[["fails", "unsure"]].tolist() == pytest.approx([0.135, 0.1], abs=0.02)


def test_the_ordinal_model_recovers_thresholds_and_noise():
    rng = np.random.default_rng(0)
    truth, noise = rng.integers(4, size=700), np.linspace(0.25, 0.8, 6)
    cuts = np.arange(3) + 0.5 + np.array([0.3, -0.3, 0.2, -0.2, 0, 0])[:, None]
    readings = truth[:, None] + noise * rng.logistic(size=(700, 6)) / 1.7
    data = dtal.read_labels((readings[:, :, None] > cuts).sum(axis=2), ordered=True)
    posterior = dtal.fit(data)
    assert type(posterior.model.annotators).__name__ == "Ordinal"
    assert posterior.params["noise"][0, :6] == pytest.approx(noise, rel=0.25)
    assert np.abs(posterior.params["thresholds"][0, :6] - cuts).mean() < 0.1
    assert dtal.Loss(distance=2).table(data.classes)[0].tolist() == [0, 1, 4, 9]


@pytest.mark.parametrize("name", ["bwa", "ebcc", "consensus"])
def test_new_models_recover_their_annotators(name):
    crowd = dtal.synthetic.from_prior(name, 1200, annotators=8, votes_per_item=6, seed=2)
    known = np.where(np.arange(1200) < 100, crowd.data.gold, -1)
    found = dtal.fit(replace(crowd.data, gold=known), name).annotators()["accuracy"]
    assert (found - crowd.accuracy).abs().max() < 0.05


def test_the_web_scale(shared):
    folder = shared / "data" / "web"
    data = dtal.read_labels(folder / "votes.csv", gold=folder / "truth.csv", ordered=True)
    assert (dtal.fit(data.without_gold()).probabilities.argmax(axis=1) == data.gold).mean() >= 0.86


def test_the_reviews_own_answers(shared):
    folder = shared / "data" / "ebm-upstream"
    full, cut = (dtal.datasets.load_review("appendicitis", folder, answers=a) for a in (1, 0))
    published = pd.read_csv(shared / "data/appendicitis-answers/votes.csv")["label"]
    assert full.votes()["label"].value_counts().to_dict() == published.value_counts().to_dict()
    assert np.array_equal(full.tally(), cut.tally())


@pytest.mark.parametrize(
    ("method", "effort"),
    [("em", {"steps": 5}), ("svi", {"steps": 20, "draws": 8}), ("nuts", {"draws": 4, "warmup": 2})],
)
def test_every_fitter_saving_and_arviz(data, tmp_path, method, effort):
    effort = effort | ({"chains": 1} if method == "nuts" else {})
    posterior = dtal.fit(data, method=method, **effort)
    posterior.save(tmp_path / "p")
    again = dtal.load(tmp_path / "p")
    assert np.array_equal(again.probabilities, posterior.probabilities)
    assert again.data.votes().equals(data.votes())
    assert again.belief(4).outcomes("anyone").shape == (4, 60, 2, 4)
    if method != "em":
        assert list(posterior.to_arviz().posterior["care"]["vote_feature"]) == ["seconds"]


def test_a_model_from_before_sees_each_answer_as_its_class(data):
    votes = data.votes().query("label != 'unsure'").replace({"label": {"fails": 0}})
    plain = dtal.read_labels(votes[["item", "annotator", "label"]], pd.DataFrame(index=data.items))
    ours, theirs = (dtal.fit(each, Glad()).probabilities for each in (data, plain))
    assert np.allclose(ours, theirs, atol=0.01)
    assert len(dtal.compare(data, [Glad(), "consensus"], folds=2)) == 2


def test_the_look_ahead_averages_over_a_votes_features(data):
    posterior = dtal.fit(data)
    row = posterior.predict_vote(3).iloc[0]
    typical = posterior.predictive.batch.crowd.typical[posterior.estimate.slot(3), :, 0]
    centre, scale = posterior.estimate.scaling[:, 0]
    given, chances = data.votes().query("item == 0"), []
    for seconds in np.sinh(centre + scale * typical):
        more = pd.DataFrame([(0, 3, "unsure", seconds), (0, 3, 1, seconds)], columns=given.columns)
        both = [pd.concat([given, more[i : i + 1]]) for i in (0, 1)]
        chances.append([posterior.log_likelihood(votes=votes).item() for votes in both])
    expected = np.exp(chances - posterior.log_likelihood()[0]).mean(axis=0)
    assert 3 not in set(given["annotator"])
    assert row[["unsure", 1]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("label", "maybe", "row 4.*'maybe'"), ("seconds", np.inf, "row 4.*not a finite")],
)
def test_a_bad_cell_names_its_row(column, value, message):
    votes, declared, _ = rich()
    votes.loc[4, column] = value
    with pytest.raises(dtal.InputError, match=message):
        dtal.read_labels(votes, classes=[0, 1], **declared)
    job = dtal.Campaign.create(None, pd.DataFrame(index=range(60)), [0, 1], 9, **declared)
    with pytest.raises(dtal.InputError, match=message):
        job.tell(votes)


def test_a_blank_feature_counts_as_average():
    votes, declared, _ = rich()
    votes.loc[4, "seconds"] = np.nan
    with pytest.warns(dtal.DataWarning, match="count as average in it, on row.* '4'"):
        data = dtal.read_labels(votes, classes=[0, 1], **declared)
    assert np.isfinite(dtal.fit(data).probabilities).all()


def test_a_stored_campaign_and_a_replay_see_all_of_it(data, tmp_path):
    votes, declared, truth = rich()
    pool = pd.DataFrame(index=range(60))
    dtal.Campaign.create(tmp_path / "c", pool, [0, 1], 50, votes=votes, **declared).close()
    with dtal.Campaign.open(tmp_path / "c") as job:
        assert np.allclose(job.labels()["p_1"], dtal.fit(data).probabilities[:, 1], atol=0.03)
        job.tell(job.ask(2).assign(label="unsure", seconds=7))
        assert job.history()[["label", "seconds"]].iloc[-1].tolist() == ["unsure", 7]
    bought = dtal.simulate(replace(data, gold=truth), budget=120, seeds=1).queries
    assert {"fails", "unsure"} <= set(bought["label"])


def test_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    votes, declared, _ = rich()
    votes.to_csv("votes.csv", index=False)
    declared["annotators"].to_csv("who.csv", index=False)
    pd.DataFrame({"item": range(60)}).to_csv("items.csv", index=False)
    np.save("x.npy", np.random.default_rng(0).normal(size=(60, 3)))
    flags = "--answers fails=0 unsure --vote-features seconds --annotators who.csv --classes 0 1"
    cli(*f"aggregate votes.csv {flags} --out a.csv --save p.npz".split())
    assert dtal.load("p.npz").params["care"].item() > 0
    cli(*f"init c --items items.csv {flags} --embeddings x.npy --prior p.npz --budget 9".split())
    cli("ask", "c", "--out", "todo.csv")
    assert list(pd.read_csv("todo.csv").columns) == [
        "item",
        "tier",
        "annotator",
        "label",
        "seconds",
    ]
    assert len(dtal.Campaign.open("c").posterior().data.earlier.data.item) == 180


@pytest.mark.parametrize("model", [None, "dawid-skene", Glad()])
def test_an_earlier_job_is_the_prior(model):
    crowd = make_crowd(260, honest=2, contrarians=3, accuracy=0.9).without_features()
    old, new = crowd.take_items(np.arange(200)), crowd.take_items(np.arange(200, 260))
    votes = new.votes()
    votes.loc[0, "annotator"] = "newcomer"
    later = dtal.fit(dtal.read_labels(votes), prior=dtal.fit(old, model))
    assert (later.labels()["label"] == new.gold).mean() > 0.9
    accuracy = later.annotators()["accuracy"]
    assert accuracy["simulated-4"] < 0.25 < accuracy["newcomer"] < accuracy["simulated-0"]
    with pytest.raises(dtal.InputError, match="same classes"):
        dtal.fit(make_crowd(20, 3), prior=later)


@pytest.mark.parametrize("kind", ["transformer", "dense", "sparse", "sparse items"])
def test_the_users_own_features(tmp_path, kind):
    truth = np.arange(80) % 2
    texts = pd.DataFrame({"text": [f"{('hen', 'fox')[z]} w{i % 7}" for i, z in enumerate(truth)]})
    matrix = TfidfVectorizer().fit_transform(texts["text"])
    given = {"transformer": TfidfVectorizer(), "dense": matrix.toarray(), "sparse": matrix}
    items, features = (texts, given[kind]) if kind in given else (sparse.csr_array(matrix), None)
    gold = dict(enumerate(truth[:40]))
    data = dtal.read_labels(items=items, gold=gold, features=features)
    assert (dtal.fit(data).labels()["label"] == truth).all()
    terms = {"gold": gold, "features": features, "loss": dtal.Loss(miss_cost=1)}
    dtal.Campaign.create(tmp_path / "c", items, [0, 1], 9, **terms).close()
    with dtal.Campaign.open(tmp_path / "c") as job:
        assert (job.labels()["label"] == truth).all()
        if kind in given:
            more = features if kind == "transformer" else features[:2]
            job.add_items(texts[:2].set_axis([80, 81]), features=more)
            assert job.labels()["label"].iloc[80:].tolist() == [0, 1]


def test_the_model_in_the_manual(data):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/writing-models.md").read_text(), re.S)
    code, names = next(block for block in blocks if "takes_answers" in block), {}
    assert len(code.splitlines()) <= 25
    exec(code, names)
    dtal.testing.check_model(names["Careful"]())
    votes, declared, _ = rich(800)
    params = dtal.fit(
        dtal.read_labels(votes, classes=[0, 1], **declared), names["Careful"]()
    ).params
    assert expit(params["haste"].item()) > 0.6
    assert params["ability"][0, 1:12:2].mean() > params["ability"][0, 0:12:2].mean()


@pytest.mark.parametrize("shape", [(5, 2), (3, 6, 5, 3)])
def test_plain_answers_have_the_softmax_of_their_logits(shape):
    logits = 30 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    ours = answer({}, None, None, None, logits)
    plain = torch.distributions.Categorical(logits=logits)
    assert ours.batch_shape == plain.batch_shape == ours.sample().shape
    wider = 2, *plain.batch_shape
    labels = torch.ones(wider, dtype=torch.long)
    torch.testing.assert_close(ours.probs, plain.probs)
    torch.testing.assert_close(ours.expand(wider).log_prob(labels), plain.log_prob(labels))
