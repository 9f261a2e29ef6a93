"""The same fits on the CPU and on --device: how far their results differ, and how long they take.

Name the parts to run, or none for all.
"""

import time
from argparse import Namespace
from statistics import median
from typing import Any

import numpy as np
import torch
import workloads
from aggregation import CROWDS, measures
from common import load
from measure import run_parts

import dtal
from dtal.models import Bernoulli, LabelModel, Neural


def _compare(
    args: Namespace, title: str, data: dtal.LabelData, truth: np.ndarray, **options: Any
) -> None:
    """Each device's first fit loads its kernels, and is not timed."""
    torch.set_num_threads(args.threads)
    chances, voted, figures = [], data.vote_counts > 0, []
    for device in ("cpu", args.device):
        seconds = []
        for _ in range(1 + args.repeats):
            start = time.perf_counter()
            fitted = dtal.fit(data, device=device, **options).probabilities
            seconds.append(time.perf_counter() - start)
        chances.append(fitted)
        scores = measures(fitted[voted], truth[voted])
        figures.append(
            f"{device} {median(seconds[1:]):.2f} s, accuracy {scores['accuracy']:.4f}, "
            f"log loss {scores['log loss']:.4f}"
        )
    gaps = np.abs(chances[0] - chances[1]).max(axis=1)
    print(f"{title}: {'; '.join(figures)}; gap {gaps.mean():.1e}, at most {gaps.max():.1e}")


def real(args: Namespace) -> None:
    for name in CROWDS:
        data = load(name)
        _compare(args, name, data.without_gold(), data.gold)


def large(args: Namespace) -> None:
    for millions, classes in ((1, 2), (1, 20), (10, 2)):
        votes, truth = workloads.crowd("easy", millions * 200_000, 200, classes)
        data = dtal.read_labels(votes, classes=range(classes))
        title = f"{millions}M simulated votes, {classes} classes"
        _compare(args, title, data, np.asarray(truth)[data.items.astype(int)])


def features(args: Namespace) -> None:
    """Models in which dense products are most of the work, on 50,000 simulated items."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50_000, 256))
    truth = 1 * (x[:, :8].sum(axis=1) + rng.normal(size=len(x)) > 0)
    data = dtal.synthetic.mixed_crowd(truth, x).data.without_gold()
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(256, 64), torch.nn.Tanh(), torch.nn.Linear(64, 2))
    neural = LabelModel(Neural(network, features=256), Bernoulli())
    for title, model in {"consensus": None, "input-bernoulli": "input-bernoulli"}.items():
        _compare(args, f"{title}, 256 features", data, truth, model=model)
    _compare(args, "a network, 256 features", data, truth, model=neural, steps=100)


if __name__ == "__main__":
    run_parts(__doc__, [real, large, features], device="cuda", threads=8, repeats=3)
