"""Simulate classes and votes from one draw of a model's parameters."""

import numpy as np
import torch
from torch.distributions import Categorical

from dtal.inference import likelihood as lk
from dtal.inference.batch import Batch, grid_size
from dtal.models.base import LabelModel
from dtal.models.panel import stated_vote


def sample_votes(model: LabelModel, draw: lk.Draw, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """New classes (N,) and votes (V,) for the same items and annotators. Gold stays as it is.

    This uses torch's random state, so call it inside `dtal.inference.isolation.isolated`.
    """
    k, g = batch.classes, grid_size(model)
    weights = torch.tensor(lk.effect_grid(g)[1]).log()[:, None]
    drawn, bare = [], batch.take_votes(slice(0))
    alike = batch.alike and batch.clamp is None
    for part in [bare] if alike else bare.groups(np.arange(len(batch)) * k * k * g >> 21):
        states = (lk.log_classes(model, draw, part) + weights).expand(k, k, g, -1).flatten(0, 2)
        each = len(part) // states.shape[1]
        drawn.append(Categorical(logits=states.T).sample(torch.Size([each])).flatten())
    both, node = torch.cat(drawn) // g, torch.cat(drawn) % g
    votes = _each_alone(model, draw, batch, both % k, node)
    if (stated := batch.by_source[1]) is not None:
        item, annotator, x, _ = stated.votes
        expert = torch.tensor(batch.crowd.expert)
        own = stated_vote(draw.annotators, both[item] // k, expert[annotator], x).sample()
        votes[expert[batch.votes[1]] >= 0] = own
    if batch.crowd.groups:
        votes = _from_urns(votes, lk.urns(draw, batch, batch.votes[1]), batch)
    return (both // k).numpy(), votes.numpy().astype(batch.label.dtype)


def _each_alone(
    model: LabelModel, draw: lk.Draw, batch: Batch, seen: torch.Tensor, node: torch.Tensor
) -> torch.Tensor:
    """(V,) independent votes, given each item's apparent class and item effect."""
    k, g = batch.classes, grid_size(model)
    step = max((1 << 21) // (batch.answers * k * g), 1)
    if batch.merged and len(batch.item):
        key = batch.context[batch.item] * batch.annotators + batch.annotator
        kinds, kind = np.unique(key, return_inverse=True)
        if len(kinds) <= step:
            context, who = np.divmod(kinds, batch.annotators)
            x = torch.tensor(batch.vote_x[context])
            table = lk.vote_table(model, draw, batch, torch.tensor(who), x)
            return Categorical(logits=table[:, seen[batch.item], node[batch.item], kind].T).sample()
    labels = [torch.empty(0, dtype=torch.long)]
    for start in range(0, len(batch.item), step):
        item, annotator, x, _ = batch.take_votes(slice(start, start + step)).votes
        distribution = lk.vote_distribution(model, draw, batch, annotator, x)
        state = seen[item], node[item], torch.arange(len(item))
        if isinstance(distribution, Categorical):
            chances = distribution.probs.expand(k, g, len(item), -1)[state]
            labels.append(Categorical(chances).sample())
        else:
            labels.append(distribution.expand(torch.Size([k, g, len(item)])).sample()[state])
    return torch.cat(labels)


def _from_urns(votes: torch.Tensor, alpha: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Let each vote of a group repeat one of the earlier ones, in a random order."""
    group = batch.crowd.group[batch.annotator]
    cell = np.where(group >= 0, batch.item * batch.crowd.groups + group, -1 - np.arange(len(group)))
    order = np.lexsort((torch.rand(len(cell)).numpy(), cell))
    first = torch.tensor(cell[order].searchsorted(cell[order]))
    rank = torch.arange(len(cell)) - first
    pick = torch.rand(len(cell)) * (alpha[order] + rank)
    source = torch.where(pick < rank, first + pick.long(), first + rank)
    while not torch.equal(source[source], source):
        source = source[source]
    return votes[order][source][order.argsort()]
