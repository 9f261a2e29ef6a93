"""`Posterior`: every question that a fitted label model can answer."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from dtal.data.labels import NO_GOLD, LabelData, class_index
from dtal.data.loss import Loss
from dtal.data.verdicts import label_table
from dtal.errors import InputError
from dtal.inference import likelihood as lk
from dtal.inference import reports, storage
from dtal.inference.arranging import as_seen, make_batch
from dtal.inference.batch import Batch
from dtal.inference.belief import Belief
from dtal.inference.conditioning import reweighted
from dtal.inference.crossfit import Classifier
from dtal.inference.draws import draws_of
from dtal.inference.estimate import Estimate
from dtal.inference.inference_data import to_arviz
from dtal.inference.own_classifier import Lessons
from dtal.inference.predictive import SUMMARY_DRAWS, Predictive
from dtal.inference.resolving import ModelLike
from dtal.io.reading import read_like, with_labels
from dtal.models.base import LabelModel

CHECKED_DRAWS = 8
_POOL_SAMPLE = 200  # the items that stand for p(x) when new items have no features


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """A label model fitted to data, by any method. Tables use the data's own ids.

    Where a method takes ``items``, they are new items' features, as a path, DataFrame or
    array with the columns that the fit had.
    """

    model: LabelModel
    data: LabelData
    estimate: Estimate = field(repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", as_seen(self.model, self.data))

    def __repr__(self) -> str:
        names = f"{type(self.model.truth).__name__} x {type(self.model.annotators).__name__}"
        return f"Posterior({names}, method={self.method!r}, {self.data!r})"

    @property
    def method(self) -> str:
        return self.estimate.method

    @property
    def history(self) -> np.ndarray:
        """The log posterior (map, em, nuts) or the ELBO (svi) at each step."""
        return self.estimate.history

    @property
    def converged(self) -> bool:
        return not self.estimate.problem

    @property
    def params(self) -> dict[str, np.ndarray]:
        """What the priors returned, with a first axis of draws.

        The truth model's names begin with ``truth_``. An annotator axis follows
        ``data.annotators`` and has one more entry, for an unseen annotator.
        """
        return {f"truth_{k}": v for k, v in self.estimate.truth.items()} | self.estimate.vote

    @cached_property
    def predictive(self) -> Predictive:
        return Predictive(self.model, self.estimate, self.estimate.batch(self.model, self.data))

    @cached_property
    def _summary(self) -> Predictive:
        return replace(self.predictive, most=SUMMARY_DRAWS)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(N, K) p(z | x, votes, gold), in the order of ``data.items`` and ``data.classes``."""
        return self.predictive.probabilities()

    def labels(self, loss: Loss | None = None) -> pd.DataFrame:
        """Each item's label, class probabilities, number of votes and source.

        The label is the most probable class, or the one with the least expected ``loss``.
        The source is ``gold``, ``votes``, ``undecided`` (the votes leave a tie), or for an
        item with no votes ``classifier`` or ``prior``.
        """
        k = len(self.data.classes)
        matrix = 1 - np.eye(k) if loss is None else loss.table(self.data.classes)
        classified = self.data.features is not None and self.model.truth.features != 0
        return label_table(self.data, self.probabilities, matrix, classified)

    def annotators(self, level: float = 0.9) -> pd.DataFrame:
        """Each annotator's votes, accuracy and recall of each class, over the whole pool.

        With svi or nuts, ``_low`` and ``_high`` columns give central ``level`` intervals.
        ``log_score`` is the mean log of `evaluate_votes`, and needs no ground truth.
        ``looks_like`` names an annotator whom this one seems to copy, outside any declared group.
        """
        if not 0 < level < 1:
            raise InputError(f"level must be between 0 and 1, not {level}.")
        return reports.annotator_table(self._summary, self.data, self.probabilities, level)

    def confusion(self, annotator: Any) -> pd.DataFrame:
        """p(vote | true class) of one annotator. An unknown id gets the population's."""
        draws = reports.confusion_draws(self._summary, self.probabilities)
        classes = pd.Index(self.data.classes)
        matrix = draws[:, self.estimate.slot(annotator)].mean(axis=0)
        return pd.DataFrame(matrix, classes.rename("truth"), classes.rename("vote"))

    def predict(self, items: Any = None, votes: Any = None) -> pd.DataFrame:
        """Class probabilities of new items, from their features, their votes, or both.

        Without features, p(z | votes) averages over the features of the fitted pool.
        """
        data = read_like(self.data, items, votes)
        return self._by_class(softmax(self._joint(data), axis=1), data)

    def predict_vote(self, annotator: Any = None) -> pd.DataFrame:
        """p(each item's next vote), from an annotator or from a random member of the crowd."""
        slot = None if annotator is None else self.estimate.slot(annotator)
        chances = self._summary.next_vote(slot)
        options = pd.Index(self.data.options[: chances.shape[1]], name="class")
        return pd.DataFrame(chances, self.data.items.rename("item"), options)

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
        source = replace(self._summary, batch=self.estimate.batch(self.model, data.without_gold()))
        contrast = np.eye(len(classes))[up] - np.eye(len(classes))[down]
        prior = source.mean(lk.log_prior) @ contrast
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
        data = self.data if items is None else read_like(self.data, items, None)
        source = replace(self._summary if items is None else self._on(data), most=50)
        slots = np.arange(len(self.estimate.annotators))

        def right(model: LabelModel, draw: lk.Draw, batch: Batch) -> Any:
            confusions = replace(source, batch=batch).confusions(draw, np.arange(len(batch)))
            prior = lk.log_prior(model, draw, batch).exp().T
            return (prior.new_tensor(np.einsum("ntzz->tnz", confusions)) * prior).sum(-1)

        columns = self.estimate.annotators.rename("annotator")
        return pd.DataFrame(source.mean(right)[:, slots], data.items.rename("item"), columns)

    def best_annotator(self, items: Any = None) -> pd.Series:
        """The most trustworthy annotator for each item of the pool, or for new ones."""
        return self.reliability(items).idxmax(axis=1).rename("annotator")

    def log_likelihood(self, items: Any = None, votes: Any = None) -> pd.Series:
        """Each item's log p(votes, gold | x), averaged over draws.

        With ``items`` or ``votes``, it is the predictive log p(votes | x) of those new ones.
        """
        if items is not None or votes is not None:
            data = read_like(self.data, items, votes)
            values = logsumexp(self._joint(data), axis=1)
            return pd.Series(values, data.items.rename("item"), name="log_likelihood")
        values = self.predictive.mean(lk.log_marginal)
        return pd.Series(values, self.data.items.rename("item"), name="log_likelihood")

    def belief(self, draws: int = 64) -> Belief:
        """What a decision sees: class probabilities and predictive answers, by draw.

        An svi or nuts fit gives at most ``draws`` of its own. A map or em fit gives that many from
        a Laplace approximation, which a few Hamiltonian steps correct unless the problem is large.
        Their mean is near `probabilities` but not the same.
        """
        if not isinstance(draws, Integral) or draws < 1:
            raise InputError(f"A belief needs a whole number of draws, 1 or more, not {draws!r}.")
        sample = draws_of(self.model, self.data, self.estimate, int(draws), refine=True)
        return Belief(self.predictive, self.data, sample)

    def condition(self, votes: Any = None, gold: Any = None) -> "Posterior":
        """A new posterior that has also seen these labels on the pool's items, with no refit.

        ``votes`` and ``gold`` are as for `dtal.read_labels`. An annotator's new vote on an item
        replaces their old one, except that votes by ``"anyone"`` add up. The annotator
        ``"expert"`` gives gold. A point estimate stays where it is, and draws are resampled by
        how well they predicted the labels. The classifier learns nothing until the next `fit`.

        Warns:
            ConvergenceWarning: if the labels say more than the draws can take in.
        """
        data, fit = with_labels(self.data, votes, gold), self.estimate
        if len(fit) > 1:
            fit = reweighted(self.model, fit, self.data, data)
        elif fit.arranged is None:  # loaded, or from a GPU; its draws need the labels it has seen
            fit = replace(fit, arranged=(self.data, self.predictive.batch))
            fit.cache.update(self.estimate.cache)
        return Posterior(self.model, data, fit)

    def to_arviz(self) -> Any:
        """The draws, observed and replicated votes, and per-item log-likelihood, for ArviZ."""
        return to_arviz(self.predictive, self.data, self.probabilities)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the posterior, its data and its feature transform, for `dtal.load`."""
        storage.write(self.model, self.data, self.estimate, path)

    def _on(self, data: LabelData) -> Predictive:
        """The fit applied to other items, which were read with this data's transform."""
        classifier, held_out = self.estimate.classifier, None
        if isinstance(classifier, Lessons) and data.features is not None:
            held_out = classifier.logits(self._own_classifier, data.features)
        elif isinstance(classifier, Classifier) and data.features is not None:
            held_out = classifier.logits(data.features.for_classifier())
        batch = make_batch(
            self.model, data, self.estimate.annotators, held_out, self.estimate.scaling
        )
        return Predictive(self.model, self.estimate, batch, SUMMARY_DRAWS)

    @cached_property
    def _own_classifier(self) -> Any:
        lessons, pool = self.estimate.classifier, self.data.features
        assert isinstance(lessons, Lessons) and pool is not None
        return lessons.train(getattr(self.model.truth, "classifier", None), pool)

    def _joint(self, data: LabelData) -> np.ndarray:
        """(N, K) log p(z, votes | x) of new items; without features, averaged over the pool's."""
        if data.features is not None or self.data.features is None:
            return self._on(data).log_class_joint()
        pool, new = self.predictive.batch, self._on(data).batch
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
                vote_values=np.tile(new.vote_values, (copies, 1)),
                gold=np.full(len(each), NO_GOLD),
                weights=None,
                tilt=None,
                picked=None,
            )
            joint = Predictive(self.model, self.estimate, crossed, 50).log_class_joint()
            total = np.logaddexp(total, logsumexp(joint.reshape(copies, *total.shape), axis=0))
        return total - np.log(len(rows))

    def _by_class(self, values: np.ndarray, data: LabelData) -> pd.DataFrame:
        return pd.DataFrame(values, data.items.rename("item"), pd.Index(data.classes, name="class"))


Refit = Callable[[LabelData, Estimate | None], Posterior]  # one model and method, from a start


def quick_probabilities(posterior: Posterior) -> np.ndarray:
    """`Posterior.probabilities` from a few draws, which is enough to check a fit."""
    if len(posterior.estimate) == 1:
        return posterior.probabilities
    return replace(posterior.predictive, most=CHECKED_DRAWS).probabilities()


def load(path: str | os.PathLike[str], model: ModelLike = None) -> Posterior:
    """Read what `Posterior.save` wrote. ``model`` is needed only if it has your own classes."""
    return Posterior(*storage.read(path, model))
