"""Simulation-based calibration of the default model (Talts et al. 2018).

Each simulated crowd comes from the model's prior. If the fit is right, a true value's rank among
the belief's draws is uniform. p is that of a Kolmogorov-Smirnov test.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import kstest

import dtal
from dtal.inference.draws import draws_of

ITEMS, GOLD, DRAWS = 200, 30, 100
FIRST_SEED = 4000  # the model was developed on earlier ones


def ranks(seed: int, method: str) -> dict[str, float]:
    crowd = dtal.synthetic.from_prior("consensus", ITEMS, seed=seed * 2)
    truth, rng = crowd.data.gold, np.random.default_rng([seed, 9])
    data = replace(crowd.data, gold=np.where(np.arange(ITEMS) < GOLD, truth, -1))
    effort = {"draws": DRAWS, "warmup": DRAWS, "chains": 1} if method == "nuts" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        posterior = dtal.fit(data, method=method, seed=seed, **effort)
    chances = posterior.belief(DRAWS).probabilities[:, :, 1]
    possible, labels = rng.random(chances.shape) < chances, posterior.probabilities.argmax(axis=1)
    params = draws_of(posterior.model, data, posterior.estimate, DRAWS, True).stacked.annotators
    pairs = {
        "errors": ((labels != truth).sum(), (labels != possible).sum(axis=1)),
        "positives": (truth.sum(), possible.sum(axis=1)),
        "ability": (crowd.params["ability"][0], params["ability"][:, 0].numpy()),
        "bias": (crowd.params["bias"][0, 1], params["bias"][:, 0, 1].numpy()),
        **{name: (crowd.params[name], params[name].numpy()) for name in ("gap", "spread")},
    }
    return {
        name: ((draws < true).sum() + rng.random() * (1 + (draws == true).sum())) / (DRAWS + 1)
        for name, (true, draws) in pairs.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="map")
    parser.add_argument("--crowds", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + args.crowds)
    table = pd.DataFrame(Parallel(args.jobs)(delayed(ranks)(s, args.method) for s in seeds))
    result = pd.DataFrame(
        {
            "mean rank": table.mean(),
            "in the 90% interval": ((table - 0.5).abs() < 0.45).mean(),
            "p": table.apply(lambda column: kstest(column, "uniform").pvalue),
        }
    )
    print(result.round(3).to_string())
