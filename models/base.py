"""The two halves of a label model, and the sizes that their priors see."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

Params = dict[str, Tensor]
Features = int | Literal["all", "held-out"]


@dataclass(frozen=True)
class Space:
    """The sizes of a problem. A prior sees these and never a vote.

    Attributes:
        classes: K, the number of classes.
        features: D, the number of columns of the ``x`` that this half of the model gets.
        workload: (T,) how many votes each annotator gave. The last annotator has none
            and stands for anyone unseen.
        scores: whether votes are real numbers instead of classes.
        leans: (A, K) for each answer, a 1 under the class that it leans to, if any. The first
            K answers are the classes. There are more only for a model that ``takes_answers``.
        vote_features: the names of the last F columns of ``x``, if the model takes them.
        ids: the annotators' ids as text, without the unseen one.
        covariates, covariate_names: (T, C) standardised facts about each annotator, 0 if unknown.
        overlap: the mean number of votes on an item that has any.
        unnamed: the place in ``ids`` of ``anyone``, who stands for many people, or None.
    """

    classes: int
    features: int
    workload: Tensor
    scores: bool = False
    leans: Tensor = field(default_factory=lambda: torch.empty(0, 0))
    vote_features: Sequence[str] = ()
    ids: Sequence[str] = ()
    covariates: Tensor = field(default_factory=lambda: torch.empty(0, 0))
    covariate_names: Sequence[str] = ()
    overlap: float = 1.0
    unnamed: int | None = None

    @property
    def answers(self) -> int:
        """A, the number of things that a vote can say."""
        return max(len(self.leans), self.classes)

    @property
    def annotators(self) -> int:
        """T, the number of annotators, counting the unseen one."""
        return len(self.workload)

    @contextmanager
    def plate(self, *names: str) -> Iterator[None]:
        """Open nested plates, so that a site inside has one axis a name, in this order.

        The names are ``annotator``, ``feature``, ``class``, ``vote`` (a second class axis),
        ``answer``, ``vote_feature`` and ``covariate``.
        """
        sizes = {
            "annotator": self.annotators,
            "feature": self.features,
            "class": self.classes,
            "vote": self.classes,
            "answer": self.answers,
            "vote_feature": len(self.vote_features),
            "covariate": len(self.covariate_names),
        }
        if unknown := set(names) - set(sizes):
            raise ValueError(f"space.plate() knows {list(sizes)}, not {sorted(unknown)}.")
        with ExitStack() as stack:
            for dim, name in enumerate(names, start=-len(names)):
                with pyro.poutine.block():  # lets a trace hold one plate name more than once
                    plate = pyro.plate(name, sizes[name], dim=dim)
                stack.enter_context(plate)
            yield

    def pooled(
        self,
        name: str,
        centre: Tensor | float,
        spread: Tensor | float,
        *plates: str,
        information: Tensor | float = 0.25,
        limit: float = math.inf,
        learn: bool = True,
    ) -> Tensor:
        """Sample a value for each annotator from Normal(centre, s), with s learned.

        The value is measured in units of its expected posterior width. That leaves the
        distribution as it is, but the mode in these units approximates the marginal mode
        of s, where the plain mode collapses to zero. It also spares NUTS the funnel.

        Args:
            name: the site's name. Its scale s is the site ``<name>_spread``.
            centre: the crowd's value, which must broadcast with ``plates``.
            spread: the prior median of s.
            plates: further axes after the annotator's.
            information: roughly the Fisher information of one vote about one value. Too
                low a figure lets s grow on noise; the default is the most that a logit gets.
            limit: the most information that any number of votes can give, which is finite
                if the value acts only as the centre of other pooled values.
            learn: False fixes s at ``spread``, which may then be a tensor.

        Returns:
            A tensor of shape (T, *plates).
        """
        scale: Tensor | float = spread
        if learn:
            scale = pyro.sample(f"{name}_spread", dist.LogNormal(math.log(spread), 0.5))
        precision = information * self.workload.reshape(-1, *[1] * len(plates))
        precision = precision / (1 + precision / limit)
        shrinkage = 1 / (1 + scale**2 * precision)
        width = scale * shrinkage.sqrt()
        with self.plate("annotator", *plates):
            location = (1 - shrinkage) * centre / width
            raw = pyro.sample(f"_{name}", dist.Normal(location, scale / width))
            return pyro.deterministic(name, shrinkage * centre + width * raw, event_dim=0)


class TruthModel(ABC):
    """p(z | x): what an item's class is likely to be before anyone has voted.

    Attributes:
        features: what ``x`` holds. An integer asks for at most that many dense columns.
            ``"all"`` asks for every column; text then stays sparse and supports only
            ``x @ weights``. ``"held-out"`` asks for K class logits from a classifier
            that has not seen the item's own labels. Without item features, D is 0.
    """

    features: Features = 0

    @abstractmethod
    def prior(self, space: Space) -> Params:
        """Make every ``pyro.sample`` call, and return the tensors that ``truth`` needs."""

    @abstractmethod
    def truth(self, params: Params, x: Tensor) -> Distribution:
        """Return a distribution over the K classes, with batch shape (N,) or (), for x (N, D)."""


class AnnotatorModel(ABC):
    """p(y | z, x, t): how annotator t votes on an item with features x and class z.

    Attributes:
        features: what ``x`` holds, as for `TruthModel`, except that ``"all"`` is dense and
            ``"held-out"`` is coarse, so that identical votes can be scored once.
        item_effect: whether ``vote`` uses u ~ N(0, 1), which an item's votes share.
        effect_nodes: how many Gauss-Hermite nodes stand for u.
        takes_scores: whether ``vote`` handles real-valued votes.
        binary: whether the model is limited to two classes.
        takes_answers: whether ``vote`` gives all of ``space.answers`` a probability. If not, it
            sees each answer as the class that it leans to.
        takes_vote_features: whether ``x`` ends with the vote's own standardised features.
    """

    features: Features = 0
    item_effect: bool = False
    effect_nodes: int = 9
    takes_scores: bool = False
    binary: bool = False
    takes_answers: bool = False
    takes_vote_features: bool = False

    @abstractmethod
    def prior(self, space: Space) -> Params:
        """Make every ``pyro.sample`` call, and return the tensors that ``vote`` needs."""

    @abstractmethod
    def vote(
        self, params: Params, truth: Tensor, annotator: Tensor, x: Tensor, effect: Tensor
    ) -> Distribution:
        """Return the distribution of V votes under every class and item effect.

        Args:
            params: one result of ``prior``.
            truth: (K, 1, 1) every class index z.
            annotator: (V,) each vote's annotator index t.
            x: (V, D) each vote's item features, then its own if the model takes them.
            effect: (G, 1) the grid of u; a single 0 unless ``item_effect`` is set.

        Returns:
            A distribution whose batch shape broadcasts to (K, G, V).
        """

    def misled(self, params: Params) -> Tensor | None:
        """The chance, of shape () or (K,), that an item misleads every annotator at once.

        Such an item appears to be of a class drawn afresh from p(z | x), and ``vote`` gets
        that apparent class as its ``truth``. None, the default, means that it never happens.
        """
        return None

    def link(
        self, params: Params, consensus: Tensor, effect: Tensor, prior: Tensor
    ) -> Distribution | None:
        """p(z | c, u, x), for a crowd that agrees on a class c which need not be the truth z.

        With a link, the truth model describes c, ``vote`` gets c as its ``truth``, and only gold
        labels bear on the link's parameters. It takes the place of `misled`.

        Args:
            consensus: (K, 1, 1) every class index c.
            effect: (G, 1) the grid of u.
            prior: (N, K) each item's log p(c | x).

        Returns:
            A distribution whose batch shape broadcasts to (K, G, N), or None for z = c.
        """
        return None


@dataclass(frozen=True)
class LabelModel:
    """A truth model and an annotator model: p(votes | x) = Σ_z p(z | x) Π_t p(y_t | z, x, t)."""

    truth: TruthModel
    annotators: AnnotatorModel


def one_hot(truth: Tensor) -> Tensor:
    """Turn ``vote``'s class indices (K, 1, 1) into indicators (K, 1, 1, K)."""
    return torch.eye(len(truth))[truth]


def noisy_label(truth: Tensor, logit: Tensor) -> Distribution:
    """A vote that is right with probability sigmoid(logit), and otherwise any wrong class."""
    return dist.Categorical(logits=one_hot(truth) * (logit + math.log(len(truth) - 1))[..., None])
