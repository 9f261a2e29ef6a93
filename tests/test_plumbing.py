"""Odd but legal arguments work, and absurd ones get a quick, clear error."""

import gzip
import io
import time
import zipfile

import joblib
import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

import dtal

CALLS = {
    "fit": lambda data, seed: dtal.fit(data.without_gold(), "bernoulli", seed=seed),
    "campaign": lambda data, seed: dtal.Campaign.create(None, data.table, [0, 1], 9, seed=seed),
    "simulate": lambda data, seed: dtal.simulate(data, "us-crowd", budget=5, seeds=[seed]),
    "crowd": lambda data, seed: dtal.synthetic.mixed_crowd(data.gold, seed=seed),
    "compare": lambda data, seed: dtal.compare(data, ["majority"], folds=2, seed=seed),
}


@pytest.mark.parametrize("name", CALLS)
def test_seeds(crowd, name):
    assert CALLS[name](crowd, np.int64(3)) is not None
    with pytest.raises(dtal.InputError, match="seed must be"):
        CALLS[name](crowd, 10**30)


def test_a_fit_under_inference_mode(crowd):
    plain = dtal.fit(crowd.without_gold())
    with torch.inference_mode():
        inside = dtal.fit(crowd.without_gold())
        assert len(dtal.select(inside, 2)) == 2
    assert np.array_equal(inside.probabilities, plain.probabilities)


def test_features_near_the_largest_number():
    with pytest.raises(dtal.InputError, match="under 1e\\+100"):
        dtal.read_labels(items=pd.DataFrame({"x": [1e308, -1e308, 0]}), classes=[0, 1])


def workbook(change):
    book, plain, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["item", "annotator", "label"])
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return packed.getvalue()


def test_files_that_are_corrupt_or_expand_without_end(write):
    def with_rows(rows):
        return workbook(lambda xml: xml.replace(b"</sheetData>", rows + b"</sheetData>"))

    whole, parquet = workbook(bytes), pd.DataFrame({"item": range(999)}).to_parquet()
    far = b"".join(b'<row r="%d"><c r="XFD%d"><v>1</v></c></row>' % (i, i) for i in range(2, 9999))
    began = time.monotonic()
    for name, content, message in [
        ("a.xlsx", with_rows(b"<row><c><v>1</v></c></row>" * 10**6), "unpacks to more"),
        ("b.xlsx", with_rows(far), "more cells than the limit"),
        ("c.xlsx", whole[:900] + b"\xff" * 900 + whole[1800:], "not a readable xlsx"),
        ("d.parquet", parquet[:40] + b"\xff" * 400 + parquet[440:], "damaged Parquet"),
        ("e.csv.gz", gzip.compress(b"item,label\n" * 99)[:-9], "not text"),
    ]:
        with pytest.raises(dtal.InputError, match=message):
            dtal.read_labels(write(name, content))
    assert time.monotonic() - began < 30


def test_the_estimator_takes_an_array_after_a_dataframe(crowd):
    votes = crowd.votes().pivot(index="item", columns="annotator", values="label")
    fitted = dtal.CrowdClassifier().fit(crowd.table, votes)
    from_array = fitted.predict_proba(crowd.table.to_numpy())
    assert np.allclose(from_array, fitted.predict_proba(crowd.table))


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_joblibs_other_backends_give_the_same_replays(crowd, backend):
    if backend == "multiprocessing" and torch.cuda.is_available():
        pytest.skip("beside a GPU, torch takes no gradients in a forked process")
    alone = dtal.simulate(crowd, "voi", budget=30, seeds=2)
    with joblib.parallel_config(backend=backend):
        shared = dtal.simulate(crowd, "voi", budget=30, seeds=2, jobs=2)
    pd.testing.assert_frame_equal(shared.curves, alone.curves)
