"""Acquisition rules: each item's gain (N,) from one more answer by ``who``.

``loss`` is the (K, K) matrix of `Loss.table`, indexed [true class, label].
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import entr

from dtal.errors import InputError, ModelError, listing
from dtal.inference.belief import Belief

Rule = Callable[[Belief, Any, np.ndarray], Any]


def loss_reduction(belief: Belief, who: Any, loss: np.ndarray) -> np.ndarray:
    """The expected fall in the least expected loss of the item's label."""
    return loss_reductions(belief.ahead(who), loss)[:, 0]


def information_gain(belief: Belief, who: Any, loss: np.ndarray) -> np.ndarray:
    """BALD: the answer's mutual information, in nats, with the item's class and the parameters."""
    chances, outcomes = belief.probabilities, belief.outcomes(who)
    overall = np.einsum("snz,snzy->ny", chances, outcomes) / len(chances)
    noise = np.einsum("snz,snzy->n", chances, entr(outcomes)) / len(chances)
    return np.maximum(entr(overall).sum(axis=1) - noise, 0)


def uncertainty(belief: Belief, who: Any, loss: np.ndarray) -> np.ndarray:
    """The entropy of the item's class, whoever is asked."""
    return entr(belief.probabilities.mean(axis=0)).sum(axis=1)


RULES: dict[str, Rule] = {
    "loss-reduction": loss_reduction,
    "information-gain": information_gain,
    "uncertainty": uncertainty,
}


def loss_reductions(runs: Sequence[np.ndarray], loss: np.ndarray) -> np.ndarray:
    """(N, runs) `loss_reduction` by the next 1, 2, ... answers together, from `Belief.ahead`."""
    now = (loss.T @ runs[0].T.sum(axis=0)).min(axis=0)
    gains = np.array([now - (loss.T @ joint.T).min(axis=1).sum(axis=0) for joint in runs]).T
    return np.where(gains > 1e-12, gains, 0.0)


def resolve_rule(rule: str | Rule | None) -> Rule:
    """The function that a user's ``acquisition`` argument stands for."""
    if rule is None:
        return loss_reduction
    if callable(rule):
        return rule
    if not isinstance(rule, str) or rule not in RULES:
        raise InputError(
            f"There is no acquisition rule {rule!r}. Choose from {listing(RULES)}, "
            "or give a function of (belief, who, loss)."
        )
    return RULES[rule]


def gains_by(rule: Rule, belief: Belief, who: str, loss: np.ndarray) -> np.ndarray:
    """Call a rule, and hold its result to the contract."""
    result, size = rule(belief, who, loss.copy()), len(belief.items)
    try:
        gains = np.asarray(result, dtype=float)
    except (TypeError, ValueError):
        gains = np.empty(0)
    if gains.shape != (size,) or not np.isfinite(gains).all():
        found = "NaN or infinity" if gains.shape == (size,) else f"the shape {gains.shape}"
        raise ModelError(
            f"The acquisition rule {getattr(rule, '__name__', rule)} must return one finite gain "
            f"for each item, of shape ({size},), but for {who!r} it gave {found}."
        )
    return gains
