"""Simulated data. It needs only NumPy and pandas, so the peers can use it."""

import numpy as np
import pandas as pd
from measure import DATA


def votes(
    items: int, annotators: int, classes: int, each: int = 5
) -> tuple[pd.DataFrame, np.ndarray]:
    """A table of task, worker and label from simulated annotators, and the truth."""
    rng = np.random.default_rng(0)
    truth = rng.choice(classes, items, p=rng.dirichlet(np.full(classes, 10.0)))
    skill = np.clip(
        rng.beta(7, 3, (annotators, 1)) + rng.normal(0, 0.08, (annotators, classes)), 0.05, 0.99
    )
    steps = rng.integers(1, annotators // each, (items, each))  # so that no one votes twice
    worker = (
        (steps.cumsum(axis=1) + rng.integers(annotators, size=(items, 1))) % annotators
    ).ravel()
    task = np.repeat(np.arange(items), each)
    wrong = rng.random(len(task)) > skill[worker, truth[task]]
    label = (truth[task] + wrong * rng.integers(1, classes, len(task))) % classes
    order = rng.permutation(len(task))
    return pd.DataFrame(
        {"task": task[order], "worker": worker[order], "label": label[order]}
    ), truth


def easy_votes(items: int, annotators: int, classes: int) -> tuple[pd.DataFrame, np.ndarray]:
    """As `votes`, from annotators who know 55 to 95% of the answers and guess the rest."""
    rng, table = np.random.default_rng(1), votes(items, annotators, 2)[0]
    truth, knows = rng.integers(classes, size=items), rng.uniform(0.55, 0.95, annotators)
    known = rng.random(len(table)) < knows[table["worker"]]
    label = np.where(known, truth[table["task"]], rng.integers(classes, size=len(table)))
    return table.assign(label=label), truth


def any_crowd(seed: int) -> tuple[pd.DataFrame, np.ndarray, int]:
    """Simulated votes, the truth and the number of classes, of a crowd whose every trait is random.

    Its annotators may be unequal, biased or guessing, and may confuse the same classes.
    """
    rng = np.random.default_rng(seed)
    k, items = rng.choice([2, 2, 2, 3, 4, 5, 8]), rng.choice([100, 300, 1000, 3000])
    size = rng.choice([5, 10, 30, 100, 300])
    each = min(size, rng.choice([2, 3, 3, 5, 7, 10]))
    truth = rng.choice(k, items, p=rng.dirichlet(np.full(k, rng.choice([1.5, 5, 50]))))

    def noise(scales: list[float], *shape: int) -> np.ndarray:
        return rng.normal(0, rng.choice(scales), shape)

    edge = rng.uniform(0.15, 0.85)  # of a usual annotator, from chance at 0 to perfect at 1
    ability = (np.log(1 + k * edge / (1 - edge)) + noise([0.07, 0.4, 0.8], size)).clip(0)
    ability[rng.random(size) < rng.choice([0, 0, 0.25])] = 0
    keenness = -rng.choice([0, 1]) * np.log(np.arange(1, size + 1))
    worker = (keenness + rng.gumbel(size=(items, size))).argsort()[:, -each:].ravel()
    task = np.repeat(np.arange(items), each)
    right = np.eye(k)[truth[task]]
    logits = (np.exp(noise([0, 0.4, 0.8], items))[task] * ability[worker])[:, None] * right
    logits += noise([0, 0.3, 0.6], size, k)[worker] + noise([0, 0.4], k, k)[truth[task]] * (
        1 - right
    )
    label = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return pd.DataFrame({"task": task, "worker": worker, "label": label}), truth, int(k)


def batched_crowd(seed: int, design: str) -> tuple[pd.DataFrame, np.ndarray, int]:
    """As `any_crowd`, but teams take the items in batches.

    The pool is ``shuffled``, or wholly or partly ``sorted`` by class. If ``escalated``, it is
    shuffled, and better annotators also see the items with split votes, or a vote for one class.
    """
    rng = np.random.default_rng([seed, 1])
    k, items = rng.choice([2, 2, 2, 3, 5]), rng.choice([100, 300, 1000, 3000])
    size, each = rng.choice([6, 12, 30, 100]), rng.choice([2, 3, 3, 5])
    truth = rng.choice(k, items, p=rng.dirichlet(np.full(k, rng.choice([2, 10]))))
    edge = rng.uniform(0.35, 0.85)
    ability = (np.log(1 + k * edge / (1 - edge)) + rng.normal(0, 0.4, size + 3)).clip(0)
    ability[size:] += 1
    bias = rng.normal(0, rng.choice([0, 0.4, 0.8]), (size + 3, k))
    ease = np.exp(rng.normal(0, rng.choice([0, 0.5]), items))
    if design == "sorted":
        truth, loose = np.sort(truth), rng.random(items) < rng.choice([0, 0.3, 0.6])
        truth[loose] = rng.permutation(truth[loose])
    batches = rng.choice([4, 10, 30])
    who = rng.random((batches, size)).argsort()[np.arange(items) * batches // items, :each]
    who = np.hstack([who, np.tile(size + np.arange(rng.choice([1, 1, 2, 3])), (items, 1))])
    logits = (ease[:, None] * ability[who])[..., None] * np.eye(k)[truth, None] + bias[who]
    label = (logits + rng.gumbel(size=logits.shape)).argmax(axis=2)
    asked = np.tile(np.arange(who.shape[1]) < each, (items, 1))
    if design == "escalated":
        first = label[:, : rng.choice([1, min(each, 2), each])]
        signal = first != first[:, :1] if first.shape[1] > 1 and rng.random() < 0.5 else first == 1
        asked[:, first.shape[1] :] = False
        asked[:, each:] = signal.any(axis=1, keepdims=True)
    asked[:, 1:] &= rng.random(asked[:, 1:].shape) >= rng.choice([0, 0, 0.15])  # some are skipped
    table = {"task": asked.nonzero()[0], "worker": who[asked], "label": label[asked]}
    return pd.DataFrame(table), truth, int(k)


def crowd(kind: str, *sizes: int) -> tuple[pd.DataFrame, pd.Series]:
    """``noisy`` or ``easy`` with items, annotators and classes, or a real crowd by its name."""
    if sizes:
        table, truth = {"noisy": votes, "easy": easy_votes}[kind](*sizes)
        return table, pd.Series(truth)
    table = pd.read_csv(DATA / kind / "votes.csv").set_axis(["task", "worker", "label"], axis=1)
    return table, pd.read_csv(DATA / kind / "truth.csv", index_col="item")["label"]


def texts(items: int, words: int = 150) -> tuple[pd.DataFrame, np.ndarray]:
    """Texts with Zipf word frequencies, of which a tenth lean to their own topic, and the truth."""
    rng = np.random.default_rng(0)
    truth = (rng.random(items) < 0.1).astype(int)
    vocabulary = np.array([f"w{i}" for i in range(60_000)], dtype=object)
    chance = 1 / np.arange(1, len(vocabulary) + 1)
    drawn = rng.choice(len(vocabulary), (items, words), p=chance / chance.sum())
    drawn[truth == 1, :8] = rng.integers(200, 260, (truth.sum(), 8))
    return pd.DataFrame({"text": [" ".join(row) for row in vocabulary[drawn]]}), truth
