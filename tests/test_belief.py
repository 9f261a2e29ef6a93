"""The decision layer against exact enumeration, written in NumPy from the models' equations."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from conftest import Glad, make_crowd
from scipy.special import entr, expit, softmax
from scipy.stats import beta, norm

import dtal
from dtal.decision.valuation import belief_for_deciding
from dtal.inference import belief as belief_module
from dtal.inference.draws import draws_of
from dtal.inference.laplace import Laplace
from dtal.models import Bernoulli, ItemEffect, LabelModel, Prevalence
from dtal.policies import information_gain, loss_reduction, uncertainty

pytestmark = pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
WHO, SLOT, ITEMS = "simulated-2", 2, 7


def joint(posterior, item, more=()):
    """(draws, K) p(z, these further answers by WHO | the item's labels, draw)."""
    p, data = posterior.params, posterior.data
    k, mine = len(data.classes), data.item == item
    eye, prior = np.eye(k), p["truth_prevalence"]

    @cache
    def vote(t, seen, u):
        if "logits" in p:
            return softmax(p["logits"][:, t, seen] + p["ease"][:, [seen]] * u * eye[seen], axis=1)
        right = expit(p["ability"][:, [t]] * np.exp(p["spread"][:, None] * u))
        return right * eye[seen] + (1 - right) * (1 - eye[seen]) / (k - 1)

    def chance(votes):
        result, misled = np.zeros_like(prior), p.get("misled", 0)
        for z, seen, node in product(range(k), range(k), range(9)):
            term = prior[:, z] * ((1 - misled) * (z == seen) + misled * prior[:, seen])
            for t, y in votes:
                term = term * vote(t, seen, NODES[node])[:, y]
            result[:, z] += term * WEIGHTS[node] * (data.gold[item] in (-1, z))
        return result

    given = list(zip(data.annotator[mine], data.label[mine], strict=True))
    return chance(given + [(SLOT, y) for y in more]) / chance(given).sum(axis=1, keepdims=True)


def exact_gain(posterior, item, loss, votes=1):
    def risk(answers):
        return (joint(posterior, item, answers).mean(axis=0) @ loss).min()

    return risk(()) - sum(map(risk, product(range(len(loss)), repeat=votes)))


def best_rate(posterior, item, loss, depth):
    """The best expected gain for each expected vote, over every tree of stopping and going on."""

    def plans(answers):
        both = joint(posterior, item, answers).mean(axis=0)
        options = [((both @ loss).min(), 0.0)] if answers else []
        if len(answers) < depth:
            for after in product(*(plans((*answers, y)) for y in range(len(loss)))):
                risk, votes = np.sum(after, axis=0)
                options.append((risk, votes + both.sum()))
        return options

    now = (joint(posterior, item).mean(axis=0) @ loss).min()
    return max((now - risk) / votes for risk, votes in plans(()))


@pytest.fixture(scope="module", params=list(product(["built-in", "own"], [2, 3])), ids=str)
def case(request):
    kind, k = request.param
    data = make_crowd(ITEMS, k, honest=4, votes_per_item=2, accuracy=0.7).without_features()
    data = data.take_votes((data.item != 6) & (data.annotator != SLOT))
    data.gold[1:] = -1
    model = LabelModel(Prevalence(), ItemEffect() if kind == "built-in" else Glad())
    loss = np.array([[0, 1, 2], [2, 0, 1], [1, 1.5, 0]])[:k, :k]
    return dtal.fit(data, model, "svi", steps=100, draws=32), loss


def test_probabilities_and_outcomes_by_draw(case):
    posterior, loss = case
    belief, k = posterior.belief(), len(loss)
    assert belief.outcomes(WHO).shape == (32, ITEMS, k, k)
    both = belief.probabilities[..., None] * belief.outcomes(WHO)
    for item in range(ITEMS):
        assert np.allclose(belief.probabilities[:, item], joint(posterior, item))
        for y in range(k):
            assert np.allclose(both[:, item, :, y], joint(posterior, item, [y]))
    assert np.allclose(belief.outcomes("anyone").sum(axis=3), 1)
    assert np.array_equal(belief.outcomes("expert")[3, 2], np.eye(k))
    assert np.allclose(both.mean(axis=0).sum(axis=1), posterior.predict_vote(WHO))


@pytest.mark.parametrize("depth", [1, 3])
def test_gains_match_enumeration(case, depth):
    posterior, loss = case
    prices = dtal.Prices(None, 20, [dtal.Annotator(WHO, 2)])
    table = dtal.score(posterior, dtal.Loss(matrix=loss), prices, depth=depth)
    assert table["score"].is_monotonic_decreasing
    assert np.allclose(table["score"], table["gain"] / table["cost"])
    gains, items = table.set_index(["annotator", "item"])["gain"].sort_index(), range(1, ITEMS)
    runs = [[exact_gain(posterior, i, loss, n) / n for i in items] for n in range(1, depth + 1)]
    assert np.max(runs) > 0.01
    assert (gains[WHO] >= np.max(runs, axis=0) - 1e-12).all()
    assert np.allclose(gains[WHO], [best_rate(posterior, i, loss, depth) for i in items])
    assert np.allclose(gains["expert"], [(joint(posterior, i).mean(0) @ loss).min() for i in items])


def test_the_other_rules_match_enumeration(case):
    posterior, loss = case
    belief = posterior.belief()
    for item in range(1, ITEMS):
        both = np.stack([joint(posterior, item, [y]) for y in range(len(loss))], axis=2) / 32
        apart = both.sum(axis=2, keepdims=True) * both.sum(axis=(0, 1))
        expected = (both * np.log(both / apart)).sum()
        assert information_gain(belief, WHO, loss)[item] == pytest.approx(expected)
        entropy = entr(both.sum(axis=(0, 2))).sum()
        assert uncertainty(belief, WHO, loss)[item] == pytest.approx(entropy)
        assert information_gain(belief, "expert", loss)[item] == pytest.approx(entropy)


def test_conditioning_is_bayes_rule_over_the_draws(case):
    posterior = dtal.fit(case[0].data, case[0].model, "svi", steps=100, draws=300)
    later = posterior.condition(pd.DataFrame({"item": [6], "annotator": WHO, "label": 1}))
    both = joint(posterior, 6, [1])
    assert np.allclose(later.probabilities[6], both.sum(axis=0) / both.sum(), atol=0.012)
    weights = both.sum(axis=1) / both.sum()
    assert np.allclose(later.probabilities[3], weights @ joint(posterior, 3), atol=0.012)
    shares = [fit.params["truth_prevalence"][:, 1] for fit in (posterior, later)]
    moved = weights @ shares[0] - shares[0].mean()
    assert shares[1].mean() - shares[0].mean() == pytest.approx(moved, rel=0.3)


@pytest.fixture(scope="module")
def point(crowd):
    return dtal.fit(crowd.take_votes(crowd.item < 60).without_gold())


def test_conditioning_a_point_keeps_its_parameters(point):
    rows = [(70, "anyone", 1), (70, "anyone", 1), (71, "new", 0), (72, "expert", 1)]
    old = point.data.votes().iloc[0]
    rows.append((old["item"], old["annotator"], 1 - old["label"]))
    votes = pd.DataFrame(rows, columns=["item", "annotator", "label"])
    later = point.condition(votes=votes, gold={73: 0})
    assert later.data.tally()[[70, 71, 72]].tolist() == [[0, 2], [1, 0], [0, 0]]
    assert later.data.vote_counts[0] == 5
    assert later.probabilities[[72, 73]].round(9).tolist() == [[0, 1], [1, 0]]
    assert later.probabilities[70, 1] > point.probabilities[70, 1]
    assert np.array_equal(later.probabilities[1:60], point.probabilities[1:60])
    assert (point.data.gold == -1).all()
    assert later.condition(votes[:1]).data.vote_counts[70] == 3
    assert len(later.annotators()) == len(point.annotators()) + 2
    for bad, message in [({"gold": {999: 1}}, "not in the pool"), ({"gold": {72: 0}}, "different")]:
        with pytest.raises(dtal.InputError, match=message):
            later.condition(**bad)


def test_too_many_labels_for_the_draws_warn(crowd):
    few = dtal.fit(crowd.take_votes(crowd.item < 3).without_gold(), "bernoulli", "svi", steps=60)
    with pytest.warns(dtal.ConvergenceWarning, match="Fit again"):
        later = few.condition(crowd.votes())
    assert len(np.unique(later.params["ability"][:, 0])) >= 20


def test_remembered_rows_and_small_blocks_change_nothing(point, monkeypatch):
    point.belief(8).ahead("anyone", 3), point.belief(8).outcomes(WHO)
    later = point.condition(pd.DataFrame({"item": [5, 70], "annotator": "new", "label": 1}), {9: 0})
    quick = later.belief(8)
    monkeypatch.setattr(belief_module, "_CELLS", 2000)
    monkeypatch.setattr("dtal.inference.factors._CELLS", 0)
    fresh = replace(later, estimate=replace(later.estimate)).belief(8)
    assert np.allclose(quick.ahead("anyone", 3)[2], fresh.ahead("anyone", 3)[2])
    assert np.allclose(quick.outcomes(WHO), fresh.outcomes(WHO))
    assert not np.allclose(quick.probabilities[:, 70], point.belief(8).probabilities[:, 70])
    with pytest.raises(ValueError, match="read-only"):
        quick.probabilities[0] = 0


def test_a_loaded_point_is_conditioned_as_the_fitted_one_is(point, tmp_path):
    replace(point, estimate=replace(point.estimate)).save(tmp_path / "fit.npz")
    gold = dict.fromkeys(range(20), 0)
    expected = point.condition(gold=gold).belief(8).probabilities
    found = dtal.load(tmp_path / "fit.npz").condition(gold=gold).belief(8).probabilities
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_model_that_branches_on_a_value_has_the_same_belief(crowd):
    class Branching(Bernoulli):
        def vote(self, params, *rest):
            assert bool(torch.isfinite(params["ability"]).all())
            return super().vote(params, *rest)

    plain, own = (dtal.fit(crowd.without_gold(), m).belief(6) for m in (Bernoulli(), Branching()))
    assert np.allclose(plain.outcomes(WHO), own.outcomes(WHO), atol=1e-4)  # moves magnify rounding


@pytest.mark.parametrize(("method", "refined"), [("map", False), ("em", False), ("map", True)])
def test_laplace_draws_match_the_conjugate_posterior(method, refined, monkeypatch):
    monkeypatch.setattr("dtal.inference.refining._CELLS", refined << 21)
    votes = np.repeat([0, 1, 1, 0], [24, 6, 12, 8])[:, None]
    data = dtal.read_labels(votes, gold=np.repeat([0, 1], [30, 20]))
    outcomes = dtal.fit(data, "crowd-accuracy", method).belief(2000).outcomes("anyone")
    for draws, exact in [(outcomes[:, 0, 0, 0], beta(28, 7)), (outcomes[:, -1, 1, 1], beta(16, 9))]:
        assert draws.mean() == pytest.approx(exact.mean(), abs=0.01)
        assert draws.std() == pytest.approx(exact.std(), rel=0.1)


def test_a_belief_follows_a_curved_ridge_that_a_gaussian_cannot(crowd):
    class Curved(Bernoulli):
        def prior(self, space):
            along = pyro.sample("along", pyro.distributions.Normal(0.0, 1.0))
            across = pyro.sample("across", pyro.distributions.Normal(along**2 / 2, 1.0))
            return super().prior(space) | {"along": along, "across": across}

    fit = dtal.fit(crowd.without_gold(), Curved())
    centred, refined = (
        draws_of(fit.model, fit.data, fit.estimate, 400, refine).stacked.annotators
        for refine in (False, True)
    )
    assert fit.params["across"] == pytest.approx(0, abs=0.05)
    assert centred["across"].mean() == pytest.approx(0.5, abs=0.3)  # 16 pairs of probes: sd 0.18
    assert refined["across"].mean() == pytest.approx(0.5, abs=0.15)
    assert refined["along"].std() == pytest.approx(1, abs=0.15)


def test_the_draws_of_two_crowds_do_not_share_their_errors(crowd):
    class Idle(Bernoulli):
        def prior(self, space):
            idle = pyro.sample("idle", pyro.distributions.Normal(0.0, 1.0))
            return super().prior(space) | {"idle": idle}

    fits = (dtal.fit(crowd.take_votes(crowd.item < size), Idle()) for size in (50, 60))
    draws = [draws_of(f.model, f.data, f.estimate, 200, True).stacked.annotators for f in fits]
    assert abs(np.corrcoef([each["idle"] for each in draws])[0, 1]) < 0.3


@pytest.mark.parametrize("model", ["consensus", "item-effect", "input-bernoulli"])
def test_a_small_pools_tables_give_what_the_model_does(monkeypatch, crowd, model):
    data = replace(crowd, gold=np.where(np.arange(len(crowd.items)) % 9, -1, crowd.gold))

    def values(tables):
        belief = belief_for_deciding(dtal.fit(data, model), 4)
        assert (belief._factors is not None) == tables
        return [belief.probabilities, belief.outcomes(WHO), *belief.ahead("anyone", 2)]

    quick = values(True)
    monkeypatch.setattr("dtal.inference.factors._CELLS", 0)
    for ours, plain in zip(quick, values(False), strict=True):
        assert np.allclose(ours, plain, atol=1e-12)


@pytest.mark.parametrize("change", ["labels", "weights", "panel", "vote features"])
def test_new_labels_are_arranged_as_if_from_nothing(crowd, change):
    posterior = dtal.fit(crowd.without_gold().take_votes(crowd.annotator > 0))
    changes = {
        "labels": {},
        "weights": {"weights": np.linspace(0, 2, len(crowd.items))},
        "panel": {"panel": pd.DataFrame({"accuracy": [0.9], "group": [""]}, [WHO])},
        "vote features": {"vote_features": ("seconds",), "vote_values": crowd.label[:, None] * 1.0},
    }
    data, fit = replace(crowd, **changes[change]), posterior.estimate
    ours, plain = (e.batch(posterior.model, data) for e in (fit, replace(fit, arranged=None)))
    assert (ours.crowd is fit.arranged[1].crowd) == (change == "labels")
    for name in ("truth_x", "context", "item", "annotator", "label", "gold", "vote_values"):
        assert np.array_equal(getattr(ours, name), getattr(plain, name))


def test_a_belief_does_not_depend_on_what_was_drawn_before(crowd):
    first, second = (dtal.fit(crowd.without_gold(), "bernoulli") for _ in range(2))
    dtal.score(first)
    assert np.array_equal(first.belief(6).probabilities, second.belief(6).probabilities)


def test_the_subspace_keeps_the_spread_of_the_whole_laplace(monkeypatch):
    monkeypatch.setattr("dtal.inference.refining._CELLS", 0)
    truth = np.random.default_rng(0).random(400) < 0.3
    data = dtal.synthetic.mixed_crowd(truth, honest=40, votes_per_item=3).data.without_gold()

    def spreads():
        belief = dtal.fit(data, "dawid-skene").belief(400)
        chances = belief.probabilities[:, :, 1]
        return chances.sum(axis=1).std(), chances.std(axis=0).mean()

    partial = spreads()
    monkeypatch.setattr("dtal.inference.laplace._SHARED", 100)
    assert partial == pytest.approx(spreads(), rel=0.2)


def test_select_needs_no_campaign(point):
    prices = dtal.Prices(expert=4)
    batch = dtal.select(point, 12, prices=prices)
    best = dtal.score(point, prices=prices).iloc[0]
    assert len(batch) == 12
    assert batch.loc[0, ["item", "annotator"]].tolist() == [best["item"], best["annotator"]]
    assert 6 < dtal.select(point, 12, prices=prices, budget=7)["cost"].sum() <= 7
    later = point.condition(batch.assign(label=1))
    assert len(later.data.item) - len(point.data.item) + (later.data.gold >= 0).sum() == 12
    one = dtal.score(point, acquisition=lambda *at: loss_reduction(*at))
    pd.testing.assert_frame_equal(one, dtal.score(point, depth=1))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda belief, who, loss: belief.probabilities, r"of shape \(80,\).*\(32, 80, 2\)"),
        (lambda belief, who, loss: np.full(80, np.nan), "NaN"),
        ("bold", "no acquisition rule 'bold'"),
    ],
)
def test_a_broken_rule_is_named(point, rule, message):
    with pytest.raises(ValueError, match=message):
        dtal.score(point, acquisition=rule)


def test_few_draws_give_any_sum_of_parameters_its_spread():
    unit = Laplace(np.zeros(16), np.ones(16), np.eye(16), np.eye(16), np.ones((2, 16)))
    draws, weights = unit.sample(32), np.random.default_rng(0).normal(size=(16, 200))
    assert draws.mean(axis=0) == pytest.approx(0, abs=1e-9)
    assert (np.sort(norm.cdf(draws), axis=0) * 32).astype(int).T.tolist() == [[*range(32)]] * 16
    assert (draws @ weights).std(axis=0) == pytest.approx(np.linalg.norm(weights, axis=0), rel=0.1)
