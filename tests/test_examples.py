import re
import runpy
import shutil
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from conftest import ROOT, make_crowd

import dtal


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return names, capsys.readouterr().out

    return run


def test_aggregate_votes(example):
    ours, majority = map(float, re.findall(r"^\w+ (0\.\d+)$", example("aggregate_votes")[1], re.M))
    assert ours > majority


def test_evaluate_annotators(example):
    accuracy = example("evaluate_annotators")[0]["table"]["accuracy"]
    assert accuracy.iloc[:6].min() > accuracy.iloc[6:8].max() > accuracy.iloc[8]


def test_glad(example):
    names, _ = example("glad")
    assert (names["posterior"].annotators()["accuracy"] - names["crowd"].accuracy).abs().max() < 0.1


def test_compare_models(example):
    assert example("compare_models")[0]["ranking"].index[0] == "input-bernoulli"


def test_crowd_or_expert(example):
    names, _ = example("crowd_or_expert")
    assert names["status"]["spent"] == 400
    assert names["errors"] < 15


def test_nguyen_experiment(example, tmp_path):
    crowd = make_crowd(12)
    crowd.votes().to_csv("votes.csv", index=False)
    crowd.table.to_csv("items.csv")
    pd.DataFrame({"item": crowd.items, "label": crowd.gold}).to_csv("truth.csv", index=False)
    _, output = example("nguyen_experiment", ".", "--seeds", "1", "--budget", "160", "--jobs", "1")
    assert output.count("us-crowd-expert") == 3
    assert (tmp_path / "out/nguyen.png").exists()


def test_own_rule(example, shared, tmp_path):
    folder = str(shared / "data" / "rte")
    names, _ = example("own_rule", folder, "--seeds", "1", "--budget", "600", "--jobs", "1")
    losses = names["result"].curves.groupby("policy")["loss"]
    assert losses.last()["default"] < losses.first()["default"]
    assert losses.last()["default"] != losses.last()["settles"]
    assert (tmp_path / "out/own_rule.png").exists()


def test_neural_reliability(example):
    assert example("neural_reliability")[0]["found"] > 0.6


def test_route_judges(example, shared):
    folder = str(shared / "data" / "llmjudge")
    names, _ = example("route_judges", folder, "--items", "80", "--budget", "400")
    answers = names["bought"].size()
    assert 380 < names["status"]["spent"] <= 400
    assert 0 < answers["expert"] < answers.sum() / 2


def test_yan_experiment(example):
    accuracy = example("yan_experiment", "--seeds", "1")[0]["results"].set_index("method")[
        "accuracy"
    ]
    assert accuracy["input-bernoulli"] > accuracy["majority"] + 0.05


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text()
    modules = (
        dtal,
        dtal.datasets,
        dtal.models,
        dtal.plots,
        dtal.policies,
        dtal.synthetic,
        dtal.testing,
    )
    names = [name for module in modules for name in module.__all__ if getattr(module, name)]
    for kind in (dtal.Campaign, dtal.Posterior, dtal.LabelData, dtal.Simulation, dtal.Belief):
        names += [name for name in vars(kind) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []


def test_the_wheel_has_only_the_dtal_package(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT,
        source,
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "out"),
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True
    )
    names = zipfile.ZipFile(next(source.glob("dist/*.whl"))).namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"dtal"}
    modules = [*ROOT.glob("dtal/**/*.py"), *ROOT.glob("dtal/models/*.py")]
    assert {path.relative_to(ROOT).as_posix() for path in modules} <= set(names)
