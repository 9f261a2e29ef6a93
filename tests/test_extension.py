"""A user's own model gets everything, and a broken one gets the right message."""

import inspect

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from conftest import Glad, make_crowd, make_items

import dtal
from dtal.models import (
    CATALOGUE,
    AnnotatorModel,
    Bernoulli,
    LabelModel,
    Neural,
    TruthModel,
    noisy_label,
)
from dtal.testing import check_model

pytestmark = pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")


@pytest.mark.parametrize(
    "model", [*CATALOGUE, Glad()], ids=lambda m: m if isinstance(m, str) else "glad"
)
def test_our_models_meet_the_contract(model):
    assert check_model(model) is None


def test_glad_is_short():
    assert len(inspect.getsource(Glad).splitlines()) <= 25


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("map", {}),
        ("em", {}),
        ("svi", {"steps": 100, "draws": 20}),
        ("nuts", {"draws": 15, "warmup": 15, "chains": 1}),
    ],
)
def test_glad_fits_by_every_method(crowd, method, options):
    posterior = dtal.fit(crowd.without_gold(), Glad(), method, **options)
    assert (posterior.labels()["label"] == crowd.gold).mean() > 0.9


def test_files_get_a_users_model_from_the_caller(tmp_path, crowd):
    posterior = dtal.fit(crowd.without_gold(), Glad())
    posterior.save(tmp_path / "p")
    with pytest.raises(dtal.InputError, match="your own Glad"):
        dtal.load(tmp_path / "p")
    with pytest.raises(dtal.InputError, match="another model"):
        dtal.load(tmp_path / "p", "mace")
    assert np.array_equal(dtal.load(tmp_path / "p", Glad()).probabilities, posterior.probabilities)

    dtal.Campaign.create(tmp_path / "c", crowd.table, [0, 1], 50, model=Glad()).close()
    with dtal.Campaign.open(tmp_path / "c") as campaign:
        assert campaign.tell(crowd.votes()[:20])["new"] == 20
        with pytest.raises(dtal.InputError, match="your own Glad"):
            campaign.ask()
    with dtal.Campaign.open(tmp_path / "c", Glad()) as campaign:
        assert len(campaign.ask()) == 30


def test_a_network_learns_what_a_line_cannot():
    x = make_items(300)[0].to_numpy()[:, 2:]
    truth = (x[:, 0] * x[:, 1] > 0).astype(int)
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    before = network[0].weight.clone()
    check_model(Neural(network), classes=2, features=2)
    data = dtal.synthetic.mixed_crowd(truth, x).data.without_gold()
    posterior = dtal.fit(data, LabelModel(Neural(network, scale=2.0), Bernoulli()))
    assert (posterior.predict(x).to_numpy().argmax(axis=1) == truth).mean() > 0.85
    assert torch.equal(network[0].weight, before)


def broken(vote=None, prior=None):
    def good_prior(self, space):
        with space.plate("annotator"):
            return {"a": pyro.sample("a", dist.Normal(1.0, 1.0))}

    def method(self, params, truth, annotator, x, effect):
        return (vote or (lambda a, z, u: noisy_label(z, a)))(params["a"][annotator], truth, effect)

    return type("Broken", (AnnotatorModel,), {"prior": prior or good_prior, "vote": method})()


class Unnormalised(dist.Categorical):
    def log_prob(self, value):
        return super().log_prob(value) + 0.1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            broken(lambda a, z, u: noisy_label(z, a[:3])),
            r"Broken.vote\(\) must return.*\(2, 1, 17\).*is \(2, 1, 3\)",
        ),
        (
            broken(lambda a, z, u: noisy_label(z, a + torch.ones(4))),
            r"Broken.vote\(\) failed.*classes, effects, votes",
        ),
        (broken(lambda a, z, u: a), r"Broken.vote\(\) must return a distribution.*not a Tensor"),
        (broken(lambda a, z, u: dist.Bernoulli(logits=a * (2 * z - 1))), "must give 3 classes"),
        (
            broken(lambda a, z, u: noisy_label(z, pyro.sample("b", dist.Normal(a, 1)))),
            r"vote\(\) calls pyro.sample\('b'\)",
        ),
        (broken(lambda a, z, u: Unnormalised(logits=noisy_label(z, a).logits)), "not normalised"),
        (broken(lambda a, z, u: noisy_label(z, a + torch.randn(1))), "is random"),
        (broken(lambda a, z, u: noisy_label(z, a + u)), "item_effect = True"),
        (broken(lambda a, z, u: noisy_label(z, a + (a - a).sqrt())), "gradient that is not finite"),
        (broken(lambda a, z, u: noisy_label(z, a.detach())), "No gradient reaches the site 'a'"),
        (broken(lambda a, z, u: noisy_label(z, a.cumsum(0) / 9)), r"vote\(\) depends on the order"),
        (broken(lambda a, z, u: noisy_label(z, a - a.mean())), "disagrees with enumeration"),
        (broken(prior=lambda self, space: torch.ones(1)), r"prior\(\) must return a dict"),
        (broken(prior=lambda self, space: {"a": pyro.param("a", torch.ones(6))}), "pyro.param"),
        (
            broken(prior=lambda self, space: {"a": pyro.sample("a", dist.Bernoulli(0.5))}),
            "discrete",
        ),
    ],
)
def test_broken_annotator_models(model, message):
    with pytest.raises(dtal.ModelError, match=message):
        check_model(model)


@pytest.mark.filterwarnings("ignore:Encountered NaN")
@pytest.mark.parametrize(
    "use",
    [
        lambda data, model: dtal.fit(data, model, "svi", steps=40),
        lambda data, model: dtal.fit(data, model).belief().probabilities,
        lambda data, model: dtal.simulate(data, model=model, seeds=1),
    ],
    ids=["svi", "belief", "replay"],
)
def test_a_model_that_is_undefined_for_some_draws_is_refused(use):
    def prior(self, space):
        with space.plate("annotator"):
            return {"a": pyro.sample("a", dist.Normal(1.0, 3.0))}

    model = broken(lambda a, z, u: noisy_label(z, a.sqrt()), prior)
    with pytest.raises(dtal.ModelError, match="NaN for some parameters"):
        use(make_crowd(40).without_features(), model)


def test_a_broken_truth_model_is_named_by_fit_too():
    class Transposed(TruthModel):
        features = 4

        def prior(self, space):
            with space.plate("class", "feature"):
                return {"w": pyro.sample("w", dist.Normal(0.0, 1.0))}

        def truth(self, params, x):
            return dist.Categorical(logits=params["w"] @ x.T)

    with pytest.raises(
        dtal.ModelError, match=r"Transposed.truth\(\) must return.*\(items,\) = \(20,\)"
    ):
        dtal.fit(make_crowd(20), LabelModel(Transposed(), Bernoulli()))
