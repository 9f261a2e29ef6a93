"""Recall bounds, shares and plans."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from conftest import against_the_rest, most_doubtful

import dtal
from dtal.decision.bounds import most_hits_so_far
from dtal.decision.recall import UNKNOWN, stratify
from dtal.decision.shares import shares

pytestmark = pytest.mark.filterwarnings("ignore::dtal.DataWarning")
TRUTH = (np.random.default_rng(0).random(300) < 0.25).astype(int)
VOTES = dtal.synthetic.mixed_crowd(TRUTH, accuracy=0.85).data.votes()


def start(path=None, budget=40_000, votes=VOTES, **settings):
    pool = pd.DataFrame(index=range(300))
    return dtal.Campaign.create(path, pool, [0, 1], budget, votes=votes, **settings)


def answer(job, todo):
    job.tell(todo.assign(label=TRUTH[todo["item"].to_numpy(int)]))


@pytest.mark.parametrize(("hits", "guess"), [(1, 1), (3, 0.5), (3, 9), (6, 2)])
def test_the_bound_holds_at_every_look_over_all_orders(hits, guess):
    orders = [np.isin(np.arange(14), places) for places in combinations(range(14), hits)]
    bounds = [most_hits_so_far(14, np.arange(1, 15), o.cumsum(), guess, 0.2) for o in orders]
    assert np.mean(np.min(bounds, axis=1) < hits) <= 0.2
    assert {bound[-1] for bound in bounds} == {hits}


def test_a_model_that_is_sure_and_wrong_cannot_spoil_the_claim():
    truth, included, wrong = np.arange(400) < 100, np.arange(400) < 80, 0
    for seed in range(60):
        design = 0.9, 0.8, False, np.random.default_rng(seed)
        strata = stratify(np.where(included, 0.999, 0.001), included, truth | True, *design)
        known = np.full(400, UNKNOWN)
        while strata.bound(known) < 0.9:
            batch = strata.wanted(known, 0.9)[:20]
            known[batch] = truth[batch]
        wrong += (included | (known == 1))[truth].mean() < 0.9
    assert wrong <= 0.2 * 60


@pytest.mark.parametrize("confirm", [False, True])
def test_an_audit_is_priced_first_and_goes_on_until_the_target_is_shown(tmp_path, confirm):
    job = start(tmp_path / "c", target_recall=0.9, confirm=confirm)
    before, quote = len(job.history()), job.quote()
    assert len(job.history()) == before
    assert quote["best_bound"] >= 0.9
    assert 0 < quote["price"] == 100 * quote["labels"] < quote["highest_price"]
    todo = job.audit(20)
    while len(todo):
        answer(job, todo)
        todo = (job := dtal.Campaign.open(tmp_path / "c")).ask(20)
    status, labels = job.status(), job.labels()
    assert status["target"]["met"]
    assert 0.9 <= status["target"]["recall_at_least"] <= labels["label"][TRUTH == 1].mean()
    assert status["spent"] < 1.5 * quote["price"]
    assert (labels.query("label == 1")["source"] == "gold").all() == confirm
    with pytest.raises(dtal.InputError, match="only its recall can change"):
        job.audit(confidence=0.5)


def test_an_audit_that_the_budget_cannot_cover_is_not_opened(cli, tmp_path):
    start(tmp_path / "c", budget=300).close()
    assert "should cost" in cli("audit", tmp_path / "c", "--recall", 0.95, "--dry-run").output
    out = tmp_path / "a.csv"
    assert (
        "only 300" in cli("audit", tmp_path / "c", "--recall", 0.95, "--out", out, status=2).output
    )
    assert dtal.Campaign.open(tmp_path / "c").status()["target"] is None


@pytest.mark.parametrize(("agreement", "most"), [(0.95, 0.65), (0.5, 1.1), (0.1, 1.1)])
def test_shares_cover_the_truth_and_a_good_crowd_narrows_them(agreement, most):
    rng = np.random.default_rng(1)
    truth = (rng.random(2000) < 0.3).astype(int)
    seen = np.where(rng.random(2000) < agreement, truth, 1 - truth)
    samples = [rng.permutation(2000)[:150] for _ in range(300)]
    _, low, high = np.array([shares(np.eye(2)[seen], s, truth[s], 0.95) for s in samples]).T[1]
    assert ((low <= truth.mean()) & (truth.mean() <= high)).mean() > 0.92
    assert (high - low).mean() < most * 2 * 1.96 * np.sqrt(0.21 / 150)


def test_a_survey_corrects_a_biased_crowd():
    job = start(votes=VOTES.assign(label=VOTES["label"] | (VOTES["item"] % 3 == 0)))
    with pytest.raises(dtal.InputError, match="dtal survey"):
        job.shares()
    assert job.labels()["p_1"].mean() > 0.4
    todo = job.survey(100)
    answer(job, todo[:90])
    with pytest.warns(dtal.DataWarning, match="10 of the survey's 100"):
        partial = job.shares().iloc[1]
    answer(job, todo)
    row = job.shares().set_index("label").loc[1]
    assert partial["low"] < row["low"] < TRUTH.mean() < row["high"] < partial["high"]
    answer(job, job.survey(200))
    assert job.shares().iloc[1, 1:].tolist() == pytest.approx([TRUTH.mean()] * 3)


def test_a_plan_changes_nothing_and_ends_where_all_is_known(tmp_path):
    job = start(tmp_path / "c", 30_000, prices=dtal.Prices(max_votes=5))
    before, plan, status = job.history(), job.plan(), job.status()
    assert job.history().equals(before)
    for end in ("loss_low", "loss_high"):  # the tails of 96 worlds are rough
        assert plan[end][0] == pytest.approx(status[f"expected_{end}"], rel=0.4)
    assert plan["loss_low"][0] < status["expected_loss"] < plan["loss_high"][0]
    assert plan["loss"].is_monotonic_decreasing and plan["audit_price"].iloc[0] > 0
    assert plan.iloc[-1][["crowd", "expert", "loss_high", "recall_low"]].tolist() == [0, 3e4, 0, 1]


def test_a_plan_starts_from_the_loss_that_the_gold_shows_on_a_real_crowd(real):
    data = against_the_rest(real("web"), 0)
    job = dtal.Campaign.create(
        None, pd.DataFrame(index=data.items), [0, 1], 1e5, votes=data.votes()
    )
    loss = job.loss.table([0, 1])
    for _ in range(3):
        rows = most_doubtful(job.posterior().probabilities, loss, 100)
        asked = {"item": data.items[rows], "annotator": "expert", "label": data.gold[rows]}
        job.tell(pd.DataFrame(asked))
    now, lost = job.plan(0).iloc[0], loss[data.gold, job.labels()["label"]].sum()
    assert now["loss_low"] <= lost <= now["loss_high"]
    assert lost / 2 < now["loss"] < 2 * lost


def test_a_plan_from_guesses(cli, tmp_path):
    path, out, plot = (tmp_path / name for name in ("c", "plan.csv", "plan.png"))
    start(path, 4000, None).close()
    assert "guess the prevalence and the accuracy" in cli("plan", path, status=2).output
    cli("plan", path, "--prevalence", 0.2, "--accuracy", 0.9, "--out", out, "--plot", plot)
    good, poor = pd.read_csv(out), dtal.Campaign.open(path).plan(prevalence=0.2, accuracy=0.65)
    assert good["loss"][0] == pytest.approx(240, rel=0.05)  # all are included, and 80% wrongly
    assert good["loss"].iloc[-1] < poor["loss"].iloc[-1]
    assert (good["crowd"] + good["expert"] <= good["budget"] + 1e-6).all()
    assert plot.read_bytes().startswith(b"\x89PNG")
