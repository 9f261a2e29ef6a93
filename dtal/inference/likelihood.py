"""The one likelihood, p(z, u, votes | x), from a model's ``truth`` and ``vote`` methods.

Votes depend on an item's apparent class a, which is z unless the model has ``misled``.
Axes: K classes, G item-effect nodes, N items, V votes, T annotators. Every function here
runs inside `dtal.inference.isolation.evaluating`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from scipy import sparse
from torch import Tensor
from torch.distributions import Distribution

from dtal.data.labels import NO_GOLD, LabelData
from dtal.errors import ModelError
from dtal.inference.sparse import SparseMatrix
from dtal.models.base import Features, LabelModel, Params

NODES = 9
_CONTEXTS = 64
_CELLS = 1 << 21  # the most numbers in one of a batch's working tensors


class Draw(NamedTuple):
    """One value of all parameters."""

    truth: Params
    annotators: Params


@dataclass(frozen=True, eq=False)
class Batch:
    """Some items as a model sees them.

    Attributes:
        truth_x: (N, D) the truth model's features.
        vote_x, context: the annotator model's features (C, D), and each item's row in them.
        annotator: (V,) indices into the model's T annotators.
    """

    classes: int
    annotators: int
    truth_x: Any
    vote_x: np.ndarray
    context: np.ndarray
    item: np.ndarray
    annotator: np.ndarray
    label: np.ndarray
    gold: np.ndarray
    weights: np.ndarray | None

    def __len__(self) -> int:
        return len(self.gold)

    @property
    def scores(self) -> bool:
        return self.label.dtype.kind == "f"

    @property
    def merged(self) -> bool:
        """Whether items share contexts, so that identical votes are worth scoring once."""
        return len(self.vote_x) <= _CONTEXTS and not self.scores

    @cached_property
    def distinct(self) -> tuple[Tensor, Tensor, SparseMatrix]:
        """The M distinct (annotator, x) pairs, and each item's count (N, K M) of their labels."""
        key = self.context[self.item] * self.annotators + self.annotator
        occurs = np.bincount(key) > 0
        context, annotator = np.divmod(np.flatnonzero(occurs), self.annotators)
        cells = self.item, self.label * len(annotator) + (occurs.cumsum() - 1)[key]
        counts = sparse.csr_matrix(
            (np.ones(len(key)), cells), (len(self), self.classes * len(annotator))
        )
        return torch.tensor(annotator), torch.tensor(self.vote_x[context]), SparseMatrix(counts)

    @cached_property
    def x(self) -> Any:
        """The truth model's features."""
        wrap = SparseMatrix if sparse.issparse(self.truth_x) else torch.tensor
        return wrap(self.truth_x)

    @cached_property
    def votes(self) -> tuple[Tensor, ...]:
        """Each vote's item, annotator, features and label."""
        columns = self.item, self.annotator, self.vote_x[self.context[self.item]], self.label
        return tuple(torch.tensor(column) for column in columns)

    @cached_property
    def clamp(self) -> Tensor | None:
        """(K, N) minus infinity for the classes that gold rules out."""
        if (self.gold == NO_GOLD).all():
            return None
        allowed = (self.gold == np.arange(self.classes)[:, None]) | (self.gold == NO_GOLD)
        return torch.as_tensor(np.where(allowed, 0.0, -np.inf))

    def take(self, rows: np.ndarray) -> "Batch":
        """The items at these distinct positions."""
        position = np.full(len(self), -1)
        position[rows] = np.arange(len(rows))
        return self._part(rows, np.flatnonzero(position[self.item] >= 0), position)

    def split(self, model: LabelModel) -> list["Batch"]:
        """Consecutive parts that are small enough to evaluate at once."""
        states = self.classes * grid_size(model)
        cells = np.full(len(self), states)
        if not self.merged:
            per_vote = states * self.classes + self.vote_x.shape[1]
            cells = cells + np.bincount(self.item, minlength=len(self)) * per_vote
        if cells.sum() <= _CELLS:
            return [self]
        return list(self.groups(np.cumsum(cells) // _CELLS))

    def groups(self, group: np.ndarray) -> Iterator["Batch"]:
        """One part for each value of ``group`` (N,), in increasing order."""
        group = np.unique(group, return_inverse=True)[1]
        group = group.astype(np.min_scalar_type(group.max()))  # small integers sort in linear time
        members = [
            np.split(np.argsort(of, kind="stable"), np.bincount(of, minlength=n).cumsum()[:-1])
            for n in [int(group.max()) + 1]
            for of in (group, group[self.item])
        ]
        position = np.empty(len(self), dtype=int)
        for rows, votes in zip(*members, strict=True):
            position[rows] = np.arange(len(rows))
            yield self._part(rows, votes, position)

    def _part(self, rows: np.ndarray, votes: np.ndarray, position: np.ndarray) -> "Batch":
        return Batch(
            self.classes,
            self.annotators,
            self.truth_x[rows],
            self.vote_x,
            self.context[rows],
            position[self.item[votes]],
            self.annotator[votes],
            self.label[votes],
            self.gold[rows],
            None if self.weights is None else self.weights[rows],
        )


def make_batch(
    model: LabelModel, data: LabelData, known: Any, held_out: np.ndarray | None
) -> Batch:
    """Arrange data for a model fitted on the annotators ``known``; others share a last slot."""

    def view(wanted: Features) -> Any:
        if wanted == "held-out" and held_out is not None:
            return held_out
        if data.features is None or wanted in (0, "held-out"):
            return np.empty((len(data.items), 0))
        return data.features.matrix if isinstance(wanted, str) else data.features.dense(wanted)

    annotator = data.annotator
    if known is not data.annotators:
        annotator = (known.get_indexer(data.annotators) % (len(known) + 1))[annotator]
    vote_x = view(model.annotators.features)
    vote_x, context = (
        vote_x.toarray() if sparse.issparse(vote_x) else vote_x,
        np.arange(len(data.items)),
    )
    if not vote_x.shape[1]:
        vote_x, context = np.empty((1, 0)), np.zeros_like(context)
    elif model.annotators.features == "held-out":
        vote_x, context = _coarse(vote_x)
    return Batch(
        classes=len(data.classes),
        annotators=len(known) + 1,
        truth_x=view(model.truth.features),
        vote_x=vote_x,
        context=context,
        item=data.item,
        annotator=annotator,
        label=data.label,
        gold=data.gold,
        weights=data.weights,
    )


def _coarse(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Few distinct rows that stand for held-out logits, and each item's row.

    Two classes keep the log-odds to the nearest half. More keep only which class leads.
    """
    if logits.shape[1] > 2:
        return 2 * np.eye(logits.shape[1]), logits.argmax(axis=1)
    halves = np.rint(2 * (logits[:, 1] - logits[:, 0])).clip(-20, 20).astype(int)
    return np.arange(-20, 21)[:, None] * [-0.25, 0.25], halves + 20


def grid_size(model: LabelModel) -> int:
    return NODES if model.annotators.item_effect else 1


@cache
def effect_grid(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite nodes and weights for u ~ N(0, 1)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    return nodes, weights / weights.sum()


class _Pure(Messenger):
    """Refuses Pyro statements inside a method that must be a pure function."""

    def __init__(self, method: str) -> None:
        super().__init__()
        self.method = method

    def _process_message(self, msg: Any) -> None:
        raise ModelError(
            f"{self.method} calls pyro.{msg['type']}({msg['name']!r}). Every pyro.sample belongs "
            "in prior(), which must return the value in its dict."
        )


def _call(
    part: object, name: str, arguments: tuple[Any, ...], shape: tuple[int, ...], axes: str, k: int
) -> Distribution:
    """Call ``truth`` or ``vote``, and hold its result to the contract."""
    method = f"{type(part).__name__}.{name}()"
    expected = f"a distribution whose batch shape broadcasts to ({axes}) = {shape}"
    try:
        with _Pure(method):
            result = getattr(part, name)(*arguments)
    except (RuntimeError, IndexError, KeyError, TypeError) as error:
        shapes = [tuple(argument.shape) for argument in arguments[1:]]
        raise ModelError(
            f"{method} failed on arguments of shapes {shapes} with {error!r}. "
            f"It must return {expected}."
        ) from error
    if not isinstance(result, Distribution):
        raise ModelError(f"{method} must return {expected}, not a {type(result).__name__}.")
    found = tuple(result.batch_shape)
    fits = all(a in (1, b) for a, b in zip(found[::-1], shape[::-1], strict=False))
    if len(found) > len(shape) or result.event_shape or not fits:
        raise ModelError(
            f"{method} must return {expected}, but its batch shape is {found} and its event "
            f"shape {tuple(result.event_shape)}."
        )
    outcomes = k
    if isinstance(result, torch.distributions.Categorical):
        outcomes = result.param_shape[-1]
    elif isinstance(result, torch.distributions.Bernoulli):
        outcomes = 2
    if outcomes != k:
        raise ModelError(f"{method} must give {k} classes a probability, but it gives {outcomes}.")
    return result


def vote_distribution(
    model: LabelModel,
    draw: Draw,
    k: int,
    annotator: Tensor,
    x: Tensor,
    effect: Tensor | None = None,
) -> Distribution:
    """The annotator model's distribution, with a batch shape that broadcasts to (K, G, V)."""
    if effect is None:
        effect = torch.as_tensor(effect_grid(grid_size(model))[0])[:, None]
    arguments = draw.annotators, torch.arange(k)[:, None, None], annotator, x, effect
    shape = k, len(effect), len(annotator)
    return _call(model.annotators, "vote", arguments, shape, "classes, effects, votes", k)


def log_prob(distribution: Distribution, value: Tensor) -> Tensor:
    if not isinstance(distribution, torch.distributions.Categorical):
        value = value.to(torch.get_default_dtype())
    return distribution.log_prob(value)


def vote_table(model: LabelModel, draw: Draw, k: int, annotator: Tensor, x: Tensor) -> Tensor:
    """(K votes, K, G, V) log p(y | z, u, x, t). A score counts for the nearer class."""
    distribution = vote_distribution(model, draw, k, annotator, x)
    if distribution.support is not None and distribution.support.is_discrete:
        table = log_prob(distribution, torch.arange(k)[:, None, None, None])
    else:
        low = distribution.cdf(torch.tensor(0.5)).expand(k, grid_size(model), len(annotator))
        table = torch.stack([low, 1 - low]).clamp(min=1e-300).log()
    return table.expand(k, k, grid_size(model), len(annotator))


def log_each_vote(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, G, V) log p(y | z, u, x, t) of the votes that were given."""
    _, annotator, x, label = batch.votes
    distribution = vote_distribution(model, draw, batch.classes, annotator, x)
    return log_prob(distribution, label).expand(batch.classes, grid_size(model), len(label))


def log_votes(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, G, N) log p(u) p(an item's votes | z, u, x)."""
    k, g = batch.classes, grid_size(model)
    if not len(batch.item):
        total = torch.zeros(k, g, len(batch))
    elif batch.merged:
        annotator, x, counts = batch.distinct
        table = vote_table(model, draw, k, annotator, x)
        total = counts @ table.permute(0, 3, 1, 2).reshape(-1, k * g)
        total = total.T.contiguous().view(k, g, len(batch))
    else:
        total = torch.zeros(k, g, len(batch))
        total = total.index_add(2, batch.votes[0], log_each_vote(model, draw, batch))
    if g > 1:
        total = total + torch.as_tensor(np.log(effect_grid(g)[1]))[:, None]
    return total


def log_truth(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, N) or (K, 1) log p(z | x)."""
    k = batch.classes
    distribution = _call(model.truth, "truth", (draw.truth, batch.x), (len(batch),), "items,", k)
    return log_prob(distribution, torch.arange(k)[:, None])


def log_classes(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K true, K apparent, N or 1) log p(z, a | x), with minus infinity where gold rules z out."""
    prior = log_truth(model, draw, batch)
    misled = model.annotators.misled(draw.annotators)
    chance = torch.zeros(()) if misled is None else misled.reshape(-1, 1, 1)
    appears = (1 - chance) * torch.eye(batch.classes)[..., None] + chance * prior.exp()
    known = prior if batch.clamp is None else prior + batch.clamp
    return known[:, None] + (appears if misled is None else appears + 1e-300).log()


def log_apparent(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, N or 1) log p(a, gold | x): `log_classes` summed over z, in closed form."""
    prior = log_truth(model, draw, batch)
    known = prior if batch.clamp is None else prior + batch.clamp
    misled = model.annotators.misled(draw.annotators)
    if misled is None:
        return known
    if misled.shape not in ((), (batch.classes,)):
        raise ModelError(
            f"{type(model.annotators).__name__}.misled() must return None or a tensor of shape "
            f"() or (classes,) = ({batch.classes},), not {tuple(misled.shape)}."
        )
    mass = known.exp()
    moved = misled.reshape(-1, 1) * mass
    return (mass - moved + moved.sum(0) * prior.exp() + 1e-300).log()


def log_joint(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, G, N) log p(a, u, votes, gold | x), where a is the class that annotators see."""
    return log_votes(model, draw, batch) + log_apparent(model, draw, batch)[:, None]


def log_class_joint(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, N) log p(z, votes, gold | x)."""
    votes = log_votes(model, draw, batch).logsumexp(1)
    if model.annotators.misled(draw.annotators) is None:
        return log_apparent(model, draw, batch) + votes
    return (log_classes(model, draw, batch) + votes).logsumexp(1)


def log_marginal(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(N,) log p(votes, gold | x), with z and u summed out exactly."""
    return _LogSumExp.apply(log_joint(model, draw, batch).flatten(0, 1))


class _LogSumExp(torch.autograd.Function):
    """logsumexp over the first axis that keeps its exponentials for the gradient."""

    @staticmethod
    def forward(ctx: Any, terms: Tensor) -> Tensor:
        peak = terms.amax(0)
        ctx.shares = (terms - peak).exp_()
        ctx.total = ctx.shares.sum(0)
        return ctx.total.log().add_(peak)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return ctx.shares * (gradient / ctx.total)
