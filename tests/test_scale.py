"""The quick and the streamed ways to a fit give what the plain way does."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import make_crowd
from scipy import sparse
from torch.distributions import Categorical

import dtal
from dtal.inference import batch, likelihood
from dtal.inference.fitters import rough
from dtal.inference.fitters.objective import Objective
from dtal.inference.isolation import isolated
from dtal.inference.sparse import counted
from dtal.io import spool
from dtal.models import Bernoulli, LabelModel, Prevalence, one_hot

pytestmark = pytest.mark.filterwarnings("ignore::dtal.DataWarning")


@pytest.mark.parametrize("model", ["consensus", "item-effect", "dawid-skene"])
@pytest.mark.parametrize(("each", "gold"), [(4, 0), (4, 30), (150, 0)])
def test_float32_sums_and_tables_in_blocks_change_nothing(monkeypatch, model, each, gold):
    data = make_crowd(60, 3, honest=each + 3, votes_per_item=each)
    data = replace(data, gold=np.where(data.items < gold, data.gold, -1))
    data = replace(data, weights=np.arange(60) % 3.0) if gold else data.without_features()
    posterior = dtal.fit(data, model)
    monkeypatch.setattr(rough, "_LEAST_VOTES", 1)
    monkeypatch.setattr(rough, "_BLOCK", 100)
    monkeypatch.setattr(batch, "_CELLS", 80 if model == "dawid-skene" else 300)
    with isolated(0):
        objective = Objective(posterior.model, replace(posterior.predictive.batch))
        assert len(objective.batches) > 1
        theta = objective.origin + 0.1 * torch.randn(len(objective.origin))
        exact = objective.value_and_gradient(theta)
        monkeypatch.setattr(likelihood, "_TABLE_CELLS", 500)
        for lanes in (1, 8):  # as on any processor
            monkeypatch.setattr(rough, "_LANES", lanes)
            fresh = Objective(posterior.model, objective.batch)
            quick = fresh.value_and_gradient(theta, rough=True)
            assert quick[0] != exact[0] == pytest.approx(quick[0], rel=1e-6)
            assert torch.allclose(quick[1], exact[1], rtol=1e-3, atol=5e-3)


def test_float32_sums_give_no_slope_to_a_state_that_the_votes_rule_out(monkeypatch):
    class Steep(Bernoulli):
        item_effect = True

        def vote(self, params, truth, annotator, x, effect):
            sharpness = params["ability"][annotator] * (30 * effect).exp()
            return Categorical(logits=(one_hot(truth) - 1) * sharpness[..., None])

    monkeypatch.setattr(rough, "_LEAST_VOTES", 1)
    data = make_crowd(60, votes_per_item=4).without_gold().without_features()
    with isolated(0):
        objective = Objective(LabelModel(Prevalence(), Steep()), dtal.fit(data).predictive.batch)
        exact, quick = (objective.value_and_gradient(objective.origin, rough=r) for r in (0, 1))
    assert torch.allclose(quick[1], exact[1], rtol=1e-3, atol=5e-3)


@pytest.mark.parametrize("model", ["consensus", "dawid-skene"])
def test_items_with_the_same_votes_are_summed_once(monkeypatch, model):
    monkeypatch.setattr(rough, "_LEAST_VOTES", 1)
    data = make_crowd(300, 2, honest=4, votes_per_item=3).without_gold().without_features()
    posterior = dtal.fit(replace(data, weights=np.arange(300) % 3.0), model)
    twice = posterior.predictive.batch.take_votes(np.r_[: len(data.item), :20])  # repeated votes
    with isolated(0):
        objective = Objective(posterior.model, twice)
        exact, quick = (objective.value_and_gradient(objective.origin, rough=r) for r in (0, 1))
    [block] = objective._rough[objective.batch]._patterns
    assert block.size < 150 and block.weights.sum() == 300
    assert quick[0] == pytest.approx(exact[0], rel=1e-6)
    assert torch.allclose(quick[1], exact[1], rtol=1e-3, atol=5e-3)


@pytest.mark.parametrize("shape", [(1, 1), (7, 4), (256, 255), (300, 256), (70_000, 100_000)])
@pytest.mark.parametrize("cells", [0, 500])
def test_cells_are_counted_as_scipy_counts_them(shape, cells):
    rng = np.random.default_rng(0)
    rows, columns = (np.minimum(rng.integers(size + 1, size=cells), size - 1) for size in shape)
    rows[:3], columns[:3] = shape[0] - 1, shape[1] - 1
    expected = sparse.csr_matrix((np.ones(cells), (rows, columns)), shape)
    found = counted(rows, columns, shape)
    assert found.nnz == expected.nnz and (found != expected).nnz == 0


def test_exact_sums_over_many_items_are_not_kept_on_a_tape():
    data = make_crowd(50_000, 2, honest=5, votes_per_item=2).without_features().without_gold()
    posterior = dtal.fit(data)
    with isolated(0):
        objective = Objective(posterior.model, posterior.predictive.batch)
        value = objective.repeated(objective.origin, rough=False)[0]
        assert value == objective.value_and_gradient(objective.origin)[0]
    assert list(objective._tapes) == [True]  # only the rough sums, which keep just a table


@pytest.mark.parametrize("ids", [int, "doc {}".format])
def test_a_streamed_fit_is_the_fit_in_memory(tmp_path, monkeypatch, cli, ids):
    data, path = make_crowd(600, 3, honest=6, spammers=3), tmp_path / "votes.parquet"
    votes = data.votes().sample(frac=1, random_state=0)
    votes.assign(item=votes["item"].map(ids)).to_parquet(path, index=False)
    gold = {ids(i): data.gold[i] for i in range(40)}
    whole = dtal.fit(dtal.read_labels(path, gold=gold))
    monkeypatch.setattr(spool, "PART_VOTES", 700)
    labels, posterior = dtal.fit_stream(path, gold=gold)
    assert len(posterior.data.item) < 1000
    pd.testing.assert_frame_equal(
        labels.sort_index().iloc[:, 1:5], whole.labels().sort_index().iloc[:, 1:5], atol=0.02
    )
    assert np.allclose(posterior.params["ability"], whole.params["ability"], atol=0.05)
    assert "600 items" in cli("aggregate", path, "--stream", "--out", tmp_path / "o.csv").output


def test_a_streamed_file_keeps_the_readers_rules(tmp_path, write):
    path, rows = tmp_path / "v.parquet", [("a", "p", "yes"), ("b", "p", "No"), (" a", "p", "no")]
    pd.DataFrame(rows, columns=["item", "annotator", "label"]).to_parquet(path)
    with pytest.warns(dtal.DataWarning, match="voted more than once"):
        assert dtal.fit_stream(path)[0]["votes"].to_dict() == {"a": 1, "b": 1}
    with pytest.raises(dtal.InputError, match=r"v.parquet, row 1: the label 'yes'"):
        dtal.fit_stream(path, classes=["no", "maybe"])
    with pytest.raises(dtal.InputError, match="not a readable Parquet"):
        dtal.fit_stream(write("v.csv", "item,annotator,label\n"))
