"""The reference folder's awkward files, through the command line."""

import pandas as pd
import pytest


@pytest.fixture
def aggregate(shared, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "inputs")

    def run(*arguments, status=0):
        output = cli(
            "aggregate", *arguments, "--out", tmp_path / "labels.csv", status=status
        ).output
        if status:
            return None, output
        table = pd.read_csv(tmp_path / "labels.csv", converters={"item": str, "label": str})
        return table.set_index("item"), output

    return run


@pytest.mark.parametrize(
    ("arguments", "votes", "classes", "said"),
    [
        (
            "ids_stay_text.csv",
            dict.fromkeys(["007", "7", "7.0", "1e3", "1000"], 2),
            "no yes",
            "4 annotators",
        ),
        ("blank_labels.csv", {"t1": 2, "t2": 3, "t3": 0, "t4": 2}, "0 1", "3 blank"),
        ("label_spellings.csv", {"t1": 3, "t2": 3}, "no yes", "'NO' as 'no'"),
        ("spreadsheet_semicolon.csv", {"t;1": 2, "t2": 2}, "rejeté évalué", "4 votes"),
        (
            "mturk_batch.csv --item-column Input.doc_id",
            {"d1": 2, "d2": 2},
            "exclude include",
            "1 rejected",
        ),
        ("label_studio.json", {"1": 2, "2": 2, "3": 0}, "exclude include", "1 skipped"),
        (
            "toloka_results.tsv",
            {"Moss on walls": 2, "Toy railway times": 2},
            "exclude include",
            "gold 1",
        ),
        ("prodigy_binary.jsonl", {"'-101": 2, "202": 1}, "accept reject", "1 ignored"),
    ],
)
def test_what_is_read(aggregate, arguments, votes, classes, said):
    table, output = aggregate(*arguments.split())
    assert table["votes"].to_dict() == votes
    assert list(table.columns) == ["label", *(f"p_{c}" for c in classes.split()), "votes", "source"]
    assert said in output


def test_repeated_votes(aggregate):
    table, output = aggregate("repeated_votes.csv")
    assert table["label"].tolist() == ["no", "yes", "no"]
    assert "'w1 on t1', 'w2 on t2'" in output
    assert table["votes"].sum() == 9


def test_one_class(aggregate):
    assert "--classes" in aggregate("one_class.csv", status=2)[1]
    table, _ = aggregate("one_class.csv", "--classes", "include", "exclude")
    assert table["p_include"].between(1e-3, 0.5).all()


def test_one_vote_each(aggregate):
    table, output = aggregate("one_vote_each.csv")
    assert "no overlap" in output
    assert table["label"].tolist() == ["yes", "no"] * 3
    assert table["p_yes"].between(0.05, 0.95).all()


def test_all_tied(aggregate):
    table, _ = aggregate("all_tied.csv")
    assert table["p_yes"].tolist() == pytest.approx([0.5, 0.5], abs=0.01)
    assert set(table["source"]) == {"undecided"}


def test_contrarians(aggregate):
    assert aggregate("contrary_votes.csv")[0]["label"].tolist() == ["no", "yes"] * 6
    table, output = aggregate("contrary_votes.csv", "--gold", "contrary_gold.csv")
    assert table["label"].tolist() == ["yes", "no"] * 6 + ["unclear"]
    for phrase in (
        "Worse than chance: 'w2', 'w3'\n",
        "no votes: 't99'",
        "gold class(es) 'unclear'",
    ):
        assert phrase in output


def test_awkward_features(aggregate):
    arguments = "contrary_votes.csv", "--items", "items_awkward_features.csv"
    assert (
        "'length': no finite number for the item(s) 't4', 't9'"
        in aggregate(*arguments, status=2)[1]
    )
    table, _ = aggregate(*arguments, "--features", "score", "logged_at", "constant")
    assert table.loc[["t1", "t2"], "label"].tolist() == ["no", "yes"]
