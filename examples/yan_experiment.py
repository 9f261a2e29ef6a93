"""The UCI experiment of Yan et al. (2010), with simulated annotators.

Five k-means clusters; annotator t is always right in cluster t and wrong 35% of the time elsewhere.
Each folder holds items.csv and truth.csv. With none, scikit-learn's breast cancer data is used.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dtal

MODELS = ["input-bernoulli", "input-gaussian", "bernoulli", "gaussian"]
GRID = np.linspace(0, 1, 101)


def trial(x: np.ndarray, truth: np.ndarray, seed: int) -> list[dict[str, Any]]:
    """Recover all labels from the votes; then train on 70% and classify the rest without votes."""
    crowd = dtal.synthetic.regional_experts(x, truth, seed=seed)
    votes = crowd.data.label.reshape(len(x), -1)
    train = np.random.default_rng(seed).random(len(x)) < 0.7

    def row(name: str, labels: np.ndarray, scores: np.ndarray, **more: float) -> dict[str, Any]:
        roc = np.interp(GRID, *roc_curve(truth[~train], scores)[:2])
        auc = roc_auc_score(truth[~train], scores)
        return {
            "method": name,
            "accuracy": (labels == truth).mean(),
            "auc": auc,
            "roc": roc,
            **more,
        }

    rows = []
    for model in MODELS:
        labels = dtal.fit(dtal.read_labels(votes, x), model).labels()["label"].to_numpy()
        posterior = dtal.fit(dtal.read_labels(votes[train], x[train]), model)
        picked = (posterior.best_annotator(x[~train]) == crowd.params["region"][~train]).mean()
        rows.append(row(model, labels, posterior.predict(x[~train])[1], right_annotator=picked))
    teachers = {"majority": votes.mean(axis=1).round()}
    teachers |= {f"annotator {t}": column for t, column in enumerate(votes.T)}
    for name, labels in teachers.items():
        classifier = make_pipeline(StandardScaler(), LogisticRegression()).fit(
            x[train], labels[train]
        )
        rows.append(row(name, labels, classifier.predict_proba(x[~train])[:, 1]))
    return rows


def read(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    items, truth = (pd.read_csv(folder / f"{n}.csv", index_col="item") for n in ("items", "truth"))
    return items.to_numpy(), truth.loc[items.index, "label"].to_numpy()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", nargs="*", type=Path)
parser.add_argument("--seeds", type=int, default=10)
parser.add_argument("--out", type=Path, default=Path("out/yan.png"))
args = parser.parse_args()

sets = {f.name: read(f) for f in args.folders} or {
    "breast cancer": load_breast_cancer(return_X_y=True)
}
figure, axes = pyplot.subplots(1, len(sets), figsize=(3.4 * len(sets), 3.6), layout="constrained")
for (title, (x, truth)), ax in zip(sets.items(), np.atleast_1d(axes), strict=True):
    results = pd.DataFrame([row for seed in range(args.seeds) for row in trial(x, truth, seed)])
    methods = results.groupby("method", sort=False)
    print(
        title, methods.mean(numeric_only=True).round(3).to_string(na_rep=""), sep="\n", flush=True
    )
    for name, runs in methods:
        single = name.startswith("annotator")
        style = {"color": "0.75", "linewidth": 1, "zorder": 1} if single else {}
        label = "one annotator" if name == "annotator 0" else None if single else name
        ax.plot(GRID, np.mean(list(runs["roc"]), axis=0), label=label, **style)
    ax.set(title=title, xlabel="false positive rate", ylabel="true positive rate")
ax.legend(fontsize=8)
args.out.parent.mkdir(parents=True, exist_ok=True)
figure.savefig(args.out, dpi=100)
