import os
import sys
import warnings
from dataclasses import replace
from pathlib import Path

# The suite runs in two processes, each of which should keep to one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import arviz  # noqa: F401  (it writes a file once a day, and the workers would race to do so)
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dtal
from dtal.cli import main

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "examples"))
from glad import Glad  # noqa: E402, F401


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the reference data is not at ../shared/data")
    return folder


@pytest.fixture(scope="session")
def real(shared):
    """Read a reference data set, with its truth as gold."""
    cache = {}

    def read(name):
        if name not in cache:
            votes, items = (shared / "data" / name / f"{n}.csv" for n in ("votes", "items"))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", dtal.DataWarning)
                cache[name] = dtal.read_labels(
                    votes if votes.exists() else None,
                    items if items.exists() else None,
                    votes.with_name("truth.csv"),
                )
        return cache[name]

    return read


def against_the_rest(data, chosen):
    return replace(
        data, classes=(0, 1), label=1 * (data.label == chosen), gold=1 * (data.gold == chosen)
    )


def thinned(data, items, each, seed):
    rng = np.random.default_rng([seed, items, each])
    kept = data.items[rng.permutation(np.flatnonzero(data.vote_counts))[:items]]
    votes = data.votes()
    votes = votes[votes["item"].isin(kept)].sample(frac=1, random_state=seed)
    small = dtal.read_labels(votes.groupby("item").head(each), classes=data.classes)
    return replace(small, gold=data.gold[data.items.get_indexer(small.items)])


def most_doubtful(probabilities, loss, count):
    return np.argsort(-(probabilities @ loss).min(axis=1), kind="stable")[:count]


def make_items(size, classes=2, seed=0):
    """Numeric features that carry some signal, and the truth."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(size) % (classes + 1) % classes)
    x = rng.normal(size=(size, 4)) + 1.8 * np.eye(4)[truth]
    return pd.DataFrame(x, columns=list("abcd")), truth


def accuracy(data, chances):
    """Over the items with votes. A tie counts as its share."""
    best = np.isclose(chances, chances.max(axis=1, keepdims=True))
    right = best[np.arange(len(best)), data.gold] / best.sum(axis=1)
    return right[data.vote_counts > 0].mean()


def make_crowd(size=80, classes=2, seed=0, **settings):
    items, truth = make_items(size, classes, seed)
    return dtal.synthetic.mixed_crowd(truth, items, seed=seed, **settings).data


@pytest.fixture(scope="session")
def crowd():
    return make_crowd()


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def cli():
    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def in_batches(truth, seed=0):
    """Each 60 items go to three of 40 simulated annotators, 80% of whose votes are right."""
    rng, item, k = np.random.default_rng(seed), np.arange(len(truth)).repeat(3), truth.max() + 1
    who = rng.random((len(truth) // 60 + 1, 40)).argsort()[np.arange(len(truth)) // 60, :3].ravel()
    label = (truth[item] + (rng.random(len(item)) > 0.8) * rng.integers(1, k, len(item))) % k
    votes = pd.DataFrame({"item": item, "annotator": who, "label": label})
    return replace(dtal.read_labels(votes), gold=truth)
