"""The peers' side of speed.py, each with its default settings."""

import numpy as np
import pandas as pd
import workloads
from measure import DATA, FITS, Figures, main, timed


def aggregate(kind: str, *sizes: int) -> Figures:
    from crowdkit.aggregation import DawidSkene

    votes, truth = workloads.crowd(kind, *sizes)
    labels, figures = timed(lambda: DawidSkene().fit_predict(votes), FITS)
    return figures | {"accuracy": (labels == truth[labels.index]).mean()}


def _tables(name: str) -> tuple[pd.DataFrame, pd.Series]:
    items, truth = (
        pd.read_csv(DATA / name / f"{n}.csv", index_col="item") for n in ("items", "truth")
    )
    return items, truth.loc[items.index, "label"]


def music() -> Figures:
    from skactiveml.classifier.multiannotator import AnnotatorLogisticRegression
    from sklearn.preprocessing import scale

    items, truth = _tables("music")
    votes, classes = pd.read_csv(DATA / "music" / "votes.csv"), pd.Index(sorted(set(truth)))
    wide = votes.assign(label=classes.get_indexer(votes["label"])).pivot_table(
        "label", "item", "annotator"
    )
    x, voted = scale(items), items.index.isin(wide.index)
    y = wide.loc[items.index[voted]].to_numpy()
    fitted, figures = timed(lambda: AnnotatorLogisticRegression(random_state=0).fit(x[voted], y))
    predicted = classes[fitted.predict(x[~voted]).astype(int)]
    return figures | {"unvoted_accuracy": (predicted == truth[~voted]).mean()}


def query() -> Figures:
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import MonteCarloEER
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    items, truth = _tables("appendicitis")
    words = TfidfVectorizer().fit_transform(items.fillna("").agg(" ".join, axis=1))
    x = TruncatedSVD(100, random_state=0).fit_transform(words)
    y = np.where(np.arange(len(x)) < 500, truth, np.nan)
    classifier = SklearnClassifier(LogisticRegression(), classes=[0, 1])
    return timed(
        lambda: MonteCarloEER().query(x, y, classifier, candidates=np.arange(500, 600)), 3
    )[1]


main(globals(), ["crowd-kit", "scikit-activeml", "scikit-learn", "pandas", "numpy"])
