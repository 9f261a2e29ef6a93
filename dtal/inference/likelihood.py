"""The one likelihood, p(z, u, votes | x), from a model's ``truth`` and ``vote`` methods.

Votes depend on an item's apparent class a, which is z unless the model has ``misled`` or
``link``. A fallible expert's vote depends on z itself.
Axes: K classes, G item-effect nodes, N items, V votes, T annotators, A answers. Every function
here runs inside `dtal.inference.isolation.evaluating`.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.utils.checkpoint import checkpoint

from dtal.errors import ModelError
from dtal.inference.batch import Batch, grid_size
from dtal.inference.contract import call, log_prob, log_probs
from dtal.models import panel
from dtal.models.base import AnnotatorModel, LabelModel, Params

_CELLS = 1 << 20
_TABLE_CELLS = 1 << 22  # a larger table is made in blocks, and made again for its gradient


class Draw(NamedTuple):
    """One value of all parameters."""

    truth: Params
    annotators: Params


@cache
def effect_grid(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite nodes and weights for u ~ N(0, 1)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    return nodes, weights / weights.sum()


def vote_distribution(
    model: LabelModel,
    draw: Draw,
    batch: Batch,
    annotator: Tensor,
    x: Tensor,
    effect: Tensor | None = None,
) -> Distribution:
    """The annotator model's distribution, with a batch shape that broadcasts to (K, G, V)."""
    k = batch.classes
    if effect is None:
        effect = torch.as_tensor(effect_grid(grid_size(model))[0])[:, None]
    arguments = draw.annotators, torch.arange(k)[:, None, None], annotator, x, effect
    shape = k, len(effect), len(annotator)
    return call(
        model.annotators, "vote", arguments, shape, "classes, effects, votes", batch.answers
    )


def vote_table(model: LabelModel, draw: Draw, batch: Batch, annotator: Tensor, x: Tensor) -> Tensor:
    """(A, K, G, V) log p(y | z, u, x, t), for the items' features ``x``.

    It averages over the features that the vote may have. A score counts for the nearer class.
    """
    k, g, copies = batch.classes, grid_size(model), batch.crowd.typical.shape[1]
    if batch.crowd.vote_features:
        own = torch.tensor(batch.crowd.typical[annotator.cpu().numpy()]).flatten(0, 1)
        annotator = annotator.repeat_interleave(copies)
        x = torch.cat([x.repeat_interleave(copies, 0), own], 1)
    distribution = vote_distribution(model, draw, batch, annotator, x)
    if distribution.support is not None and distribution.support.is_discrete:
        table = log_probs(distribution, batch.answers, 3)
    else:
        low = distribution.cdf(torch.tensor(0.5)).expand(k, g, len(annotator))
        table = torch.stack([low, 1 - low]).clamp(min=1e-300).log()
    answers = torch.arange(batch.answers)[:, None, None, None]
    table = _with_stated(table, draw, batch, annotator, x, answers)
    table = table.expand(batch.answers, k, g, len(annotator))
    return table if copies == 1 else table.unflatten(3, (-1, copies)).logsumexp(4) - np.log(copies)


def _with_stated(
    terms: Tensor, draw: Draw, batch: Batch, annotator: Tensor, x: Tensor, label: Tensor
) -> Tensor:
    """Put the fallible experts' terms in place of the model's. Their class axis is the truth."""
    if not len(batch.crowd.stated):
        return terms
    expert, truth = torch.tensor(batch.crowd.expert)[annotator], torch.arange(batch.classes)
    own = panel.stated_vote(draw.annotators, truth[:, None, None], expert, x).log_prob(label)
    return torch.where(expert >= 0, own, terms)


def urns(draw: Draw, batch: Batch, annotator: Any) -> Tensor:
    """α of each annotator's group. Without a group there are no other votes, and any will do."""
    return draw.annotators["urn"][torch.tensor(batch.crowd.group)[annotator]]


def log_each_vote(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, G, V) log p(y | z, u, x, t) of the votes that were given, each on its own."""
    _, annotator, x, label = batch.votes
    terms = log_prob(vote_distribution(model, draw, batch, annotator, x), label)
    terms = _with_stated(terms, draw, batch, annotator, x, label)
    return terms.expand(batch.classes, grid_size(model), len(label))


def log_each_after(model: LabelModel, draw: Draw, batch: Batch, known: Batch) -> Tensor:
    """As `log_each_vote`, given the group's other votes in ``known``, which may be ``batch``."""
    terms = log_each_vote(model, draw, batch)
    if not batch.crowd.groups:
        return terms
    kin = batch.kin - 1 if known is batch else known.kin_of(batch)
    return panel.next_from_urn(terms, urns(draw, batch, batch.votes[1]), *torch.tensor(kin * 1.0))


def distinct_votes(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(M A, K G) the log probability of each answer in each of the batch's kinds of vote."""
    annotator, x, _, kin = batch.distinct

    def block(annotator: Tensor, x: Tensor, kin: Tensor) -> Tensor:
        table = vote_table(model, draw, batch, annotator, x)
        if batch.crowd.groups:
            table = panel.share_of_urn(table, urns(draw, batch, annotator), *kin)
        return table.permute(3, 0, 1, 2).reshape(-1, table.shape[1] * table.shape[2])

    step = max(_TABLE_CELLS // batch.table_cells(model), 1)
    if step >= len(x):
        return block(annotator, x, kin)

    def on_its_device(*parts: Tensor) -> Tensor:
        with x.device:  # the backward pass does not see the fit's default device
            return block(*parts)

    blocks = zip(annotator.split(step), x.split(step), kin.split(step, 1), strict=True)
    return torch.cat([checkpoint(on_its_device, *each, use_reentrant=False) for each in blocks])


def _summed(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, G, N) log p(an item's votes | z, u, x)."""
    k, g = batch.classes, grid_size(model)
    if not len(batch.item):
        return torch.zeros(k, g, len(batch))
    if batch.merged:
        total = batch.distinct[2] @ distinct_votes(model, draw, batch)
        return total.T.contiguous().view(k, g, len(batch))
    terms = log_each_vote(model, draw, batch)
    if batch.crowd.groups:
        alpha = urns(draw, batch, batch.votes[1])
        terms = panel.share_of_urn(terms, alpha, *torch.tensor(batch.kin * 1.0))
    return torch.zeros(k, g, len(batch)).index_add(2, batch.votes[0], terms)


def log_votes(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, G, N) log p(u) p(the crowd's votes on an item | a, u, x)."""
    total, g = _summed(model, draw, batch.by_source[0]), grid_size(model)
    return total if g == 1 else total + torch.as_tensor(np.log(effect_grid(g)[1]))[:, None]


def log_truth(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, N) or (K, 1) the truth model's log p(z | x), or with a link log p(a | x)."""
    if batch.fixed_prior is not None:
        return torch.tensor(batch.fixed_prior).T
    k = batch.classes
    distribution = call(model.truth, "truth", (draw.truth, batch.x), (len(batch),), "items,", k)
    prior = log_probs(distribution, k, 1)
    return prior if batch.tilt is None else (prior + torch.tensor(batch.tilt).T).log_softmax(0)


def _misleading(model: LabelModel, draw: Draw, prior: Tensor, known: Tensor) -> Tensor:
    """Move log probability (..., K, N) from each true class to the class that annotators see."""
    misled = model.annotators.misled(draw.annotators)
    if misled is None:
        return known
    if misled.shape not in ((), (len(prior),)):
        raise ModelError(
            f"{type(model.annotators).__name__}.misled() must return None or a tensor of shape "
            f"() or (classes,) = ({len(prior)},), not {tuple(misled.shape)}."
        )
    mass = known.exp()
    moved = misled.reshape(-1, 1) * mass
    return (mass - moved + moved.sum(-2, keepdim=True) * prior.exp() + 1e-300).log()


def _with_gold(model: LabelModel, draw: Draw, batch: Batch, terms: Tensor) -> Tensor:
    """Add what gold and fallible experts say of the truth to ``terms`` (K true, ..., N or 1)."""
    stated = batch.by_source[1]
    for told in (batch.clamp, None if stated is None else _summed(model, draw, stated)[:, 0]):
        if told is not None:
            terms = terms + told.reshape(batch.classes, *[1] * (terms.ndim - 2), -1)
    return terms


def has_link(model: LabelModel) -> bool:
    return type(model.annotators).link is not AnnotatorModel.link


def log_link(model: LabelModel, draw: Draw, prior: Tensor, truth: Any = None) -> Tensor:
    """(K, G, N) log p(z = ``truth`` | a, u, x), for items with log p(a | x) (K, N).

    Without ``truth``, a first axis has every class.
    """
    k, g = len(prior), grid_size(model)
    effect = torch.as_tensor(effect_grid(g)[0])[:, None]
    arguments = draw.annotators, torch.arange(k)[:, None, None], effect, prior.T
    shape = k, g, prior.shape[1]
    link = call(model.annotators, "link", arguments, shape, "classes, effects, items", k)
    return log_probs(link, k, 3) if truth is None else log_prob(link, truth)


def log_classes(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K true, K apparent, G or 1, N or 1) log p(z, a, gold | u, x)."""
    prior, k = log_truth(model, draw, batch), batch.classes
    if has_link(model):
        both = prior[:, None] + log_link(model, draw, prior)
    else:
        each = _misleading(model, draw, prior, torch.eye(k).log()[..., None])
        both = (prior[:, None] + each)[:, :, None]
    return _with_gold(model, draw, batch, both)


def log_apparent(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, G or 1, N or 1) log p(a, gold | u, x): `log_classes` summed over z, with less work."""
    prior = log_truth(model, draw, batch)
    if not has_link(model):
        return _misleading(model, draw, prior, _with_gold(model, draw, batch, prior))[:, None]
    if batch.by_source[1] is not None:
        return log_classes(model, draw, batch).logsumexp(0)
    rows, gold = batch.known
    if not len(rows):
        return prior[:, None]
    shape = batch.classes, grid_size(model), -1
    if prior.shape[1] == 1:
        link = log_link(model, draw, prior)[gold, :, :, 0].permute(1, 2, 0).expand(shape)
    else:
        link = log_link(model, draw, prior[:, rows], gold).expand(shape)
    return prior[:, None] + torch.zeros(*shape[:2], len(batch)).index_add(2, rows, link)


def log_prior(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, N) log p(z | x), which with a link is not the truth model's own."""
    prior = log_truth(model, draw, batch)
    if has_link(model):
        weights = torch.as_tensor(np.log(effect_grid(grid_size(model))[1]))[:, None]
        prior = _linked(model, draw, prior, prior[:, None] + weights)
    return prior.expand(-1, len(batch))


def _linked(model: LabelModel, draw: Draw, prior: Tensor, states: Tensor) -> Tensor:
    """(K true, N) the log sum of ``states`` (K, G, N) through the link, a block at a time."""
    k = len(prior)
    if prior.shape[1] == 1:  # one link serves all items
        link = log_link(model, draw, prior).exp().expand(k, *states.shape[:2], 1).flatten(1)
        peak = states.detach().amax((0, 1))
        return (link @ (states - peak).exp().flatten(0, 1) + 1e-300).log() + peak
    step = max(_CELLS // (k * k * states.shape[1]), 1)
    blocks = zip(prior.split(step, 1), states.split(step, 2), strict=True)
    return torch.cat([(log_link(model, draw, p) + s).logsumexp((1, 2)) for p, s in blocks], 1)


def log_states(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K true, K apparent, G, N) log p(z, a, u, votes, gold | x)."""
    return log_classes(model, draw, batch) + log_votes(model, draw, batch)


def log_joint(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, G, N) log p(a, u, votes, gold | x), where a is the class that annotators see."""
    return log_votes(model, draw, batch) + log_apparent(model, draw, batch)


def log_joint_for(model: LabelModel, draw: Draw, batch: Batch, item: Tensor, who: Any) -> Tensor:
    """(K, G, V) `log_joint` of these items, over the class that each of ``who`` goes by."""
    joint = log_joint(model, draw, batch)[:, :, item]
    if not len(batch.crowd.stated):
        return joint
    true = log_states(model, draw, batch).logsumexp(1)[:, :, item]
    return torch.where(torch.tensor(batch.crowd.expert[who] >= 0), true, joint)


def log_class_joint(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, N) log p(z, votes, gold | x)."""
    votes = log_votes(model, draw, batch)
    if has_link(model):
        prior = log_truth(model, draw, batch)
        return _with_gold(model, draw, batch, _linked(model, draw, prior, prior[:, None] + votes))
    votes = votes.logsumexp(1) if grid_size(model) > 1 else votes[:, 0]
    if model.annotators.misled(draw.annotators) is None:
        return log_apparent(model, draw, batch)[:, 0] + votes
    return (log_classes(model, draw, batch)[:, :, 0] + votes).logsumexp(1)


def log_evidence(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(K, N) what an item's labels say of the truth model's class, for a classifier to learn.

    With a link that class is the crowd's, and gold stands in for it where there is any.
    """
    if has_link(model):
        return _with_gold(model, draw, batch, log_votes(model, draw, batch).logsumexp(1))
    return log_class_joint(model, draw, batch) - log_truth(model, draw, batch)


def log_marginal(model: LabelModel, draw: Draw, batch: Batch) -> Tensor:
    """(N,) log p(votes, gold | x), with z and u summed out exactly."""
    return _LogSumExp.apply(log_joint(model, draw, batch).flatten(0, 1))


class _LogSumExp(torch.autograd.Function):
    """logsumexp over the first axis that keeps its exponentials for the gradient."""

    @staticmethod
    def forward(ctx: Any, terms: Tensor) -> Tensor:
        peak = terms.amax(0)
        ctx.save_for_backward(terms)
        ctx.shares = (terms - peak).exp_()
        ctx.total = ctx.shares.sum(0)
        return ctx.total.log().add_(peak)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # a second derivative is wanted
            return ctx.saved_tensors[0].softmax(0) * gradient
        return ctx.shares * (gradient / ctx.total)
