"""The experiment of Nguyen, Wallace and Lease (2015): figures 3 and 5, on one review.

Give a folder with votes.csv, truth.csv and items.csv, or a review's name to download it.
"""

import argparse
from pathlib import Path

from matplotlib import pyplot

import dtal

POLICIES = ["nguyen", "us-crowd", "us-expert", "us-crowd-expert"]
SETTINGS = [(100, 10), (25, 10), (100, 1)]  # E, the expert's price, and R, the cost of a miss

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", nargs="?", default="appendicitis")
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--budget", type=float, help="default: 24 for each item")
parser.add_argument("--jobs", type=int, default=-1)
parser.add_argument("--out", type=Path, default=Path("out/nguyen.png"))
args = parser.parse_args()

if (folder := Path(args.source)).is_dir():
    data = dtal.read_labels(folder / "votes.csv", folder / "items.csv", folder / "truth.csv")
else:
    data = dtal.datasets.load_review(args.source)

figure, axes = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
for (expert, miss), ax in zip(SETTINGS, axes, strict=True):
    result = dtal.simulate(
        data,
        POLICIES,
        budget=args.budget,
        prices=dtal.Prices(expert=expert),
        loss=dtal.Loss(miss_cost=miss),
        seeds=args.seeds,
        jobs=args.jobs,
    )
    title = f"E = {expert}, R = {miss}"
    print(title, result.summary().round().to_string(), sep="\n", flush=True)
    dtal.plots.cost_loss(result.curves, ax).set_title(title)
args.out.parent.mkdir(parents=True, exist_ok=True)
figure.savefig(args.out, dpi=100)
