"""The reference data, for the benchmarks that run dtal."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from measure import DATA
from workloads import any_crowd

import dtal

APART = {  # each class of three real crowds, against the rest
    crowd: [f"{crowd} {chosen}" for chosen in range(classes)]
    for crowd, classes in {"dog": 4, "web": 5, "music": 10}.items()
}


def with_truth(table: pd.DataFrame, truth: np.ndarray, classes: int) -> dtal.LabelData:
    """A simulated crowd of `workloads`, with the truth as gold."""
    pool = pd.DataFrame(index=range(len(truth)))
    return replace(dtal.read_labels(table, pool, classes=range(classes)), gold=truth)


def load(name: str, **declared: Any) -> dtal.LabelData:
    """A folder of votes.csv, truth.csv and items.csv, with the truth as gold.

    ``independent`` is simulated: seven votes on each of 1,000 items, each right 85% of the time.
    A name such as ``dog 2`` sets that crowd's third class against the rest.
    A number is the seed of a simulated crowd with random traits.
    """
    if name.isdigit():
        return with_truth(*any_crowd(int(name)))
    if " " in name:
        data, chosen = load(name.split()[0]), int(name.split()[1])
        label, gold = (1 * (values == chosen) for values in (data.label, data.gold))
        return replace(data, classes=(0, 1), label=label, gold=gold)
    if name == "independent":
        truth = (np.random.default_rng(1).random(1000) < 0.15).astype(int)
        return dtal.synthetic.mixed_crowd(truth, honest=30, accuracy=0.85, votes_per_item=7).data
    votes, items = DATA / name / "votes.csv", DATA / name / "items.csv"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dtal.DataWarning)
        return dtal.read_labels(
            votes if votes.exists() else None,
            items if items.exists() else None,
            DATA / name / "truth.csv",
            **declared,
        )
