"""A recorded objective gives what the model itself does, or it is not used."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import Glad, make_crowd
from torch.nn.functional import softplus

import dtal
from dtal.inference.arranging import make_batch
from dtal.inference.fitters import objective as objectives
from dtal.inference.fitters import rough
from dtal.inference.fitters.tape import Tape, as_one_step
from dtal.inference.isolation import isolated
from dtal.inference.resolving import resolve_model
from dtal.models import CATALOGUE


@pytest.mark.parametrize("name", CATALOGUE)
@pytest.mark.parametrize("quick", [False, True])
def test_a_tape_repeats_every_model(monkeypatch, name, quick):
    monkeypatch.setattr(rough, "_LEAST_VOTES", 1)
    data = make_crowd(40, 2 if "gaussian" in name else 3)
    data, model = replace(data, gold=np.where(data.items < 9, data.gold, -1)), resolve_model(name)
    with isolated(0):
        objective = objectives.Objective(model, make_batch(model, data, data.annotators, None))
        for _ in range(3):
            theta = objective.origin + 0.5 * torch.randn(len(objective.origin))
            taped = objective.repeated(theta, quick)
            plain = objective.value_and_gradient(theta, rough=quick)
            assert taped[0] == pytest.approx(plain[0], rel=1e-12)
            assert torch.allclose(taped[1], plain[1], rtol=1e-9, atol=1e-9)
    assert objective._tapes


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x * x.max().item(),
        lambda x: x + torch.randn(3),
        lambda x: x[x > 0],
        lambda x: torch.zeros(3).add_(x),
        lambda x: x.index_put([x.argsort()], x, accumulate=True),
    ],
)
def test_what_cannot_be_repeated_is_noticed(function):
    assert not Tape(lambda x: [function(x)], torch.ones(3)).sound


@pytest.mark.parametrize(
    "scale",
    [
        lambda spread: 1.0 if spread > 0.45 else 0.9,
        lambda spread: 1 / (1 + 0.01 * float(spread.detach().numpy())),
        lambda spread: 1 / (1 + 0.01 * spread.tolist()),
    ],
)
@pytest.mark.filterwarnings("ignore::dtal.ConvergenceWarning")
def test_a_model_that_leaves_torch_gets_the_same_fit(monkeypatch, crowd, scale):
    class Leaving(Glad):
        def vote(self, params, truth, annotator, x, effect):
            return super().vote(params, truth, annotator, x, effect * scale(params["spread"]))

    data = crowd.without_gold().without_features()
    taped = dtal.fit(data, Leaving()).probabilities
    monkeypatch.setattr(objectives, "_TAPED", 0)
    assert np.allclose(taped, dtal.fit(data, Leaving()).probabilities, atol=1e-9)


def written_through_a_view(x):
    total = x.sum() * 2
    total.expand(1).mul_(3)
    return total + x


@pytest.mark.parametrize(
    "function",
    [
        written_through_a_view,
        lambda x: (x.view(2, 3).T * 2).sum(0, keepdim=True).flatten(),
        lambda x: (x.view(2, 3).expand(4, 2, 3) ** 2).sum((0, -1)),
        lambda x: (1 - x).log() / (x - x) + 2**x + (-x[0]) ** 0.5,
        lambda x: (
            torch.add(x, x, alpha=2) * torch.arange(6) + torch.div(x, 2, rounding_mode="floor")
        ),
        lambda x: x.float().exp().double().sum().sum(),
        lambda x: x.view(2, 3).logsumexp(1, keepdim=True) + (x - torch.inf).logsumexp(0).exp(),
        lambda x: x.view(2, 3) @ x.view(3, 2) + x @ x + (x[:2] @ x.view(2, 3)).sum(),
        lambda x: torch.xlogy(x - x, x - x) + torch.xlogy(x, x) + softplus(30 * x - 60),
        lambda x: torch.func.grad(lambda y: softplus(y).sum() + softplus(y, 2, 1).sum())(x),
        lambda x: torch.zeros_like(x).add_(x) + x.new_full((6,), 2.0).mul_(x) + x.clone().exp_(),
        lambda x: x.view(1, 2, 3)[torch.tensor([[0], [0]]), :, torch.tensor([2, -3])].flatten(),
        lambda x: torch.cat([x.view(2, 3), torch.ones(2, 1).double(), x.view(2, 3)], -1),
        lambda x: torch.cat([x, x.new_empty(0)]) + torch.cat([x[:5], torch.ones(1)]),
        lambda x: torch.stack([x, 2 * x], 1) @ torch.stack([x.sum(), x[0]], -1),
        lambda x: torch.stack([x, -x]).clamp(-2.0, 2.5) + (x / 0 - x / 0).clamp(0.0, 1.0).isnan(),
        lambda x: x.index_put([torch.tensor([1, -1, 1])], x[:3] * 2, accumulate=True),
        lambda x: (
            x.index_put([torch.tensor([1, 1])], x[0], True)
            + x.index_put([torch.tensor([2])], x[:1])
        ),
        lambda x: (y := x * 2) + y.split([1, 0, 5])[2].mul_(3).sum() + y.split([2, 4])[1].sum(),
        lambda x: x.view(2, 3).T.contiguous().view(6)[torch.arange(6) % 2 == 0],
    ],
)
def test_numpy_steps_give_what_torch_does(function):
    first, second = torch.linspace(0.1, 3, 12, dtype=torch.float64).split(6)
    tape = Tape(lambda x: [function(x)], first)
    assert tape.sound
    tape(first + 1)
    torch.testing.assert_close(tape(second)[0], function(second), equal_nan=True)


def test_a_tape_leaves_out_what_the_result_does_not_need():
    calls = []

    def function(x):
        as_one_step(lambda y: calls.append(1) or y + 1, x)
        return [x * 2]

    tape = Tape(function, torch.ones(3))
    assert tape(torch.arange(3.0))[0].tolist() == [0, 2, 4] and len(calls) == 1
