"""Simulated crowds. Their `LabelData` holds the truth as ``gold``, ready for `dtal.simulate`.

Call ``without_gold()`` on it before `dtal.fit`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dtal.data.labels import NO_GOLD, LabelData
from dtal.data.limits import check_seed
from dtal.errors import InputError
from dtal.inference.arranging import make_batch
from dtal.inference.batch import wants_held_out
from dtal.inference.crossfit import Classifier
from dtal.inference.estimate import Estimate
from dtal.inference.isolation import isolated
from dtal.inference.posterior import Posterior
from dtal.inference.priors import Priors, prior_sample
from dtal.inference.resolving import ModelLike, check_suits, resolve_model
from dtal.inference.sampling import sample_votes
from dtal.io.reading import read_labels

__all__ = ["SimulatedCrowd", "from_posterior", "from_prior", "mixed_crowd", "regional_experts"]


@dataclass(frozen=True, eq=False)
class SimulatedCrowd:
    """Simulated votes, and what generated them.

    Attributes:
        data: the votes, with every item's true class as ``gold``.
        accuracy: each annotator's true chance of a right vote over the pool.
        params: the generating parameters.
    """

    data: LabelData
    accuracy: pd.Series
    params: dict[str, np.ndarray]


def from_prior(
    model: ModelLike,
    items: Any = 200,
    *,
    annotators: int = 10,
    votes_per_item: int = 5,
    classes: int = 2,
    scores: bool = False,
    seed: int = 0,
) -> SimulatedCrowd:
    """Draw parameters from a model's prior, and a crowd from those.

    ``items`` is a number of items with no features, or their features as for `dtal.read_labels`.
    Where the model takes a classifier's logits, a linear classifier is drawn from its prior too.
    """
    resolved = resolve_model(model)
    table = pd.DataFrame(index=range(items)) if isinstance(items, int | np.integer) else items
    data = _assign(
        read_labels(items=table, classes=range(classes)), annotators, votes_per_item, seed
    )
    data = replace(data, label=data.label.astype(float if scores else int))
    check_suits(resolved, data)
    classifier, held_out = None, None
    if data.features is not None and wants_held_out(resolved):
        x = data.features.for_classifier()
        classifier = Classifier.from_prior(x.shape[1], classes, np.random.default_rng([seed, 3]))
        held_out = classifier.logits(x)
    with isolated(seed):
        priors = Priors.of(resolved, make_batch(resolved, data, data.annotators, held_out))
        trace = priors.run(prior_sample)
    truth, vote = ({k: v.numpy()[None] for k, v in half.items()} for half in trace.draw)
    latent = {name: value.numpy()[None, None] for name, value in trace.latent.items()}
    workload, none = priors.vote_space.workload.numpy(), np.empty(0)
    fit = Estimate("prior", data.annotators, truth, vote, latent, workload, none, "", none)
    fit = replace(fit, classifier=classifier, held_out=held_out)
    return from_posterior(Posterior(resolved, data, fit), seed=seed + 1)


def from_posterior(posterior: Posterior, *, seed: int = 0) -> SimulatedCrowd:
    """Draw parameters from a posterior, and new votes by the same annotators on the same items."""
    fit = posterior.estimate.only(
        int(np.random.default_rng(seed).integers(len(posterior.estimate)))
    )
    with isolated(seed):
        truth, labels = sample_votes(posterior.model, next(fit.draws()), posterior.predictive.batch)
    source = Posterior(
        posterior.model, replace(posterior.data, label=labels, gold=truth, picked=None), fit
    )
    params = {name: value[0] for name, value in source.params.items()}
    return SimulatedCrowd(source.data, source.annotators()["accuracy"], params)


def regional_experts(
    items: Any, truth: Any, *, annotators: int = 5, error: float = 0.35, seed: int = 0
) -> SimulatedCrowd:
    """The crowd of Yan et al.: annotator t is always right in k-means cluster t.

    Elsewhere they are wrong with probability ``error``. Everyone votes on every item.
    ``params["region"]`` has each item's cluster.
    """
    from sklearn.cluster import KMeans

    data = _assign(_pool(items, truth), annotators, annotators, seed)
    if data.features is None:
        raise InputError("Regional experts need item features to cluster.")
    region = KMeans(annotators, n_init=4, random_state=seed % 2**32).fit_predict(
        data.features.dense()
    )
    right = np.where(region[:, None] == np.arange(annotators), 1.0, 1 - error)
    return _vote(data, right, {"region": region}, seed)


def mixed_crowd(
    truth: Any,
    items: Any = None,
    *,
    honest: int = 8,
    spammers: int = 0,
    contrarians: int = 0,
    accuracy: float = 0.8,
    votes_per_item: int = 5,
    seed: int = 0,
) -> SimulatedCrowd:
    """Honest annotators with this accuracy, spammers who guess, and contrarians.

    A contrarian is wrong as often as an honest annotator is right.
    """
    data = _assign(_pool(items, truth), honest + spammers + contrarians, votes_per_item, seed)
    right = np.repeat(
        [accuracy, 1 / len(data.classes), 1 - accuracy], [honest, spammers, contrarians]
    )
    kinds = np.repeat(["honest", "spammer", "contrarian"], [honest, spammers, contrarians])
    return _vote(data, np.broadcast_to(right, (len(data.items), len(right))), {"kind": kinds}, seed)


def _pool(items: Any, truth: Any) -> LabelData:
    data = read_labels(items=items, gold=truth)
    if (data.gold == NO_GOLD).any():
        raise InputError("A simulated crowd needs the true class of every item.")
    return data


def _assign(data: LabelData, annotators: int, each: int, seed: int) -> LabelData:
    """Give every item ``each`` different annotators, at random."""
    if not 1 <= each <= annotators:
        raise InputError(f"Each item can get 1 to {annotators} votes, but not {each}.")
    rng = np.random.default_rng([check_seed(seed), 1])
    who = np.concatenate([np.sort(rng.choice(annotators, each, replace=False)) for _ in data.items])
    names = pd.Index([f"simulated-{t:0{len(str(annotators - 1))}}" for t in range(annotators)])
    item = np.repeat(np.arange(len(data.items)), each)
    return replace(data, annotators=names, item=item, annotator=who, label=np.zeros_like(item))


def _vote(
    data: LabelData, right: np.ndarray, params: dict[str, np.ndarray], seed: int
) -> SimulatedCrowd:
    if not ((right >= 0) & (right <= 1)).all():
        raise InputError("An accuracy or error rate must be between 0 and 1.")
    rng, k = np.random.default_rng([seed, 2]), len(data.classes)
    wrong = rng.random(len(data.item)) >= right[data.item, data.annotator]
    labels = (data.gold[data.item] + wrong * rng.integers(1, k, len(wrong))) % k
    accuracy = pd.Series(right.mean(axis=0), data.annotators.rename("annotator"), name="accuracy")
    return SimulatedCrowd(replace(data, label=labels), accuracy, params)
