"""Rank models without ground truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from dtal.data.labels import LabelData
from dtal.data.limits import check_seed
from dtal.errors import InputError
from dtal.inference import likelihood as lk
from dtal.inference.estimating import estimate
from dtal.inference.isolation import evaluating
from dtal.inference.resolving import ModelLike, model_for
from dtal.models.base import LabelModel


def compare(
    data: LabelData,
    models: Sequence[ModelLike] | Mapping[str, ModelLike],
    *,
    method: str = "map",
    folds: int = 5,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """Rank models by how well they predict votes that were held out of the fit.

    Returns:
        A row for each model, best first. ``log_score`` is the total log-probability of the
        held-out votes and ``behind`` its distance from the best. ``se`` and ``behind_se`` are
        their standard errors, with each item as one observation.
    """
    if not isinstance(models, Mapping):
        names = [
            m if isinstance(m, str) else type(model_for(data, m).annotators).__name__
            for m in models
        ]
        if len(set(names)) < len(names):
            raise InputError("Two models have the same name. Pass a dict from names to models.")
        models = dict(zip(names, models, strict=True))
    if not models or not 2 <= folds <= len(data.item):
        raise InputError("compare needs a model, two or more folds, and a vote for each fold.")
    resolved = {name: model_for(data, model) for name, model in models.items()}
    if not all(model.annotators.takes_answers for model in resolved.values()):
        data = replace(data.by_class(), answers=(), leans=())  # scores need the same outcomes
    # Deal each item's votes out in turn, so that few items lose all of theirs at once.
    rng = np.random.default_rng(check_seed(seed))
    order = np.lexsort((rng.random(len(data.item)), rng.permutation(len(data.items))[data.item]))
    fold = np.argsort(order) % folds
    voted = data.vote_counts > 0
    scores = pd.DataFrame(
        {
            name: sum(
                _held_out(data, fold == i, model, method, seed, options) for i in range(folds)
            )
            for name, model in resolved.items()
        }
    )[voted]
    gaps = scores.rsub(scores[scores.sum().idxmax()], axis=0)
    root = np.sqrt(len(scores))
    table = {
        "log_score": scores.sum(),
        "se": scores.std() * root,
        "behind": gaps.sum(),
        "behind_se": gaps.std() * root,
    }
    return pd.DataFrame(table).rename_axis("model").sort_values("behind", kind="stable")


def _held_out(
    data: LabelData,
    test: np.ndarray,
    model: LabelModel,
    method: str,
    seed: int,
    options: dict[str, Any],
) -> np.ndarray:
    """(N,) the sum over an item's test votes of log p(vote | the item's other labels)."""
    fit = estimate(data.take_votes(~test), model, method, seed, **options)
    seen, unseen = (fit.batch(model, data.take_votes(mask)) for mask in (~test, test))
    group = np.cumsum(data.vote_counts) * len(data.classes) ** 2 // 500_000
    totals = []
    with evaluating():
        for known, new in zip(seen.groups(group), unseen.groups(group), strict=True):
            each = []
            for draw in fit.draws(100):
                states = lk.log_joint_for(model, draw, known, new.votes[0], new.annotator)
                votes = lk.log_each_after(model, draw, new, known).flatten(0, 1)
                each.append((states.flatten(0, 1).log_softmax(0) + votes).logsumexp(0))
            log_chance = torch.stack(each).logsumexp(0).numpy() - np.log(len(each))
            totals.append(np.bincount(new.item, log_chance, len(new)))
    return np.concatenate(totals)
