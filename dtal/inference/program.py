"""`program`: a label model and its data as an ordinary Pyro program."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import get_plates
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from dtal.data.labels import NO_GOLD, LabelData
from dtal.errors import InputError, ModelError
from dtal.inference import likelihood as lk
from dtal.inference.arranging import make_batch
from dtal.inference.batch import Batch, wants_held_out
from dtal.inference.estimating import estimate
from dtal.inference.isolation import evaluating, in_float64
from dtal.inference.priors import TRUTH_PREFIX, Priors, prior_centre
from dtal.inference.quotas import quotas_of
from dtal.inference.resolving import ModelLike, check_suits, model_for
from dtal.inference.sampling import sample_votes
from dtal.models.base import LabelModel

_OBSERVED = "gold", "votes", "earlier", "anchor"


def program(data: LabelData, model: ModelLike = None) -> Callable[[], Tensor]:
    """A Pyro program that takes no argument, observes the labels and returns the votes.

    Its sites are the priors' own, with ``truth_`` before the truth model's; then ``gold``, if
    there is any, and ``votes``, one event of all V votes with each item's class summed out.
    With a ``link`` there is usually also a factor, ``anchor``, from the vote shares.
    It also allows for ``data.picked``.
    Values are float64, on the CPU. ``pyro.poutine.uncondition`` makes it draw new votes. If the
    model takes a classifier's logits, they come from a fit that is made here, and stay fixed.
    """
    resolved = model_for(data, model)
    check_suits(resolved, data)
    held_out = None
    if data.features is not None and wants_held_out(resolved):
        held_out = estimate(data, resolved).held_out
    batch = make_batch(resolved, data, data.annotators, held_out)
    with evaluating():
        priors = Priors.of(resolved, batch)
        terms = [priors.anchor, *quotas_of(resolved, batch)]
        if clash := set(priors.run(prior_centre).values) & set(_OBSERVED):
            raise ModelError(f"The site name {clash.pop()!r} is taken by the data. Rename it.")
        known = batch.take_votes(slice(0)).take(np.flatnonzero(data.gold != NO_GOLD))
        gold, votes = torch.tensor(known.gold), torch.tensor(batch.label)
    known = known.without_gold()

    def labelling() -> Tensor:
        if get_plates():
            raise InputError(
                "A dtal program takes one draw at a time. Leave parallel= and "
                "vectorize_particles= off, and call it outside any plate."
            )
        with in_float64():
            plates: dict[tuple[str, int, int], Any] = {}
            with _Sites(TRUTH_PREFIX, plates):
                truth = resolved.truth.prior(priors.truth_space)
            with _Sites("", plates):
                draw = lk.Draw(truth, resolved.annotators.prior(priors.vote_space) | priors.panel())
            with evaluating():
                past = [job.total(lk.log_marginal(resolved, draw, job)) for job in batch.earlier]
                factors = [term.log_density(draw) for term in terms if term is not None]
            if factors:
                pyro.factor("anchor", sum(factors))
            if past:
                pyro.factor("earlier", sum(past))
            seen, chances = batch, torch.zeros(())
            if len(known):
                with evaluating():
                    logits = lk.log_class_joint(resolved, draw, known).T
                weights = torch.tensor(1.0 if known.weights is None else known.weights)
                with pyro.plate("gold item", len(known)), _Weighted(weights):
                    given = pyro.sample("gold", dist.Categorical(logits=logits), obs=gold)
                chances = (weights * logits.gather(1, given[:, None])[:, 0]).sum()
                if given is not gold:
                    seen = replace(batch, gold=batch.gold.copy())
                    seen.gold[data.gold != NO_GOLD] = given.numpy()
            return pyro.sample("votes", _Votes(resolved, draw, seen, chances), obs=votes)

    return labelling


class _Weighted(Messenger):
    """``poutine.scale`` that allows a weight of 0."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.weights = weights

    def _process_message(self, msg: Any) -> None:
        msg["scale"] = msg["scale"] * self.weights


class _Sites(Messenger):
    """Prefixes a prior's sites, and gives each plate name one axis, as Pyro's guides expect."""

    def __init__(self, prefix: str, plates: dict[tuple[str, int, int], Any]) -> None:
        super().__init__()
        self.prefix, self.plates, self.opening = prefix, plates, False

    def _pyro_sample(self, msg: Any) -> None:
        if site_is_subsample(msg):
            msg["stop"] = not self.opening
            return
        msg["name"] = self.prefix + msg["name"]
        frames, shape = msg["cond_indep_stack"], msg["fn"].batch_shape
        if {axis for axis in range(-len(shape), 0) if shape[axis] > 1} - {f.dim for f in frames}:
            # An axis with no plate is fine in dtal, but Pyro needs it declared as one event.
            fn = msg["fn"] if msg["mask"] is None else msg["fn"].mask(msg["mask"])
            msg.update(fn=fn.to_event(len(shape)), mask=None, cond_indep_stack=())
        else:
            msg["cond_indep_stack"] = tuple(map(self._renamed, frames))

    def _pyro_post_sample(self, msg: Any) -> None:
        if not site_is_subsample(msg) and msg["value"].numel() == msg["fn"].shape().numel():
            msg["value"] = msg["value"].reshape(msg["fn"].shape())  # Predictive adds axes of 1

    def _renamed(self, frame: Any) -> Any:
        key = frame.name, frame.dim, frame.size
        if frame.dim is None:
            return frame
        if key not in self.plates:
            taken = sum(name == frame.name for name, _, _ in self.plates)
            name = f"{frame.name} axis {taken + 1}" if taken else f"{frame.name} axis"
            self.opening = True
            self.plates[key] = pyro.plate(name, frame.size, dim=frame.dim)
            self.opening = False
        return frame._replace(name=self.plates[key].name)


class _Votes(dist.TorchDistribution):
    """p(all votes | gold, x, parameters). ``log_gold`` is log p(gold | x, parameters)."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, model: LabelModel, draw: lk.Draw, batch: Batch, log_gold: Tensor) -> None:
        self.model, self.draw, self.batch, self.log_gold = model, draw, batch, log_gold
        super().__init__(event_shape=torch.Size([len(batch.item)]), validate_args=False)

    @property
    def support(self) -> Any:
        each = constraints.real if self.batch.scores else constraints.nonnegative_integer
        return constraints.independent(each, 1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        count = torch.Size(sample_shape).numel()
        with evaluating(), torch.no_grad():
            votes = [sample_votes(self.model, self.draw, self.batch)[1] for _ in range(count)]
        return torch.from_numpy(np.array(votes)).reshape(*sample_shape, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        batch, labels = self.batch, np.array(value.tolist(), dtype=self.batch.label.dtype)
        if not np.array_equal(labels, batch.label):
            batch = replace(batch, label=labels)
        with evaluating():
            parts = batch.split(self.model)
            total = sum(part.total(lk.log_marginal(self.model, self.draw, part)) for part in parts)
        return total - self.log_gold
