from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from conftest import make_crowd, make_items
from pyro.infer.autoguide import AutoMultivariateNormal
from scipy import sparse
from scipy.special import expit
from scipy.stats import beta

import dtal
from dtal.inference.fitters.climbing import _settled
from dtal.inference.fitters.objective import Objective
from dtal.models import CATALOGUE, Bernoulli, CrowdAccuracy, LabelModel, Logistic, Prevalence


@pytest.fixture(scope="module")
def all_gold():
    """Class 0 gets 24 right votes and 6 wrong; class 1 gets 12 right and 8 wrong."""
    truth = np.repeat([0, 1], [30, 20])
    votes = np.repeat([0, 1, 1, 0], [24, 6, 12, 8])
    return dtal.read_labels(votes[:, None], gold=truth)


@pytest.mark.parametrize("method", ["map", "em"])
def test_equation_3(all_gold, method):
    model = LabelModel(Prevalence(), CrowdAccuracy(counts=[[4, 1], [2, 3]]))
    rates = dtal.fit(all_gold, model, method, tolerance=1e-12).params["rates"][0]
    assert np.allclose(rates, [[28 / 35, 7 / 35], [10 / 25, 15 / 25]], atol=1e-5)


def test_equations_4_and_5(all_gold):
    posterior = dtal.fit(all_gold, "crowd-accuracy", tolerance=1e-12)
    no = 31 / 52 * (7 / 35) ** 2 * (28 / 35)
    yes = 21 / 52 * (16 / 25) ** 2 * (9 / 25)
    assert posterior.predict(votes=np.array([[1, 1, 0]])).loc[0, 1] == pytest.approx(
        yes / (yes + no), abs=1e-5
    )


@pytest.mark.parametrize("method", ["map", "em"])
def test_flat_prior_gives_maximum_likelihood(all_gold, method):
    posterior = dtal.fit(all_gold, "crowd-accuracy", method, flat_prior=True, tolerance=1e-12)
    assert np.allclose(posterior.params["rates"][0], [[0.8, 0.2], [0.4, 0.6]], atol=1e-4)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("svi", {"draws": 1000}),
        ("svi", {"draws": 1000, "batch_size": 25, "guide": AutoMultivariateNormal}),
        ("nuts", {"draws": 500, "warmup": 150, "chains": 1}),
    ],
)
def test_draws_match_the_conjugate_posterior(all_gold, method, options):
    rates = dtal.fit(all_gold, "crowd-accuracy", method, **options).params["rates"]
    for k, exact in enumerate([beta(28, 7), beta(16, 9)]):
        assert rates[:, k, k].mean() == pytest.approx(exact.mean(), abs=0.02)
        assert rates[:, k, k].std() == pytest.approx(exact.std(), rel=0.2)


@pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")
@pytest.mark.parametrize("name", CATALOGUE)
def test_em_never_falls(crowd, name):
    history = dtal.fit(crowd.without_gold(), name, "em", steps=6).history
    assert len(history) > 1
    assert (np.diff(history) > -1e-8).all()


def test_em_and_map_find_the_same_mode(crowd):
    em, direct = (dtal.fit(crowd.without_gold(), "bernoulli", m) for m in ("em", "map"))
    assert em.history[-1] == pytest.approx(direct.history[-1], abs=0.01)


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_model_recovers_its_own_parameters(name):
    items = make_items(1500)[0]
    made = dtal.synthetic.from_prior(name, items, annotators=7, votes_per_item=7, seed=3)
    known = 300 if "gap" in made.params else 0  # votes cannot show a gap
    gold = np.where(np.arange(1500) < known, made.data.gold, -1)
    posterior = dtal.fit(replace(made.data, gold=gold), name)
    assert np.allclose(posterior.annotators()["accuracy"], made.accuracy, atol=0.04)
    if name.startswith("input"):
        found, true = posterior.params["weight"][0, :-1], made.params["weight"][:-1]
        assert np.corrcoef(found.ravel(), true.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("name", ["gaussian", "input-gaussian"])
def test_real_valued_scores(name):
    made = dtal.synthetic.from_prior(name, make_items(600)[0], annotators=5, scores=True, seed=1)
    data = dtal.read_labels(made.data.votes(), made.data.table)
    posterior = dtal.fit(data, name)
    assert data.scores
    assert np.allclose(
        expit(posterior.params["noise"][0, :-1]), expit(made.params["noise"][:-1]), atol=0.06
    )
    assert (posterior.labels()["label"] == made.data.gold).mean() > 0.9
    with pytest.raises(dtal.InputError, match="real-valued"):
        dtal.fit(data, "dawid-skene")


def test_a_weight_of_two_counts_an_item_twice(crowd):
    votes = crowd.votes()
    twice = pd.concat([votes, votes[votes["item"] < 20].assign(item=lambda t: t["item"] + 100)])
    weighted = dtal.read_labels(votes, weights=dict.fromkeys(range(20), 2))
    a, b = (dtal.fit(d, "bernoulli", tolerance=1e-10) for d in (dtal.read_labels(twice), weighted))
    assert np.allclose(a.params["ability"], b.params["ability"], atol=1e-3)


def test_sparse_features_train_a_classifier():
    items, truth = make_items(150)
    votes = dtal.synthetic.mixed_crowd(truth).data.votes()
    x = sparse.csr_matrix(np.maximum(items.to_numpy(), 0))
    model = LabelModel(Logistic(features="all"), Bernoulli())
    posterior = dtal.fit(dtal.read_labels(votes, x), model)
    assert (posterior.predict(x).to_numpy().argmax(axis=1) == truth).mean() > 0.8


def test_a_warm_start_is_shorter_and_finds_annotators_by_id(crowd):
    data = crowd.without_gold()
    earlier = dtal.fit(dtal.read_labels(data.take_votes(data.annotator > 0).votes()), "dawid-skene")
    data = dtal.read_labels(data.votes())
    cold, warm = dtal.fit(data, "dawid-skene"), dtal.fit(data, "dawid-skene", start=earlier)
    assert warm.history[0] > cold.history[0]
    assert np.allclose(warm.probabilities, cold.probabilities, atol=0.01)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("map", {"steps": 1}),
        ("em", {"steps": 1}),
        ("svi", {"steps": 5}),
        ("nuts", {"draws": 3, "warmup": 3}),
    ],
)
def test_stopping_early_warns(crowd, method, options):
    with pytest.warns(dtal.ConvergenceWarning, match=method):
        assert not dtal.fit(crowd.without_gold(), "bernoulli", method, **options).converged


@pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")
def test_fits_are_seeded_and_isolated():
    data = make_crowd(30).without_gold()

    def draws(seed):
        return dtal.fit(data, "bernoulli", "svi", seed=seed, steps=20, draws=5).params["ability"]

    with pyro.get_param_store().scope():
        pyro.param("mine", torch.ones(1))
        state = torch.get_rng_state()
        with pyro.poutine.trace() as outer:
            first = draws(0)
        assert not outer.trace.nodes
        assert list(pyro.get_param_store()) == ["mine"]
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_default_dtype() == torch.float32
    with ThreadPoolExecutor(2) as threads:
        same, other = threads.map(draws, [0, 1])
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_fitting_works_inside_no_grad(crowd):
    with torch.no_grad():
        assert dtal.fit(crowd.without_gold(), "bernoulli", device="cpu").converged


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "glad"}, "no model 'glad'"),
        ({"model": Bernoulli}, "instance"),
        ({"method": "gibbs"}, "no method 'gibbs'"),
        ({"draws": 5}, "no option 'draws'"),
        ({"steps": 0}, "above 0"),
        ({"method": "svi", "flat_prior": True}, "proper prior"),
        ({"device": "abacus"}, "device 'abacus'"),
        ({"model": "input-bernoulli"}, "needs item features"),
        ({"model": "gaussian"}, "two classes"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(dtal.InputError, match=message):
        dtal.fit(make_crowd(12, 3).without_features(), **arguments)


@pytest.fixture(scope="module")
def busy_panel():
    """Eight simulated annotators grade 1,500 items from one shared impression of each."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(1500, 1)) + rng.normal(0, 0.4, 8) + rng.normal(0, 0.3, (1500, 8))
    return dtal.read_labels(np.digitize(scores, [-0.3, 0.6, 1.5]))


@pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")
def test_a_few_busy_annotators_are_fitted_in_fewer_steps_along_their_ridge(monkeypatch, busy_panel):
    turning = dtal.fit(busy_panel).history
    monkeypatch.setattr(Objective, "has_axes", False)
    straight = dtal.fit(busy_panel).history
    assert len(turning) < 0.75 * len(straight)
    assert turning[-1] > straight[-1] - 1
    assert (np.diff(turning) >= 0).all()


@pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")
def test_a_pause_on_a_busy_panels_ridge_is_not_taken_for_the_top(real):
    panel = real("llmjudge").without_gold()
    assert dtal.fit(panel, "dawid-skene").history[-1] == pytest.approx(-33133, abs=5)


@pytest.mark.parametrize(
    ("gains", "settled"),
    [
        ([0.3] * 3, True),
        ([0.5] * 6, False),  # steady, so the rest has no limit
        ([5] * 3 + [0.5] * 3, True),  # the rest adds up to 0.17
        ([0.7] * 3 + [0.5] * 3, False),  # and here to 3.75
        ([900] * 3 + [2] * 3, False),  # a sudden fall, far from the end, may be a pause
    ],
)
def test_a_climb_ends_when_less_than_the_tolerance_is_left(gains, settled):
    history = np.cumsum([0, *gains])
    assert _settled(list(history), enough=1) == settled
    assert _settled(list(history / 10), enough=0.1) == (sum(gains[-3:]) < 1)  # a small fit goes on


def test_a_gradient_that_would_overflow_sends_the_climb_back(monkeypatch, crowd):
    data = crowd.without_features()
    expected, plain, calls = dtal.fit(data, "bernoulli").probabilities, Objective.repeated, count()

    def spiked(self, theta, rough):
        value, gradient = plain(self, theta, rough)
        return value, gradient * (-1e200 if next(calls) == 3 else 1)

    monkeypatch.setattr(Objective, "repeated", spiked)
    assert np.allclose(dtal.fit(data, "bernoulli").probabilities, expected, atol=0.01)


@pytest.mark.filterwarnings("ignore::dtal.MisfitWarning")
def test_the_step_limit_counts_every_leg_of_a_climb(busy_panel):
    with pytest.warns(dtal.ConvergenceWarning, match="after 35 steps"):
        assert len(dtal.fit(busy_panel, steps=35).history) == 36
