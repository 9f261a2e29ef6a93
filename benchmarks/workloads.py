"""Simulated data for the timings. It needs only NumPy and pandas, so the peers can use it."""

import numpy as np
import pandas as pd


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


def texts(items: int, words: int = 150) -> tuple[pd.DataFrame, np.ndarray]:
    """Texts with Zipf word frequencies, of which a tenth lean to their own topic, and the truth."""
    rng = np.random.default_rng(0)
    truth = (rng.random(items) < 0.1).astype(int)
    vocabulary = np.array([f"w{i}" for i in range(60_000)], dtype=object)
    chance = 1 / np.arange(1, len(vocabulary) + 1)
    drawn = rng.choice(len(vocabulary), (items, words), p=chance / chance.sum())
    drawn[truth == 1, :8] = rng.integers(200, 260, (truth.sum(), 8))
    return pd.DataFrame({"text": [" ".join(row) for row in vocabulary[drawn]]}), truth
