"""A fit on a GPU is the CPU's fit. All but the first test need one."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import Glad, in_batches, make_crowd, make_items

import dtal

pytestmark = pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def answers(posterior):
    """What a user asks of a posterior, as arrays."""
    who = posterior.data.annotators[0]
    tables = posterior.annotators()["accuracy"], posterior.predict_vote(who)
    return [np.asarray(each) for each in (posterior.probabilities, *tables)]


def assert_same_fit(data, *arguments, within=0.02, **options):
    here, there = (dtal.fit(data, *arguments, device=d, **options) for d in ("cpu", "cuda"))
    for expected, found in zip(answers(here), answers(there), strict=True):
        assert np.abs(found - expected).mean() < within / 4
        assert np.quantile(np.abs(found - expected), 0.99) < within
    return there


def some_gold(data):
    return replace(data, gold=np.where(np.arange(len(data.gold)) % 8, -1, data.gold))


@pytest.mark.parametrize("default", ["meta", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("cells", [0, 1 << 22], ids=["large pool", "small pool"])
def test_the_callers_default_device_changes_nothing(crowd, default, cells, tmp_path, monkeypatch):
    monkeypatch.setattr("dtal.inference.factors._CELLS", cells)

    def work(name):
        posterior = dtal.fit(some_gold(crowd))
        posterior.save(tmp_path / name)
        loaded = dtal.load(tmp_path / name)
        policies = ["voi", "nguyen"]
        curves = dtal.simulate(crowd, policies, budget=500, seeds=[0], batch=50, jobs=1).curves
        return [*answers(loaded), dtal.score(loaded).select_dtypes(float), curves["loss"]]

    expected = work("plain.npz")
    with torch.device(default):
        found = work("other.npz")
        assert torch.empty(0).device.type == default
    for one, other in zip(expected, found, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-9)


@gpu
@pytest.mark.parametrize("model", [*dtal.models.CATALOGUE, Glad()])
def test_every_model(model):
    data = replace(some_gold(make_crowd(200)), ordered=model == "ordinal")
    assert_same_fit(data, model, tolerance=1e-8)
    if not str(model).startswith("input-"):
        assert_same_fit(data.without_features(), model, tolerance=1e-8)


@gpu
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("em", {}),
        ("svi", {"steps": 300}),
        ("svi", {"steps": 300, "batch_size": 100}),
        ("nuts", {"draws": 40, "warmup": 40, "chains": 1}),
    ],
)
def test_every_fitter(method, options):
    data = some_gold(make_crowd(600)).without_features()  # with fewer, two seeds differ as much
    posterior = assert_same_fit(data, "bernoulli", method, within=0.1, **options)
    assert method == "em" or "posterior" in posterior.to_arviz()


@gpu
@pytest.mark.parametrize("classes", [2, 4])
def test_a_crowd_that_is_worked_on_in_parts(classes):
    truth = np.arange(200_000) % classes
    data = dtal.synthetic.mixed_crowd(truth, honest=40, spammers=10).data
    assert_same_fit(some_gold(data), tolerance=1e-7)


@gpu
def test_a_table_that_is_made_again_for_its_gradient(crowd, monkeypatch):
    monkeypatch.setattr("dtal.inference.likelihood._TABLE_CELLS", 100)
    assert_same_fit(some_gold(crowd).without_features(), tolerance=1e-8)


@gpu
@pytest.mark.parametrize("model", ["consensus", "bernoulli", "input-bernoulli"])
def test_text(model):
    rng, truth = np.random.default_rng(0), np.arange(300) % 2
    texts = [" ".join(f"w{i}" for i in rng.integers(10 * z, 40 + 10 * z, 20)) for z in truth]
    data = dtal.synthetic.mixed_crowd(truth, pd.DataFrame({"text": texts})).data
    assert_same_fit(some_gold(data), model, within=0.05, tolerance=1e-8)


@gpu
@pytest.mark.parametrize("seconds", [False, True])
def test_all_that_a_user_can_declare(seconds):
    rng, (items, _) = np.random.default_rng(0), make_items(300)
    votes = make_crowd(300).votes().astype({"label": object})
    votes.loc[::11, "label"] = "unsure"
    roster = pd.DataFrame({"annotator": sorted(set(votes["annotator"])), "trained": [0, 1] * 4})
    roster = roster.assign(group=["a", "a", *[""] * 6], accuracy=[*[np.nan] * 7, 0.8])
    data = dtal.read_labels(
        votes.assign(seconds=rng.lognormal(2, 1, len(votes))) if seconds else votes,
        items,
        classes=[0, 1],
        answers={"unsure": None},
        vote_features=["seconds"] if seconds else (),
        annotators=roster,
    )
    assert_same_fit(replace(data, weights=rng.uniform(0.5, 2, 300)), within=0.05, tolerance=1e-8)


@gpu
def test_scores():
    data = some_gold(dtal.synthetic.from_prior("gaussian", scores=True).data)
    assert_same_fit(data, "gaussian", tolerance=1e-8)


@gpu
@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_a_network_stays_where_it_is(crowd, home):
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 2)).eval().to(home)
    model = dtal.models.LabelModel(dtal.models.Neural(network), dtal.models.Bernoulli())
    assert_same_fit(some_gold(crowd), model, within=0.05, tolerance=1e-9)
    assert {weight.device.type for weight in network.parameters()} == {home}


@gpu
@pytest.mark.parametrize("role", ["start", "prior"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_posterior_serves_on_either_device(crowd, device, role):
    data = some_gold(crowd)
    assert_same_fit(data, tolerance=1e-8, **{role: dtal.fit(data, device=device)})


@gpu
def test_a_sorted_pool():
    with pytest.warns(dtal.DataWarning, match="different classes"):
        posterior = assert_same_fit(in_batches(np.arange(600) // 300).without_gold(), within=0.05)
    assert posterior.estimate.tilt is not None


@gpu
def test_a_fit_that_is_set_aside():
    votes = dtal.synthetic.mixed_crowd(np.arange(200) % 2).data.without_gold()
    with pytest.MonkeyPatch.context() as patch, pytest.warns(dtal.MisfitWarning, match="aside"):
        patch.setattr("dtal.inference.fitting._signs", lambda _: {"one class": "", "check": ""})
        assert_same_fit(votes, "bernoulli")


@gpu
def test_a_posterior_leaves_nothing_on_the_gpu(crowd):
    state = torch.cuda.get_rng_state()
    first, second = (dtal.fit(some_gold(crowd), device="cuda", seed=3) for _ in range(2))
    np.testing.assert_allclose(first.probabilities, second.probabilities, atol=1e-6)
    assert torch.equal(state, torch.cuda.get_rng_state())
    assert len(dtal.select(first, 3)) == 3
    assert b"cuda" not in pickle.dumps(first)


@gpu
def test_a_belief_after_new_labels_is_the_same_whenever_it_is_drawn(crowd):
    early, late = (dtal.fit(crowd.without_gold(), device="cuda") for _ in range(2))
    early.belief(8)
    gold = dict.fromkeys(range(20), 0)
    beliefs = (fit.condition(gold=gold).belief(8).probabilities for fit in (early, late))
    np.testing.assert_allclose(*beliefs, atol=1e-3)


@gpu
def test_a_gpu_that_is_not_there(crowd):
    with pytest.raises(dtal.InputError, match="cannot use the device 'cuda:99'"):
        dtal.fit(crowd, device="cuda:99")
