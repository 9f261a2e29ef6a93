"""`fit_stream`: a point estimate from more votes than fit in memory."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dtal.data.labels import NO_GOLD, LabelData
from dtal.data.limits import check_seed
from dtal.errors import ConvergenceWarning, DataWarning, warn
from dtal.inference.arranging import make_batch
from dtal.inference.batch import Batch
from dtal.inference.estimating import estimate_from
from dtal.inference.fitters.objective import Objective
from dtal.inference.fitters.optimizers import fit_map
from dtal.inference.fitting import warn_of_misfit
from dtal.inference.isolation import isolated, one_blas_thread
from dtal.inference.picking import PICKED, with_picking
from dtal.inference.posterior import Posterior
from dtal.inference.quotas import Quotas, quotas_of
from dtal.inference.resolving import ModelLike, check_suits, model_for
from dtal.io.columns import check_roles
from dtal.io.spool import Spool
from dtal.models.base import LabelModel
from dtal.progress import working


@dataclass(frozen=True)
class _Minibatches:
    """Stands in for an objective's list of batches, and keeps none of them."""

    spool: Spool
    model: LabelModel

    def __iter__(self) -> Iterator[Batch]:
        for part in self.spool:
            yield from make_batch(self.model, part, self.spool.workload.index, None).split(
                self.model
            )


def _quotas(model: LabelModel, parts: Iterator[LabelData]) -> Iterator[Quotas]:
    for part in parts:
        picked = replace(part, picked=part.gold != NO_GOLD)
        yield from quotas_of(model, make_batch(model, picked, part.annotators, None))


@working("fitting")
@one_blas_thread()
def fit_stream(
    votes: str | os.PathLike[str],
    model: ModelLike = None,
    gold: Any = None,
    *,
    classes: Sequence[Any] | None = None,
    columns: Mapping[str, str] | None = None,
    missing: Sequence[Any] | None = None,
    ordered: bool = False,
    seed: int = 0,
) -> tuple[pd.DataFrame, Posterior]:
    """Fit a long Parquet table of votes, in any order, by ``map``, a minibatch at a time.

    Memory follows the items and annotators. The temporary folder needs about 32 bytes a vote.
    The arguments are those of `dtal.read_labels` and `dtal.fit`.

    Returns:
        Every item's row of `Posterior.labels`, and a posterior with the parameters of the whole
        fit. Its ``data`` is a random part of the items, with up to about a million votes.
    """
    reading = {"classes": classes, "missing": missing, "ordered": ordered}
    with tempfile.TemporaryDirectory(prefix="dtal-") as folder:
        spool = Spool(Path(votes), Path(folder), gold, check_roles(columns), **reading)
        first, known = next(iter(spool)), spool.workload.index
        slots = known.get_indexer(first.annotators)[first.annotator]
        data = replace(first, annotators=known, annotator=slots)
        check_suits(resolved := model_for(data, model), data)
        seed = check_seed(seed)

        def streamed(seen: LabelData, _: object = None) -> Posterior:
            with isolated(seed):
                batch = make_batch(resolved, seen, known, None)
                workload = np.append(spool.workload, 0)
                objective = Objective(resolved, batch, workload=workload, point=True)
                # If this part's gold was picked, so was that of the others.
                quotas = () if seen.picked is None else _quotas(resolved, islice(spool, 1, None))
                batches = _Minibatches(spool, resolved)
                objective.stream(batches, spool.items, spool.workload.sum(), quotas)
                found = estimate_from(objective, fit_map(objective), "map", seen, batch)
            return Posterior(resolved, seen, found)

        posterior = with_picking(streamed(data), data.gold != NO_GOLD, streamed, seed)
        fit = posterior.estimate
        labels = pd.concat(Posterior(resolved, part, fit).labels() for part in spool)
    if posterior.data.picked is not None:
        warn(PICKED, DataWarning)
    if fit.problem:
        warn(f"The fit has not converged: {fit.problem}.", ConvergenceWarning)
    warn_of_misfit(posterior)
    return labels, posterior
