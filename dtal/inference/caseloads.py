"""A second fit, for a crowd whose annotators were given different classes of item.

A model takes it that who voted says nothing of an item's class. Where a sorted pool went out in
batches, it then reads a caseload of positives as a bias toward them, and overrules good votes.
So a fit that overrules the vote against its voters' caseloads gets a rival, in which they tilt
each item's prior.

The rival cannot simply be the model. Where votes decide who is asked next, as with a tie-breaker
or a second reader of the includes, ignoring who voted is right, and the rival can fit better while
being far worse. The likelihood cannot choose between the two, so the plain vote does.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from dtal.inference.arranging import make_batch
from dtal.inference.estimate import Estimate
from dtal.inference.estimating import estimate_from
from dtal.inference.fitters.objective import Objective
from dtal.inference.fitters.optimizers import fit_map
from dtal.inference.fitters.starting import fit_to_vote
from dtal.inference.isolation import isolated, one_blas_thread
from dtal.inference.likelihood import has_link
from dtal.inference.overruling import PlainVote
from dtal.inference.posterior import Posterior, Refit, quick_probabilities
from dtal.models.base import LabelModel
from dtal.models.caseload import Caseloads

_RESTORED = 0.5  # the least share of the overruled votes that a rival must stand by
_MORE = 3  # how many times as many it may overrule: the rest of a batch can correct a vote


def reconsidered(first: Posterior, refit: Refit, seed: int, device: str = "cpu") -> Posterior:
    """``first``, or its rival. ``refit`` keeps its start's tilt."""
    if not has_link(first.model) or first.data.earlier is not None:
        return first
    vote, chances = PlainVote.of(first.predictive.batch), quick_probabilities(first)
    if not vote.against_caseloads(chances):
        return first
    rival = refit(first.data, _with_tilt(first, seed, device))
    before, after = vote.overruled(chances), vote.overruled(quick_probabilities(rival))
    sided = 1 - after[before].mean() > _RESTORED and after.sum() < _MORE * before.sum()
    return rival if sided else first


@one_blas_thread()
def _with_tilt(first: Posterior, seed: int, device: str) -> Estimate:
    """A fit with `Caseloads`, and log p(c | voters) - log p(c), which is 0 without voters."""
    data, voted = first.data, first.data.vote_counts > 0
    cells, shape = (data.item, data.annotator), (len(voted), len(data.annotators) + 1)
    voters = sparse.csr_matrix((data.vote_counts[data.item] ** -0.5, cells), shape)
    _, number, sizes = np.unique(data.vote_counts, return_inverse=True, return_counts=True)
    marks = sparse.identity(len(sizes), format="csr")[number]
    x = sparse.hstack([voters, marks], format="csr")
    with isolated(seed, device):
        usual = torch.tensor((marks.T @ voters).toarray() / sizes[:, None])
        model = LabelModel(Caseloads(usual), first.model.annotators)
        batch = replace(make_batch(model, data, data.annotators, None), truth_x=x)
        objective = Objective(model, batch, point=True)
        objective.origin = fit_to_vote(objective).theta[0, 0]
        fit = estimate_from(objective, fit_map(objective), "map", data, batch)
    prior = log_softmax(x @ fit.truth["weight"][0] + fit.truth["intercept"][0], axis=1)
    tilt = prior - logsumexp(prior[voted], axis=0, b=1 / voted.sum())
    return replace(fit, tilt=tilt * voted[:, None], arranged=None)
