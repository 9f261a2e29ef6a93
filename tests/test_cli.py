import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT

IDS = ["=1+1", "'=1+1", "+x", "-007", "@home", "007", "NA", "a,b"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_help_does_not_import_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dtal", "--help"], capture_output=True, text=True
    )
    assert "simulate" in done.stdout
    assert "click" in done.stderr
    assert "torch" not in done.stderr


def test_the_demo_writes_its_four_files(cli, tmp_path):
    output = cli("simulate", "--budget", 60, "--seeds", 1, "--jobs", 1).output
    assert "simulated annotators" in output
    headers = {
        name: ",".join(table(f"out/{name}.csv").columns) for name in ("curves", "queries", "labels")
    }
    assert headers == {
        "curves": "policy,seed,cost,loss,expected_loss,expected_loss_low,expected_loss_high",
        "queries": "policy,seed,item,annotator,label,cost",
        "labels": "policy,seed,item,label",
    }
    assert len(table("out/labels.csv")) == 5 * 569
    assert (tmp_path / "out/curves.png").read_bytes().startswith(b"\x89PNG")


def test_simulate_on_a_folder(cli, crowd, tmp_path):
    crowd.votes().to_csv("votes.csv", index=False)
    pd.DataFrame({"item": crowd.items, "label": crowd.gold}).to_csv("truth.csv", index=False)
    common = "simulate", ".", "--policy", "us-expert", "--seeds", 1, "--jobs", 1
    cli(*common, "--vote-cost", 0.5, "--expert-cost", 7, "--budget", 250)
    assert table("out/queries.csv")["cost"].value_counts().to_dict() == {"0.5": 400, "7.0": 7}
    for flag, value in (
        ("--budget", -1),
        ("--positive", "yes"),
        ("--model", "x"),
        ("--vote-cost", "nan"),
    ):
        assert str(value) in cli(*common, flag, value, status=2).output


def test_a_campaign_with_ids_that_look_like_formulas(cli):
    pd.DataFrame({"item": IDS, "label": "own", "text": "=cmd|x"}).to_csv("items.csv", index=False)
    cli("init", "c.dtal", "--items", "items.csv", "--classes", "-1", "1", "--budget", 24)
    cli("ask", "c.dtal", "--out", "todo.csv")
    todo = table("todo.csv")
    assert list(todo.columns) == ["item", "tier", "annotator", "label", "item_label", "text"]
    assert not todo.stack().str.match(r"[=+\-@]").any()
    todo.assign(label="-1").to_csv("todo.csv", index=False)
    for command in ("ask", "export"):
        assert "never told" in cli(command, "c.dtal", "--out", "todo.csv", status=2).output
        assert "would be lost" in cli(command, "c.dtal", "--out", "c.dtal", status=2).output
    assert "24 new" in cli("tell", "c.dtal", "todo.csv").output
    assert "24 told before" in cli("tell", "c.dtal", "todo.csv").output
    status = json.loads(cli("status", "c.dtal", "--json").stdout)
    assert [status[key] for key in ("spent", "budget", "pending")] == [24, 24, 0]
    assert "Stop" in cli("status", "c.dtal").output
    cli("export", "c.dtal", "--out", "labels.csv")
    labels = table("labels.csv")
    assert list(labels.columns) == ["item", "label", "p_-1", "p_1", "votes", "source"]
    assert labels["item"].tolist() == ["'" + i if i[0] in "='+-@" else i for i in IDS]
    assert set(labels["votes"]) == {"3"}


def test_the_tutorial(cli):
    """Every dtal command of docs/tutorial.md, in order, with simulated answers."""
    record = "TY  - JOUR\nID  - {}\nTI  - {} study {}\nER  - \n"
    topics = ["appendix imaging" if i % 5 == 0 else "knee surgery" for i in range(120)]
    with open("citations.ris", "w") as file:
        file.writelines(record.format(i, topic, i % 7) for i, topic in enumerate(topics))
    lines = (ROOT / "docs/tutorial.md").read_text().splitlines()
    outputs, commands = [], [line.split()[1:] for line in lines if line.startswith("dtal ")]
    while commands:
        if (arguments := commands.pop(0))[0] == "tell":
            todo = table(arguments[2])
            todo["label"] = (
                todo["title"].str.contains("appendix").map({True: "include", False: "exclude"})
            )
            todo.to_csv(arguments[2], index=False)
        outputs.append(cli(*arguments).output)
        if "dtal ask gives the audit's next questions" in outputs[-1] and len(outputs) < 20:
            ask = ["ask", arguments[1], "--out", "more.csv"]
            commands[:0] = ask, ["tell", arguments[1], "more.csv"], arguments
    assert any("audit_price" in output for output in outputs)
    assert any("Stop: the target is met." in output for output in outputs)
    assert "Recall is at least" in Path("report.html").read_text(encoding="utf-8")
    assert Path("included.ris").read_text().count("ASReview_relevant") == 24
    assert (table("labels.csv")["label"] == "include").tolist() == ["appendix" in t for t in topics]


def test_questions_survive_a_failed_write_and_can_be_cancelled(cli, write):
    write("items.csv", "item\na\nb\n")
    cli(
        "init",
        "c",
        "--items",
        "items.csv",
        "--classes",
        "no",
        "yes",
        "--budget",
        9,
        "--no-crowd",
        "--annotator",
        "llm=0.5:1",
    )
    assert "--pending" in cli("ask", "c", "--out", "items.csv/todo.csv", status=2).output
    cli("ask", "c", "--pending", "--out", "todo.csv")
    assert table("todo.csv")["annotator"].tolist() == ["llm"]
    assert "Cancelled 1" in cli("cancel", "c", "--annotator", "llm").output
    cli("extend", "c", "--items", write("more.csv", "item\nc\n"), "--budget", 500)
    cli("tell", "c", write("gold.csv", "item,label\nc,yes\n"), "--by", "expert")
    cli("export", "c", "--history", "--out", "history.csv")
    assert table("history.csv")["event"].tolist() == ["budget", "ask", "cancel", "budget", "answer"]
