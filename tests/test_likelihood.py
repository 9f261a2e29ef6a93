"""Every query against brute-force enumeration, written in NumPy from the models' equations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from conftest import make_crowd
from scipy.special import expit, softmax
from scipy.stats import logistic, norm

import dtal
from dtal.inference import batch
from dtal.models import CATALOGUE, Consensus, ItemEffect, LabelModel, Logistic, Ordinal

MODELS = dict(CATALOGUE) | {"item-effect": LabelModel(Logistic(), ItemEffect(features=0))}
MODELS["consensus"] = LabelModel(Logistic(), Consensus(features=0))
MODELS["ordinal"] = LabelModel(Logistic(), Ordinal())
NODES = {"item-effect": 9, "consensus": 6, "ordinal": 9, "bwa": 9, "ebcc": 9}
CASES = [(name, k) for name in MODELS for k in (2, 3) if k == 2 or "gaussian" not in name]


class Oracle:
    def __init__(self, name, posterior):
        self.name, self.data = name, posterior.data
        self.p = {key: value[0] for key, value in posterior.params.items()}
        self.k, self.x = len(self.data.classes), self.data.features.dense()
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES.get(name, 1))
        self.grid = list(zip(nodes, weights / weights.sum(), strict=True))

    def prior(self, i):
        if self.name in ("majority", "bwa"):
            return np.full(self.k, 1 / self.k)
        if self.name in ("crowd-accuracy", "ebcc"):
            return self.p["truth_prevalence"]
        return softmax(self.x[i] @ self.p["truth_weight"] + self.p["truth_intercept"])

    def vote(self, i, t, z, u):
        p, right = self.p, np.eye(self.k)[z]
        local = p["weight"][t] @ self.x[i] if self.name.startswith("input") else 0
        if "bernoulli" in self.name:
            eta = expit(p["ability"][t] + local)
            return eta * right + (1 - eta) * (1 - right) / (self.k - 1)
        if "gaussian" in self.name:
            density = norm.pdf([0, 1], z, 0.05 + expit(p["noise"][t] + local))
            return density / density.sum()
        kept = 1
        if "murk" in p:
            edge = np.log(p["murk"][z] / (1 - p["murk"][z])) * np.sqrt(1 + np.pi * 2.5**2 / 8)
            kept -= p["depth"] * expit(edge - 2.5 * u)
        if self.name == "ordinal":
            scale = p["noise"][t] * p["blur"][z] * np.exp(-p["spread"] * u) / 1.7
            read = np.diff(logistic.cdf([-np.inf, *p["thresholds"][t], np.inf], z, scale))
            return read + expit(p["slip"][t]) * (p["guess"][t] - read)
        return {
            "majority": lambda: softmax(p["weight"] * right),
            "crowd-accuracy": lambda: p["rates"][z],
            "mace": lambda: p["competence"][t] * right + (1 - p["competence"][t]) * p["habit"][t],
            "dawid-skene": lambda: softmax(p["logits"][t, z]),
            "item-effect": lambda: softmax(p["logits"][t, z] + p["ease"][z] * u * right),
            "bwa": lambda: softmax(p["weight"][t] * np.exp(p["spread"] * u) * right),
            "ebcc": lambda: p["confusion"][t, z, int(np.clip(round(u), -2, 2)) + 2],
            "consensus": lambda: softmax(
                np.exp(p["spread"] * u)
                * (kept * p["ability"][t] * right + p["bias"][t] + p["crowd"][z])
            ),
        }[self.name]()

    def link(self, prior, seen, u):
        p, k = self.p, self.k
        firmness = np.log(np.sqrt(k - 1) * (1 - p["gap"]) / p["gap"])
        barrier = firmness * np.sqrt(1 + np.pi * p["focus"] ** 2 / 8) + p["focus"] * u
        odds = (k * prior) ** p["text"] * np.exp(p["shift"] - barrier * p["distance"][seen])
        odds[seen] = np.exp(p["shift"][seen])
        lapse = 0.6 * (p["murk"].mean() if "murk" in p else p["spread"]) ** 2 * np.sqrt(p["gap"])
        overlooked = p.get("oversight", 0)
        return (1 - overlooked) * ((1 - lapse) * odds / odds.sum() + lapse * prior) + overlooked / k

    def joint(self, i, votes, gold=-1):
        """p(z, votes | x_i) for each z."""
        prior, misled, result = self.prior(i), self.p.get("misled", 0), np.zeros(self.k)
        for z, seen, (u, weight) in product(range(self.k), range(self.k), self.grid):
            chance = prior[z] * ((1 - misled) * (z == seen) + misled * prior[seen]) * weight
            if self.name in ("consensus", "ordinal"):
                chance = prior[seen] * self.link(prior, seen, u)[z] * weight
            result[z] += chance * np.prod([self.vote(i, t, seen, u)[y] for t, y in votes])
        return result if gold < 0 else result * np.eye(self.k)[gold]

    def votes(self, i):
        mine = self.data.item == i
        return list(zip(self.data.annotator[mine], self.data.label[mine], strict=True))


def normalised(values):
    return np.asarray(values) / np.sum(values, axis=-1, keepdims=True)


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    name, k = request.param
    data = make_crowd(9, k, honest=4, votes_per_item=3)
    data = data.take_votes(data.item != 8)
    data.gold[2:] = -1
    posterior = dtal.fit(data, MODELS[name])
    return posterior, Oracle(name, posterior)


def test_marginal_likelihood_and_class_probabilities(case):
    posterior, oracle = case
    joints = np.array([oracle.joint(i, oracle.votes(i), oracle.data.gold[i]) for i in range(9)])
    assert np.allclose(posterior.log_likelihood(), np.log(joints.sum(axis=1)))
    assert np.allclose(posterior.probabilities, normalised(joints))


def test_new_items_with_features_votes_or_both(case):
    posterior, oracle = case
    items = oracle.data.table.iloc[[3]]
    votes = pd.DataFrame({"item": 3, "annotator": ["simulated-1", "stranger"], "label": [1, 0]})
    given = [(1, 1), (4, 0)]
    assert np.allclose(posterior.predict(items), oracle.joint(3, []))
    assert np.allclose(posterior.predict(items, votes), normalised(oracle.joint(3, given)))
    over_x = sum(oracle.joint(i, given) for i in range(9))
    assert np.allclose(posterior.predict(votes=votes), normalised(over_x))


def test_next_vote_and_left_out_vote(case):
    posterior, oracle = case
    gold = oracle.data.gold
    expected = [
        [oracle.joint(i, [*oracle.votes(i), (2, y)], gold[i]).sum() for y in range(oracle.k)]
        for i in range(9)
    ]
    assert np.allclose(posterior.predict_vote("simulated-2"), normalised(expected))
    left_out = [
        oracle.joint(i, oracle.votes(i), gold[i]).sum()
        / oracle.joint(i, [v for v in oracle.votes(i) if v[0] != t], gold[i]).sum()
        for i, t in zip(oracle.data.item, oracle.data.annotator, strict=True)
    ]
    assert np.allclose(posterior.evaluate_votes()["probability"], left_out)


def test_reliability_and_best_annotator(case):
    posterior, oracle = case
    expected = np.array(
        [
            [sum(oracle.joint(i, [(t, z)])[z] for z in range(oracle.k)) for t in range(4)]
            for i in range(9)
        ]
    )
    assert np.allclose(posterior.reliability(oracle.data.table), expected)
    best = oracle.data.annotators.get_indexer(posterior.best_annotator())
    assert np.allclose(expected[np.arange(9), best], expected.max(axis=1))


def test_log_odds_add_up(case):
    posterior, oracle = case
    parts = posterior.log_odds(1, 0)
    joints = np.array([oracle.joint(i, oracle.votes(i)) for i in range(9)])
    assert np.allclose(parts.groupby("item")["log_odds"].sum(), np.log(joints[:, 1] / joints[:, 0]))
    priors = np.array([oracle.joint(i, []) for i in range(9)])
    assert np.allclose(
        parts.query("part == 'classifier'")["log_odds"], np.log(priors[:, 1] / priors[:, 0])
    )
    assert ("shared" in set(parts["part"])) == (oracle.name in NODES)


def test_gaussian_vote_adds_the_log_odds_of_its_density(crowd):
    posterior = dtal.fit(crowd.without_gold(), "gaussian")
    sigma = 0.05 + expit(posterior.params["noise"][0][crowd.annotator])
    votes = posterior.log_odds().query("part == 'vote'")["log_odds"]
    assert np.allclose(votes, (2 * crowd.label - 1) / (2 * sigma**2))


@pytest.mark.parametrize("name", ["item-effect", "input-bernoulli"])
def test_splitting_into_batches_changes_nothing(crowd, name, monkeypatch):
    whole = dtal.fit(crowd.without_gold(), name, tolerance=1e-10)
    monkeypatch.setattr(batch, "_CELLS", 450)
    parts = dtal.fit(crowd.without_gold(), name, tolerance=1e-10)
    assert len(parts.predictive.batch.split(parts.model)) > 1
    assert np.allclose(whole.probabilities, parts.probabilities, atol=0.02)
