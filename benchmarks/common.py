"""The reference data, for the benchmarks that run dtal."""

import warnings

from measure import DATA

import dtal


def load(name: str) -> dtal.LabelData:
    """A folder of votes.csv, truth.csv and items.csv, with the truth as gold."""
    votes, items = DATA / name / "votes.csv", DATA / name / "items.csv"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dtal.DataWarning)
        return dtal.read_labels(
            votes if votes.exists() else None,
            items if items.exists() else None,
            DATA / name / "truth.csv",
        )
