"""From a user's data to the `Batch` that one model sees."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dtal.data.labels import LabelData
from dtal.inference.batch import Batch, Crowd
from dtal.models.base import Features, LabelModel

_TYPICAL = 8  # how many sets of features stand for a vote that is not yet bought
_REACH = 4  # standard deviations; one forgotten browser tab must not decide an item


def as_seen(model: LabelModel, data: LabelData) -> LabelData:
    """The votes that a model can describe."""
    return data if model.annotators.takes_answers else data.by_class()


def make_batch(
    model: LabelModel,
    data: LabelData,
    known: Any,
    held_out: np.ndarray | None,
    scaling: np.ndarray | None = None,
    tilt: np.ndarray | None = None,
) -> Batch:
    """Arrange data for a model fitted on the annotators ``known``; others share a last slot."""
    jobs, earlier = [], data.earlier
    while earlier is not None:
        jobs.append(earlier)
        earlier = earlier.data.earlier
    data, pasts = as_seen(model, data), [as_seen(model, job.data) for job in jobs]
    crowd = _crowd(model, [data, *pasts], known, scaling)
    batches = []
    for job, past in zip(jobs, pasts, strict=True):
        logits = np.zeros_like(job.log_prior) if job.held_out is None else job.held_out
        batch = _arranged(model, past, crowd, None if held_out is None else logits)
        batches.append(replace(batch, fixed_prior=job.log_prior))
    batch = replace(_arranged(model, data, crowd, held_out), earlier=tuple(batches), tilt=tilt)
    vars(batch)["vote_counts"] = data.vote_counts  # or the cached property would count them again
    return batch


def relabelled(model: LabelModel, fitted: LabelData, batch: Batch, data: LabelData) -> Batch | None:
    """The batch of ``fitted`` with the labels of ``data``, if nothing else in it would differ."""
    shared = "items", "classes", "leans", "features", "weights", "roster", "panel", "earlier"
    same = all(getattr(data, name) is getattr(fitted, name) for name in shared)
    if not same or data.vote_features or fitted.vote_features:
        return None
    data = as_seen(model, data)
    return replace(
        batch,
        item=data.item,
        annotator=_slots(data, batch.crowd.ids),
        label=data.label,
        gold=data.gold,
        picked=data.picked,
        vote_values=np.empty((len(data.item), 0)),
    )


def _slots(data: LabelData, known: pd.Index) -> np.ndarray:
    if known is data.annotators:
        return data.annotator
    slots = known.get_indexer(data.annotators)
    if (slots < 0).any() and not (names := known.astype(str)).has_duplicates:
        slots = names.get_indexer(data.annotators.astype(str))
    return (slots % (len(known) + 1))[data.annotator]


def _values(data: LabelData, names: tuple[str, ...]) -> np.ndarray:
    """(V, F) on a scale that is linear for a confidence and logarithmic for seconds."""
    values = np.full((len(data.item), len(names)), np.nan)
    for place, name in enumerate(names):
        if data.vote_values is not None and name in data.vote_features:
            values[:, place] = np.arcsinh(data.vote_values[:, data.vote_features.index(name)])
    return values


def _scaling(values: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(values)
    return np.array([table.mean().fillna(0), table.std(ddof=0).where(lambda s: s > 1e-12, np.inf)])


def _standard(values: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    return np.nan_to_num((values - scaling[0]) / scaling[1]).clip(-_REACH, _REACH)


def _crowd(model: LabelModel, jobs: list[LabelData], known: Any, scaling: Any) -> Crowd:
    data, part, size = jobs[0], model.annotators, len(known) + 1
    leans = np.array([*range(len(data.classes)), *(data.leans if part.takes_answers else ())])
    covariates = pd.DataFrame(index=range(size))
    if data.roster is not None:
        listed = data.roster.to_numpy(float)
        rows = _standard(listed, _scaling(listed))
        rows = np.vstack([rows, np.zeros(rows.shape[1])])
        places = np.append(data.roster.index.get_indexer(known.astype(str)), -1)
        covariates = pd.DataFrame(rows[places], columns=data.roster.columns)
    names = data.vote_features if part.takes_vote_features else ()
    panel = _panel(data.panel, known)
    if not names:
        return Crowd(known, leans, covariates, (), np.empty((2, 0)), np.empty((size, 1, 0)), *panel)
    values = np.vstack([_values(job, names) for job in jobs])
    scaling = _scaling(values) if scaling is None else scaling
    slots = np.concatenate([_slots(job, known) for job in jobs])
    typical = _typical(_standard(values, scaling), slots, size)
    return Crowd(known, leans, covariates, names, scaling, typical, *panel)


def _panel(panel: pd.DataFrame | None, known: pd.Index) -> tuple[Any, Any, Any, int]:
    """The last four fields of `Crowd`. A group's stated accuracy holds for all of its members."""
    if panel is None:
        nobody = np.full(len(known) + 1, -1)
        return nobody, np.empty(0), nobody, 0
    group, names = pd.factorize(panel["group"].where(panel["group"] != ""), sort=True)
    shared = panel["accuracy"].groupby(group).transform("mean").where(group >= 0)
    accuracy = panel["accuracy"].fillna(shared).to_numpy()
    stated = ~np.isnan(accuracy)
    rows = np.append(panel.index.get_indexer(known.astype(str)), -1)
    expert = np.where(stated, stated.cumsum() - 1, -1)
    return np.append(expert, -1)[rows], accuracy[stated], np.append(group, -1)[rows], len(names)


def _typical(values: np.ndarray, slots: np.ndarray, size: int) -> np.ndarray:
    """Evenly spaced votes of each annotator, or of the whole crowd for one who has few."""
    if not len(values):
        return np.zeros((size, 1, values.shape[1]))
    levels, counts = (np.arange(_TYPICAL) + 0.5) / _TYPICAL, np.bincount(slots, minlength=size)
    anyone = np.argsort(values[:, 0], kind="stable")[(levels * len(values)).astype(int)]
    places = ((counts.cumsum() - counts)[:, None] + levels * counts[:, None]).astype(int)
    own = np.lexsort((values[:, 0], slots)).take(places, mode="clip")
    return values[np.where(counts[:, None] >= _TYPICAL, own, anyone)]


def _arranged(model: LabelModel, data: LabelData, crowd: Crowd, held_out: Any) -> Batch:
    def view(wanted: Features) -> Any:
        if wanted == "held-out" and held_out is not None:
            return held_out
        if data.features is None or wanted in (0, "held-out"):
            return np.empty((len(data.items), 0))
        return data.features.matrix if isinstance(wanted, str) else data.features.dense(wanted)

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
        annotators=len(crowd.ids) + 1,
        truth_x=view(model.truth.features),
        vote_x=vote_x,
        context=context,
        item=data.item,
        annotator=_slots(data, crowd.ids),
        label=data.label,
        gold=data.gold,
        picked=data.picked,
        weights=data.weights,
        crowd=crowd,
        vote_values=_standard(_values(data, crowd.vote_features), crowd.scaling),
    )


def _coarse(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Few distinct rows that stand for held-out logits, and each item's row.

    Two classes keep the log-odds to the nearest half. More keep only which class leads.
    """
    if logits.shape[1] > 2:
        return 2 * np.eye(logits.shape[1]), logits.argmax(axis=1)
    halves = np.rint(2 * (logits[:, 1] - logits[:, 0])).clip(-20, 20).astype(int)
    least = halves.min(initial=0)
    return np.arange(least, halves.max(initial=0) + 1)[:, None] * [-0.25, 0.25], halves - least
