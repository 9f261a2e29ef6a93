"""`Posterior`: every question that a fitted label model can answer."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from dtal.data.labels import NO_GOLD, LabelData, class_index
from dtal.errors import InputError
from dtal.inference import likelihood as lk
from dtal.inference import reports
from dtal.inference.batch import Batch
from dtal.inference.estimate import Estimate
from dtal.inference.predictive import Predictive
from dtal.loss import Loss
from dtal.models.base import LabelModel

_POOL_SAMPLE = 200  # the items that stand for p(x) when new items have no features
_SUMMARY_DRAWS = 400


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """A label model fitted to data, by any method. Tables use the data's own ids.

    Where a method takes ``items``, they are new items' features, as a path, DataFrame or
    array with the columns that the fit had.
    """

    model: LabelModel
    data: LabelData
    _estimate: Estimate = field(repr=False)

    def __repr__(self) -> str:
        names = f"{type(self.model.truth).__name__} x {type(self.model.annotators).__name__}"
        return f"Posterior({names}, method={self.method!r}, {self.data!r})"

    @property
    def method(self) -> str:
        return self._estimate.method

    @property
    def history(self) -> np.ndarray:
        """The log posterior (map, em, nuts) or the ELBO (svi) at each step."""
        return self._estimate.history

    @property
    def converged(self) -> bool:
        return not self._estimate.problem

    @property
    def params(self) -> dict[str, np.ndarray]:
        """What the priors returned, with a first axis of draws.

        The truth model's names begin with ``truth_``. An annotator axis follows
        ``data.annotators`` and has one more entry, for an unseen annotator.
        """
        return {f"truth_{k}": v for k, v in self._estimate.truth.items()} | self._estimate.vote

    @cached_property
    def _predictive(self) -> Predictive:
        return Predictive(self.model, self._estimate, self._estimate.batch(self.model, self.data))

    @cached_property
    def _summary(self) -> Predictive:
        return replace(self._predictive, most=_SUMMARY_DRAWS)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(N, K) p(z | x, votes, gold), in the order of ``data.items`` and ``data.classes``."""
        return self._predictive.probabilities()

    def labels(self, loss: Loss | None = None) -> pd.DataFrame:
        """Each item's label, class probabilities, number of votes and source.

        The label is the most probable class, or the one with the least expected ``loss``.
        The source is ``gold``, ``votes``, ``undecided`` (the votes leave a tie), or for an
        item with no votes ``classifier`` or ``prior``.
        """
        k = len(self.data.classes)
        matrix = 1 - np.eye(k) if loss is None else loss.table(self.data.classes)
        classified = self.data.features is not None and self.model.truth.features != 0
        return reports.label_table(self.data, self.probabilities, matrix, classified)

    def annotators(self, level: float = 0.9) -> pd.DataFrame:
        """Each annotator's votes, accuracy and recall of each class, over the whole pool.

        With svi or nuts, ``_low`` and ``_high`` columns give central ``level`` intervals.
        ``log_score`` is the mean log of `evaluate_votes`, and needs no ground truth.
        """
        if not 0 < level < 1:
            raise InputError(f"level must be between 0 and 1, not {level}.")
        return reports.annotator_table(self._summary, self.data, self.probabilities, level)

    def confusion(self, annotator: Any) -> pd.DataFrame:
        """p(vote | true class) of one annotator. An unknown id gets the population's."""
        draws = reports.confusion_draws(self._summary, self.probabilities)
        classes = pd.Index(self.data.classes)
        matrix = draws[:, self._slot(annotator)].mean(axis=0)
        return pd.DataFrame(matrix, classes.rename("truth"), classes.rename("vote"))

    def predict(self, items: Any = None, votes: Any = None) -> pd.DataFrame:
        """Class probabilities of new items, from their features, their votes, or both.

        Without features, p(z | votes) averages over the features of the fitted pool.
        """
        data = self._read(items, votes)
        if data.features is None and self.data.features is not None:
            joint = self._joint_without_features(data)
        else:
            joint = self._on(data).log_class_joint()
        return self._by_class(softmax(joint, axis=1), data)

    def predict_vote(self, annotator: Any = None) -> pd.DataFrame:
        """p(each item's next vote), from an annotator or from a random member of the crowd."""
        slot = None if annotator is None else self._slot(annotator)
        return self._by_class(self._summary.next_vote(slot), self.data)

    def evaluate_votes(self) -> pd.DataFrame:
        """Every vote with its ``probability`` p(y_k | the item's other labels, x)."""
        return self.data.votes().assign(probability=self._summary.left_out_votes())

    def log_odds(self, label: Any = None, against: Any = None) -> pd.DataFrame:
        """Split each item's log p(label) / p(against) into parts that add up to it.

        A row's ``part`` is ``classifier``, ``vote`` (with its annotator), or ``shared``: the
        correction for votes that are not independent. Gold labels are left out. With two
        classes, the default is the second against the first.
        """
        classes, data = self.data.classes, self.data
        if len(classes) > 2 and (label is None or against is None):
            raise InputError("With more than two classes, name both label and against.")
        up = None if label is None else class_index(classes, label)
        down = (1 - (1 if up is None else up)) if against is None else class_index(classes, against)
        up = 1 - down if up is None else up
        source = replace(self._summary, batch=self._estimate.batch(self.model, data.without_gold()))
        contrast = np.eye(len(classes))[up] - np.eye(len(classes))[down]
        prior = source.mean(lambda *at: lk.log_truth(*at).expand(-1, len(at[2]))) @ contrast
        votes = source.vote_log_odds(up, down)
        rest = source.mean(lk.log_class_joint) @ contrast - prior
        rest -= np.bincount(data.item, votes, len(rest))
        parts = [
            pd.DataFrame({"item": data.items, "part": "classifier", "log_odds": prior}),
            data.votes().drop(columns="label").assign(part="vote", log_odds=votes),
            pd.DataFrame({"item": data.items, "part": "shared", "log_odds": rest})[
                abs(rest) > 1e-9
            ],
        ]
        parts[1] = parts[1].astype({"annotator": object})
        return pd.concat(parts, ignore_index=True)[["item", "part", "annotator", "log_odds"]]

    def reliability(self, items: Any = None) -> pd.DataFrame:
        """η_t(x): each annotator's chance to be right on each item of the pool, or on new ones."""
        data = self.data if items is None else self._read(items, None)
        source = replace(self._summary if items is None else self._on(data), most=50)
        slots = np.arange(len(self._estimate.annotators))

        def right(model: LabelModel, draw: lk.Draw, batch: Batch) -> Any:
            confusions = replace(source, batch=batch).confusions(draw, np.arange(len(batch)))
            prior = lk.log_truth(model, draw, batch).exp().T
            return (prior.new_tensor(np.einsum("ntzz->tnz", confusions)) * prior).sum(-1)

        columns = self._estimate.annotators.rename("annotator")
        return pd.DataFrame(source.mean(right)[:, slots], data.items.rename("item"), columns)

    def best_annotator(self, items: Any = None) -> pd.Series:
        """The most trustworthy annotator for each item of the pool, or for new ones."""
        return self.reliability(items).idxmax(axis=1).rename("annotator")

    def log_likelihood(self) -> pd.Series:
        """Each item's log p(votes, gold | x), averaged over draws."""
        values = self._predictive.mean(lk.log_marginal)
        return pd.Series(values, self.data.items.rename("item"), name="log_likelihood")

    def to_arviz(self) -> Any:
        """The draws, observed and replicated votes, and per-item log-likelihood, for ArviZ."""
        from dtal.inference.export import to_arviz

        return to_arviz(self._predictive, self.data, self.probabilities)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the posterior, its data and its feature transform, for `dtal.load`."""
        from dtal.inference.storage import save

        save(self, path)

    def _slot(self, annotator: Any) -> int:
        known = self._estimate.annotators
        return int(known.astype(str).get_indexer([str(annotator)])[0]) % (len(known) + 1)

    def _read(self, items: Any, votes: Any) -> LabelData:
        from dtal.data.reading import read_like

        return read_like(self.data, items, votes)

    def _on(self, data: LabelData) -> Predictive:
        batch = self._estimate.batch(self.model, data, fitted_pool=False)
        return Predictive(self.model, self._estimate, batch, _SUMMARY_DRAWS)

    def _joint_without_features(self, data: LabelData) -> np.ndarray:
        pool, new = self._predictive.batch, self._estimate.batch(self.model, data, False)
        rows = np.random.default_rng(0).permutation(len(pool))[:_POOL_SAMPLE]
        total = np.full((len(new), new.classes), -np.inf)
        for chunk in np.array_split(rows, min(len(rows), 1 + len(rows) * len(new) // 100_000)):
            copies, each = len(chunk), np.repeat(chunk, len(new))
            crossed = replace(
                pool,
                truth_x=pool.truth_x[each],
                context=pool.context[each],
                item=(new.item + len(new) * np.arange(copies)[:, None]).ravel(),
                annotator=np.tile(new.annotator, copies),
                label=np.tile(new.label, copies),
                gold=np.full(len(each), NO_GOLD),
                weights=None,
            )
            joint = Predictive(self.model, self._estimate, crossed, 50).log_class_joint()
            total = np.logaddexp(total, logsumexp(joint.reshape(copies, *total.shape), axis=0))
        return total

    def _by_class(self, values: np.ndarray, data: LabelData) -> pd.DataFrame:
        return pd.DataFrame(values, data.items.rename("item"), pd.Index(data.classes, name="class"))
