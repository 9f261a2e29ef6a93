import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from conftest import make_items

import dtal
from dtal.policies import Nguyen, Voi

ITEMS, TRUTH = make_items(40)
pytestmark = pytest.mark.filterwarnings("ignore::dtal.DataWarning")


def start(path=None, budget=1000, **settings):
    return dtal.Campaign.create(path, ITEMS, [0, 1], budget, **settings)


def answered(todo):
    """Simulated answers: the truth, except on every fifth row of the crowd's."""
    wrong = (todo.index % 5 == 0) & (todo["tier"] == "crowd")
    return todo.assign(label=TRUTH[todo["item"].to_numpy(int)] ^ wrong.to_numpy())


def votes(*rows):
    return pd.DataFrame(rows, columns=["item", "annotator", "label"])


def money(campaign):
    status = campaign.status()
    return status["spent"], status["reserved"], status["pending"]


@pytest.mark.parametrize(
    "policy", [Voi(refit_growth=0.5), Nguyen(seed_items=6)], ids=["voi", "nguyen"]
)
def test_reopening_changes_no_question(tmp_path, policy):
    settings = {"policy": policy, "prices": dtal.Prices(expert=5)}
    steady, path = start(**settings), tmp_path / "c.dtal"
    start(path, **settings).close()
    for step in range(6):
        todo = steady.ask(30)
        with dtal.Campaign.open(path) as reopened:
            if step == 3:
                reopened.status()  # looking changes nothing either
            pd.testing.assert_frame_equal(reopened.ask(30), todo)
        steady.tell(answered(todo).iloc[2:])
        with dtal.Campaign.open(path) as reopened:
            reopened.tell(answered(todo).iloc[2:])
    assert steady.status()["expert_labels"] > 0


def test_questions_reserve_budget_until_answered_skipped_or_cancelled():
    campaign = start(budget=10)
    todo = campaign.ask(8)
    assert list(todo.columns) == ["item", "tier", "annotator", "label", *"abcd"]
    assert len(campaign.ask(8)) == 2
    assert campaign.ask(8).empty
    todo.loc[[5, 0, 1], "label"] = [1, "0", "Skip"]
    todo.loc[5, "annotator"] = "ann"
    assert campaign.tell(todo.iloc[::-1]) == {
        "new": 2,
        "unasked": 0,
        "corrected": 0,
        "repeated": 0,
        "skipped": 1,
        "cost": 2,
    }
    assert campaign.tell(todo)["repeated"] == 3
    assert money(campaign) == (2, 7, 7)
    assert len(campaign.pending()) == campaign.cancel() == 7
    assert money(campaign) == (2, 0, 0)
    assert campaign.tell(answered(todo).iloc[[7]])["cost"] == 1  # late, but paid for


def test_a_correction_is_free_and_an_old_file_cannot_undo_it():
    campaign, first = start(), votes((3, "expert", 0))
    campaign.tell(first)
    assert campaign.tell(votes((3, "Expert", 1)))["corrected"] == 1
    assert campaign.tell(first)["repeated"] == 1
    assert campaign.labels().loc[3, ["label", "source"]].tolist() == [1, "gold"]
    campaign.tell(first, correct=True)
    assert campaign.history().query("item == 3")["label"].tolist() == [0, 1, 0]
    assert money(campaign) == (100, 0, 0)


@pytest.mark.parametrize("bad", [(99, "ann", 1), (1, "ann", "maybe"), (1, None, 1)])
def test_one_bad_row_stores_nothing(bad):
    campaign = start()
    with pytest.raises(dtal.InputError, match="row 1"):
        campaign.tell(votes((0, "ann", 1), bad))
    assert campaign.history()["event"].tolist() == ["budget"]


def test_starting_labels_more_items_and_more_budget():
    campaign = start(budget=0, votes=votes((0, "ann", 1), (0, "bob", 1)), gold={1: 0})
    assert money(campaign) == (0, 0, 0)
    assert not campaign.status()["worth_continuing"]
    assert campaign.add_items(ITEMS.set_axis(range(40, 80))) == 40
    campaign.set_budget(60)
    assert campaign.ask(100)["item"].max() >= 40
    labels = campaign.labels()
    assert len(labels) == 80
    assert labels["source"][:3].tolist() == ["votes", "gold", "classifier"]
    with pytest.raises(dtal.InputError, match="already"):
        campaign.add_items(ITEMS.iloc[:1])
    with pytest.raises(dtal.InputError, match="no feature column 'a'"):
        campaign.add_items(pd.DataFrame({"item": [100], "z": [1]}))
    with pytest.raises(dtal.InputError, match="reserved"):
        campaign.set_budget(10)


def test_scores_explain_the_next_question():
    campaign = start()
    campaign.tell(answered(campaign.ask(100)))
    best = campaign.scores().iloc[0]
    assert best["score"] == best["gain"] / best["cost"]
    assert campaign.ask(1)["item"].tolist() == [best["item"]]


def test_an_audit_of_everything_gives_the_exact_recall():
    campaign = start(budget=500, loss=dtal.Loss(miss_cost=1))
    campaign.tell(answered(campaign.ask(90)))
    with pytest.raises(dtal.InputError, match="audit costs"):
        campaign.audit(10)
    campaign.set_budget(5000)
    recall = campaign.labels()["label"][TRUTH == 1].mean()
    todo = campaign.audit(40, 40)
    assert campaign.status()["audit"]["recall_at_least"] == 0
    campaign.tell(answered(todo))
    assert campaign.status()["audit"]["recall_at_least"] == pytest.approx(recall)


def test_the_cache_can_be_lost_but_the_ledger_cannot_be_edited(tmp_path):
    with start(tmp_path / "c") as campaign:
        answers = answered(campaign.ask(60))
        campaign.tell(answers)
        with closing(sqlite3.connect(tmp_path / "c", isolation_level=None)) as db:
            db.execute("UPDATE cache SET state = x'00ff'")
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                db.execute("DELETE FROM ledger")
        never_cached = start(votes=answers[["item", "annotator", "label"]])
        assert campaign.labels()["p_1"].tolist() == pytest.approx(never_cached.labels()["p_1"])


def test_files_that_cannot_be_opened(tmp_path, write):
    path = tmp_path / "c"
    start(path).close()
    with pytest.raises(dtal.InputError, match="never overwritten"):
        start(path)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    for file, message in [
        (path, "newer dtal"),
        (tmp_path / "none", "does not exist"),
        (write("text", "item,label\n" * 50), "not a dtal campaign"),
        (write("empty", ""), "not a dtal campaign"),
    ]:
        with pytest.raises(dtal.InputError, match=message):
            dtal.Campaign.open(file)
    assert not (tmp_path / "none").exists()
