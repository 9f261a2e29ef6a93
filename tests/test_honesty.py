"""The default is safe on any crowd, and says so when it is not."""

import sqlite3
import warnings
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import accuracy, make_items
from scipy.stats import chisquare

import dtal
from dtal.decision.measuring import Lottery, measure
from dtal.decision.policy import Memory, State
from dtal.decision.quality import expected_quality
from dtal.decision.valuation import belief_for_deciding
from dtal.inference import misfit
from dtal.policies import Voi

OPEN_SETS = [
    *("appendicitis", "proton-beam", "bluebirds", "product", "dog", "music"),
    *("rte", "web", "zencrowd", "trec", "llmjudge", "medical-cause"),
]


def simulated(size, chances, seed=0, **crowd):
    truth = np.random.default_rng(seed).choice(len(chances), size, p=chances)
    return dtal.synthetic.mixed_crowd(truth, seed=seed, **crowd).data


def test_the_twelve_open_crowds(real):
    scores = []
    for name in OPEN_SETS:
        data = real(name)
        with warnings.catch_warnings():
            warnings.simplefilter("error", dtal.MisfitWarning)
            if name == "llmjudge":  # the model is wrong there, so this is no false alarm
                warnings.filterwarnings("ignore", ".*this crowd: it fails its predictive check")
            chances = dtal.fit(data.without_gold()).probabilities
        stated = chances[np.arange(len(chances)), data.gold][data.vote_counts > 0]
        scores.append([accuracy(data, chances), -np.log(stated).mean()])
        assert scores[-1][0] > accuracy(data, data.tally()) - 0.02
    assert np.mean(scores, axis=0)[0] >= 0.83
    assert np.mean(scores, axis=0)[1] <= 0.55


@pytest.mark.parametrize("model", [None, "mace", "bwa"])
@pytest.mark.parametrize(("k", "right", "crowd"), [(2, 0.65, 10), (2, 0.65, 100), (3, 0.55, 100)])
def test_three_noisy_votes_an_item_do_not_collapse(model, k, right, crowd):
    for seed in range(3, 10 if model is None else 6):
        data = simulated(1000, [1 / k] * k, seed, honest=crowd, accuracy=right, votes_per_item=3)
        chances = dtal.fit(data.without_gold(), model).probabilities
        assert accuracy(data, chances) > accuracy(data, data.tally()) - 0.025


@pytest.mark.parametrize("name", ["rte", "zencrowd", "product"])
def test_one_vote_an_item_does_not_collapse(real, name):
    data = real(name)
    votes = data.votes().sample(frac=1, random_state=0).drop_duplicates("item")
    with pytest.warns(dtal.DataWarning, match="no overlap"):
        labels = dtal.fit(dtal.read_labels(votes)).labels()["label"]
    truth = np.array(data.classes)[data.gold[data.items.get_indexer(votes["item"])]]
    right = (labels[votes["item"]].to_numpy() == truth).mean()
    assert right > (votes["label"] == truth).mean() - 0.03


def test_errors_on_doubtful_texts_are_not_carried_over_to_the_clear_ones(real):
    data = real("appendicitis")
    gold = np.full(len(data.items), -1)
    for _ in range(4):
        chances = dtal.fit(replace(data, gold=gold.copy())).probabilities[:, 1]
        doubtful = np.argsort(-np.minimum(10 * chances, 1 - chances))[:80]
        gold[doubtful] = data.gold[doubtful]
    excluded = chances < 1 / 11
    assert chances[excluded].sum() == pytest.approx(data.gold[excluded].sum(), abs=5)


def test_bernoulli_keeps_both_kinds_of_bird(real):
    data = real("bluebirds")
    with pytest.warns(dtal.MisfitWarning, match="set aside"):
        chances = dtal.fit(data.without_gold(), "bernoulli").probabilities
    assert accuracy(data, chances) > accuracy(data, data.tally()) - 0.02


@pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")
@pytest.mark.parametrize("name", ["web", "trec"])
def test_ebccs_subtypes_do_not_take_over_other_classes(real, name):
    data = real(name)
    chances = dtal.fit(data.without_gold(), "ebcc").probabilities
    assert accuracy(data, chances) > accuracy(data, data.tally())


def test_each_kind_of_misfit_is_named(real):
    with pytest.warns(dtal.MisfitWarning, match="100% of the items.* in the class '1'.*50 random"):
        dtal.fit(real("trec").without_gold(), "item-effect")
    with pytest.warns(dtal.MisfitWarning, match="fails its predictive check"):
        dtal.fit(real("medical-cause").without_gold().without_features(), "dawid-skene")
    data = simulated(200, [0.5, 0.5], honest=2, contrarians=3, accuracy=0.9)
    few, enough = (replace(data, gold=np.where(data.items < n, data.gold, -1)) for n in (6, 40))
    with pytest.warns(dtal.MisfitWarning, match="differs from the plain vote"):
        dtal.fit(few, "bernoulli", start=dtal.fit(data, "bernoulli"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dtal.fit(enough, "bernoulli", start=dtal.fit(data, "bernoulli"))


def test_a_large_pool_is_compared_with_the_vote_on_a_sample_and_all_its_gold():
    truth = np.arange(60_000) % 2
    data = dtal.read_labels(np.column_stack([truth] * 3))
    chances = np.eye(2)[np.where(data.items < 24_000, 1 - truth, truth)]
    assert "on 40% of the items" in misfit.against_the_vote(data, chances)["far"]
    assert not misfit.against_the_vote(data, np.eye(2)[truth])
    vindicated = replace(data, gold=np.where(data.items < 10, 1 - truth, -1))
    assert "far" not in misfit.against_the_vote(vindicated, chances)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
@pytest.mark.parametrize("expert", [None, 100])
def test_25_good_votes_an_item_leave_no_loss(share, expert):
    data = simulated(500, [1 - share, share], honest=25, accuracy=0.95, votes_per_item=25)
    prices = dtal.Prices(expert=expert, max_votes=25)
    job = dtal.Campaign.create(None, data.items.to_frame(name="item"), [0, 1], 2000, prices=prices)
    job.tell(data.votes(), free=True)
    for _ in range(4):
        assert (job.labels()["label"] == data.gold).all()
        if len(todo := job.ask(5)):
            job.tell(todo.assign(label=data.gold[todo["item"]]))


def test_no_labels_give_no_recall():
    status = dtal.Campaign.create(None, make_items(30)[0], [0, 1], 100).status()
    assert status["recall"] is status["recall_low"] is status["precision"] is None


def quality(data, known):
    data = replace(data, gold=np.where(np.arange(len(data.gold)) < known, data.gold, -1))
    return expected_quality(Voi().assess(State(data, 1 - np.eye(2), dtal.Prices()), Memory()), 1)


def fooled(share, size=1000):
    """A crowd that is all but unanimous, and wrong about this share of the items."""
    data = simulated(size, [0.5, 0.5], honest=7, accuracy=0.95, votes_per_item=7)
    return replace(data, gold=data.gold ^ (np.random.default_rng(1).random(size) < share))


@pytest.mark.parametrize("share", [0, 0.2])
def test_gold_teaches_the_gap_and_closes_the_interval(share):
    data = fooled(share)
    before, after = quality(data, 0), quality(data, 150)
    errors = (data.tally().argmax(axis=1) != data.gold)[150:].sum()
    assert before["expected_loss_low"] < 5 < 100 < before["expected_loss_high"]
    assert after["expected_loss_low"] <= errors <= after["expected_loss_high"]
    widths = [
        (q["expected_loss_high"] + 10) / (q["expected_loss_low"] + 10) for q in (before, after)
    ]
    assert widths[1] < widths[0] / 3


def test_a_fit_that_stops_on_the_flat_side_of_the_gap_gives_no_wild_draw(monkeypatch):
    monkeypatch.setattr("dtal.models.consensus.murk_prior", lambda space: {})
    data = fooled(0)
    fit = dtal.fit(replace(data, gold=np.where(np.arange(1000) < 150, data.gold, -1)))
    for logit in (-10, -12, -14):
        latent = fit.estimate.latent | {"gap": np.full((1, 1), logit * 1.0)}
        short = replace(fit, estimate=replace(fit.estimate, latent=latent))
        draws = belief_for_deciding(short).probabilities
        wrong = draws[:, np.arange(1000), 1 - data.gold].sum(axis=1)
        assert wrong.max() < 60  # 150 right of 150 leave a gap of 7% a chance of 2 in 100,000


def test_a_campaign_finds_confident_errors_and_keeps_the_chances(tmp_path):
    data, path = fooled(0.25, 400), tmp_path / "job"
    terms = {
        "loss": dtal.Loss(miss_cost=1),
        "prices": dtal.Prices(vote=None),
        "votes": data.votes(),
    }
    with dtal.Campaign.create(path, data.items.to_frame(name="item"), [0, 1], 1e4, **terms) as job:
        for _ in range(5):
            todo = job.ask(12)
            job.tell(todo.assign(label=data.gold[todo["item"]]))
        status, errors = job.status(), (job.labels()["label"] != data.gold).sum()
        weights = job.history(weights=True).query("event == 'ask'")["weight"]
    assert status["expected_loss_high"] > 60
    assert 0.8 * status["expected_loss_low"] <= errors <= 1.25 * status["expected_loss_high"]
    assert weights.min() > 1
    assert weights.max() > 400
    with closing(sqlite3.connect(path)) as file:
        stored = file.execute("SELECT weight FROM ledger WHERE kind = 'ask'").fetchall()
    assert np.ravel(stored).tolist() == weights.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_the_expert_exposes_a_model_that_cannot_learn_the_gap(seed):
    data = fooled(0.3, 400)
    terms = {"model": "dawid-skene", "prices": dtal.Prices(vote=None), "votes": data.votes()}
    job = dtal.Campaign.create(
        None, data.items.to_frame(name="item"), [0, 1], 1e4, seed=seed, **terms
    )
    todo = job.ask(60)
    job.tell(todo.assign(label=data.gold[todo["item"]]))
    with pytest.warns(dtal.MisfitWarning, match="more errors than the model allows"):
        status = job.status()
    assert len(status["warnings"]) == 1
    assert status["expected_loss_high"] > 100 > 3 * status["expected_loss"]


def test_the_stated_chances_are_the_true_ones_and_the_estimate_is_unbiased():
    data = simulated(8, [0.5, 0.5])
    blind = np.column_stack([np.linspace(0.6, 0.99, 8), np.linspace(0.4, 0.01, 8)])
    residuals, loss = data.gold - blind[:, 1], 1 - np.eye(2)
    first, errors = [], []
    for seed in range(2000):
        state = State(data.without_gold(), loss, dtal.Prices(), seed=seed)
        lottery, asked = Lottery(state, lambda: 0.4), {}
        for _ in range(3):
            query = lottery.draw(min(set(range(8)) - set(asked)), np.zeros(8, bool))
            asked[query.item] = query.weight
        rows = list(asked)
        found = measure(asked, data.gold[rows], blind[rows], loss)
        errors.append(found.excess - np.delete(residuals, rows).sum())
        first.append((rows[0], 1 / asked[rows[0]]))
    draws = pd.DataFrame(first).groupby(0)[1].agg(["size", "mean"])
    assert len(draws) == 8
    assert chisquare(draws["size"], 2000 * draws["mean"]).pvalue > 0.01
    assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(2000) < 0.5


@pytest.mark.parametrize(
    ("asked", "suspicion", "free"),
    [(0, 1, 0.4), (15, 0, 0.02), (15, 0.25, 0.25), (90, 1, 0.1), (590, 1, 0.02)],
)
def test_suspicion_frees_more_draws_but_never_the_whole_budget(asked, suspicion, free):
    data = simulated(600, [0.5, 0.5])
    data = replace(data, gold=np.where(np.arange(600) < asked, data.gold, -1))
    states = (State(data, 1 - np.eye(2), dtal.Prices(), seed=seed) for seed in range(20))
    drawn = [Lottery(state, lambda: suspicion).draw(599, np.zeros(600, bool)) for state in states]
    best = next(query for query in drawn if query.item == 599)
    assert 1 / best.weight == pytest.approx(1 - free + free / (600 - asked))


def test_voi_beats_random_votes_below_one_vote_an_item(real):
    data = real("proton-beam")
    budget, loss = len(data.items) // 2, dtal.Loss()
    ours = dtal.simulate(data, Voi(refit_growth=0.5), budget=budget, seeds=1, batch=200)
    some = data.take_votes(np.random.default_rng(0).permutation(len(data.item))[:budget])
    labels = (dtal.fit(some.without_gold()).probabilities @ loss.table(data.classes)).argmin(axis=1)
    assert ours.curves["loss"].iloc[-1] < loss.table(data.classes)[data.gold, labels].sum()
    assert list(ours.curves.columns[-2:]) == ["expected_loss_low", "expected_loss_high"]


def test_doubt_of_a_good_crowd_stops_growing_with_the_classes():
    def expected_error(classes):
        truth = np.arange(600) % classes
        data = dtal.synthetic.mixed_crowd(truth, honest=20, accuracy=0.75).data.without_gold()
        return 1 - dtal.fit(data).probabilities.max(axis=1).mean()

    assert expected_error(40) == pytest.approx(expected_error(10), abs=0.04)
