"""What users stored must open in every later release. tests/stored/ is never regenerated."""

import io
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, Glad

import dtal

STORED = ROOT / "tests" / "stored"
RELEASED = STORED / "378e4e6"
NEW = pd.DataFrame({"text": ["red fox", "old hen hen"], "size": [3.0, 8.0]})


def test_posterior_format_1():
    posterior = dtal.load(STORED / "posterior-1.npz")
    expected = json.loads((STORED / "expected-1.json").read_text())
    assert np.allclose(posterior.probabilities, expected["probabilities"])
    assert np.allclose(posterior.predict(NEW), expected["new"])
    assert posterior.annotators().index.tolist() == ["simulated-0", "simulated-1", "simulated-2"]


def test_campaign_format_1(tmp_path):
    expected = json.loads((STORED / "expected-1.json").read_text())
    with dtal.Campaign.open(shutil.copy(STORED / "campaign-1.dtal", tmp_path)) as campaign:
        assert json.loads(campaign.history().to_json(orient="values")) == expected["history"]
        status = campaign.status()
        assert {key: status[key] for key in expected["status"]} == expected["status"]
        assert campaign.prices.annotators[0].capacity == 5
        assert campaign.loss.miss_cost == 4
        assert list(campaign.ask(3).columns[4:]) == ["text", "size"]


@pytest.mark.parametrize("name", ["map.npz", "svi.npz", "nuts.npz", "own.npz"])
def test_posteriors_of_release_378e4e6(name):
    expected = json.loads((RELEASED / "expected.json").read_text())[name]
    posterior = dtal.load(RELEASED / name, Glad() if name == "own.npz" else None)
    assert np.allclose(posterior.probabilities, expected["probabilities"], atol=1e-9)
    assert np.allclose(posterior.annotators()["accuracy"], expected["accuracy"], atol=1e-9)
    assert posterior.data.votes().to_numpy().tolist() == expected["votes"]
    assert abs(posterior.belief().probabilities.mean(0) - posterior.probabilities).mean() < 0.05
    assert len(dtal.select(posterior, 3)) == 3


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("voi.dtal", None),
        ("voi.dtal", "item-effect"),
        ("named.dtal", None),
        ("nguyen.dtal", None),
        ("own.dtal", Glad()),
    ],
)
def test_campaigns_of_release_378e4e6(tmp_path, name, model):
    expected = json.loads((RELEASED / "expected.json").read_text())[name]
    with dtal.Campaign.open(shutil.copy(RELEASED / name, tmp_path), model) as campaign:
        assert json.loads(campaign.history().to_json(orient="values")) == expected["history"]
        assert campaign.pending().to_numpy().tolist() == expected["pending"]
        status = campaign.status()
        assert {key: status[key] for key in expected["status"]} == expected["status"]
        campaign.set_budget(1000)
        campaign.add_items(NEW.assign(item=["a", "b"]))
        assert campaign.tell(campaign.ask(5).assign(label="no"))["new"] > 0


@pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")
def test_a_new_process_gives_identical_predictions(tmp_path):
    data = dtal.load(STORED / "posterior-1.npz").data
    posterior = dtal.fit(data, method="svi", steps=30, draws=10)
    posterior.save(tmp_path / "p")
    script = (
        "import dtal, pickle, sys; p = dtal.load(sys.argv[1]); new = pickle.load(sys.stdin.buffer);"
        "pickle.dump([p.labels(), p.predict(new), p.annotators()], sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "p"],
        input=pickle.dumps(NEW),
        capture_output=True,
        check=True,
    )
    ours = posterior.labels(), posterior.predict(NEW), posterior.annotators()
    for theirs, mine in zip(pickle.loads(done.stdout), ours, strict=True):
        pd.testing.assert_frame_equal(theirs, mine, check_exact=True)
    assert np.array_equal(pickle.loads(pickle.dumps(posterior)).predict(NEW), ours[1])


def test_newer_damaged_and_pickled_files_are_refused(write):
    def archive(header):
        buffer = io.BytesIO()
        np.savez(buffer, header=header)
        return buffer.getvalue()

    for content, message in [
        (archive(np.frombuffer(b'{"format": 99}', np.uint8)), "newer dtal"),
        (archive(np.array([print], dtype=object)), "not a saved dtal posterior"),
        (pickle.dumps(print), "not a saved dtal posterior"),
        ((STORED / "posterior-1.npz").read_bytes()[:500], "damaged"),
    ]:
        with pytest.raises(dtal.InputError, match=message):
            dtal.load(write("p", content))


@pytest.mark.parametrize("version", [2, 3, 4, 7, 11])
def test_later_posterior_formats(tmp_path, version):
    dtal.load(STORED / f"posterior-{version}.npz").save(tmp_path / "again.npz")
    posterior = dtal.load(tmp_path / "again.npz")
    expected = json.loads((STORED / f"expected-{version}.json").read_text())
    assert abs(posterior.belief().probabilities.mean(0) - posterior.probabilities).mean() < 0.1
    assert np.allclose(posterior.probabilities, expected["probabilities"], atol=1e-9)
    new = NEW.assign(title=["fox", "old"])
    assert np.allclose(posterior.predict(new), expected["new"], atol=1e-9)
    assert json.loads(posterior.data.votes().to_json(orient="values")) == expected["votes"]


@pytest.mark.parametrize("version", [5, 6, 8, 9, 10])
def test_posterior_formats_without_features(version):
    posterior = dtal.load(STORED / f"posterior-{version}.npz")
    expected = json.loads((STORED / f"expected-{version}.json").read_text())
    assert np.allclose(posterior.probabilities, expected["probabilities"], atol=1e-9)
    assert abs(posterior.belief().probabilities.mean(0) - posterior.probabilities).mean() < 0.1


def test_campaign_format_2(tmp_path):
    expected = json.loads((STORED / "expected-2.json").read_text())
    with dtal.Campaign.open(shutil.copy(STORED / "campaign-2.dtal", tmp_path)) as campaign:
        assert json.loads(campaign.history().to_json(orient="values")) == expected["history"]
        assert np.allclose(campaign.shares().to_numpy(float), expected["shares"], atol=1e-8)
        assert campaign.status()["target"] == pytest.approx(expected["target"])
        assert campaign.conflicts()["expert"].tolist() == ["simulated-a", "simulated-b"]
