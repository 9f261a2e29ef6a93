"""How often NUTS's 90% intervals hold the true accuracy of annotators simulated from the prior."""

import argparse
import warnings

import pandas as pd
from joblib import Parallel, delayed

import dtal


def covered(model: str, seed: int) -> pd.Series:
    crowd = dtal.synthetic.from_prior(model, 150, annotators=20, votes_per_item=4, seed=seed)
    data = crowd.data
    data.gold[15:] = -1  # a few gold labels tell the mode from its mirror image
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dtal.ConvergenceWarning)
        table = dtal.fit(
            data, model, "nuts", seed=seed, draws=200, warmup=100, chains=1
        ).annotators()
    return crowd.accuracy.between(table["accuracy_low"], table["accuracy_high"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="bernoulli")
    parser.add_argument("--crowds", type=int, default=20)
    args = parser.parse_args()
    hits = pd.DataFrame(Parallel(-1)(delayed(covered)(args.model, s) for s in range(args.crowds)))
    shares = hits.mean(axis=1)
    print(f"{args.model}: {shares.mean():.3f} ± {shares.sem():.3f} of {hits.size} intervals")
