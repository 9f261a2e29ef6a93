"""A warning names the caller's line, which Python's filters also go by."""

import warnings

import pandas as pd
import pytest

import dtal

COLUMNS = ["item", "annotator", "label"]
ONE_EACH = pd.DataFrame([(i, f"a{i % 3}", i % 2) for i in range(12)], columns=COLUMNS)
REPEATED = pd.concat([ONE_EACH, ONE_EACH[:1]])


@pytest.mark.parametrize(
    "call",
    [
        lambda: dtal.read_labels(REPEATED),
        lambda: dtal.fit(dtal.read_labels(ONE_EACH), "dawid-skene"),
        lambda: dtal.CrowdClassifier(model="dawid-skene").fit(
            [[i] for i in range(4)], [[0, None], [None, 1], [1, None], [None, 0]]
        ),
    ],
    ids=["read_labels", "fit", "estimator"],
)
def test_a_warning_points_at_the_caller(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    assert {w.filename for w in caught if issubclass(w.category, dtal.DataWarning)} == {__file__}
