"""What answers are worth because the draws disagree, and gold will tell them apart.

Votes cannot show how far a crowd's consensus is from the truth, so that doubt stays until experts
settle it, and it moves every label that rests on votes. So a vote that cannot change a label today
may still do so later.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dtal.data.labels import EXPERT, NO_GOLD, unpicked_gold
from dtal.decision.policy import State
from dtal.decision.runs import best_rate
from dtal.inference.belief import Belief

_PRIOR_GOLD = 5  # about how many gold labels the prior is worth


@dataclass(frozen=True, eq=False)
class Calibration:
    """The pool's gain (N,) from each expert's answers, when ``known`` labels are in hand.

    Attributes:
        apart: (N, K) for each true class, the loss of an item's second label less its first's.
        spread: (N,) the standard deviation over the draws of that margin's expected value.
    """

    gains: dict[str, np.ndarray]
    known: int
    waiting: int
    apart: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, belief: Belief, state: State) -> "Calibration":
        """Each item's margin between its two best labels is taken as Gaussian over the draws.

        An answer moves the margin by regression, and the move is worth half its variance times the
        density at a margin of 0.
        """
        data, draws = state.data, belief.probabilities
        by_class = draws.transpose(2, 0, 1)
        risks = state.loss.T @ by_class.mean(axis=1)
        best = risks.argmin(axis=0)
        risks[best, np.arange(len(best))] = np.inf
        apart = state.loss.take(risks.argmin(axis=0), axis=1) - state.loss.take(best, axis=1)
        margins = np.einsum("zsn,zn->sn", by_class, apart)
        centre = margins.mean(axis=0)
        margins -= centre
        spread = np.sqrt(np.einsum("sn,sn->n", margins, margins) / len(draws)) + 1e-9
        density = np.exp(-0.5 * (centre / spread) ** 2) / (spread * np.sqrt(2 * np.pi))
        if data.features is None:  # items with no vote are all alike, and a vote is cheaper
            density *= data.vote_counts > 0
        stakes = (margins * (density / 2)) @ margins.T

        def gains(answers: np.ndarray) -> np.ndarray:
            rows = answers.transpose(2, 0, 1)
            # The margins are centred, so the answers need not be.
            moving = rows[:1] if len(rows) == 2 else rows  # two answers move them equally far
            each = np.einsum("ysn,ysn->yn", stakes @ moving, moving) / (rows.mean(axis=1) + 1e-12)
            return each.sum(axis=0).clip(min=0) / len(answers) ** 2

        stated = [] if data.panel is None else data.panel["accuracy"].dropna().index.tolist()
        each = {EXPERT: gains(draws)}
        for who in (str(a.name) for a in state.prices.annotators if str(a.name) in stated):
            each[who] = gains(np.einsum("snz,snzy->sny", draws, belief.outcomes(who)))
        known = (unpicked_gold(data) != NO_GOLD).sum()
        if stated:
            known += data.annotators.astype(str).isin(stated)[data.annotator].sum()
        waiting = sum(query.who in each for query in state.pending)
        return cls(each, _PRIOR_GOLD + known, waiting, apart.T, spread)

    def credit(self, who: str, items: np.ndarray, asked: int) -> np.ndarray:
        """The gain from answers on these items, after ``asked`` more questions to experts."""
        return self.gains[who][items] * (self.known / (self.known + self.waiting + asked)) ** 2


def hedge(apart: np.ndarray, spread: np.ndarray, room: np.ndarray, *runs: np.ndarray) -> np.ndarray:
    """(N,) a vote's `best_rate` if labels are chosen once the doubt about the crowd is settled.

    Under a wide gap no run may change a label today, and then only the expert would seem to help.
    ``apart`` and ``spread`` are a `Calibration`'s.
    """

    def risk(joint: np.ndarray) -> np.ndarray:
        """Beside the first label's, of taking the second when the margin turns out below 0."""
        margin = (joint * apart.T).sum(axis=-2)
        doubt = (joint.sum(axis=-2) + 1e-30) * spread
        z = margin / doubt
        return margin * ndtr(-z) - doubt * np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)

    rate = best_rate(runs, risk, room)
    return np.where(rate > 1e-12, rate, 0.0)
