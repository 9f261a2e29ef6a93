"""What an expert's answer on one item is worth to the others, by telling the draws apart.

Votes cannot show how far a crowd's consensus is from the truth, so that doubt stays until experts
settle it, and it moves every label that rests on votes.
"""

from dataclasses import dataclass

import numpy as np

from dtal.data.labels import EXPERT, NO_GOLD
from dtal.decision.policy import State
from dtal.inference.belief import Belief

_PRIOR_GOLD = 5  # about how many gold labels the prior is worth


@dataclass(frozen=True, eq=False)
class Calibration:
    """The pool's gain (N,) from each expert's answers, when ``known`` labels are in hand."""

    gains: dict[str, np.ndarray]
    known: int
    waiting: int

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
            mean = rows.mean(axis=1)
            moves = rows - mean[:, None]
            each = np.einsum("ysn,ysn->yn", stakes @ moves, moves) / (mean + 1e-12)
            return each.sum(axis=0) / len(answers) ** 2

        stated = [] if data.panel is None else data.panel["accuracy"].dropna().index.tolist()
        each = {EXPERT: gains(draws)}
        for who in (str(a.name) for a in state.prices.annotators if str(a.name) in stated):
            each[who] = gains(np.einsum("snz,snzy->sny", draws, belief.outcomes(who)))
        known = (data.gold != NO_GOLD).sum()
        if stated:
            known += data.annotators.astype(str).isin(stated)[data.annotator].sum()
        return cls(each, _PRIOR_GOLD + known, sum(query.who in each for query in state.pending))

    def credit(self, who: str, items: np.ndarray, asked: int) -> np.ndarray:
        """The gain from answers on these items, after ``asked`` more questions to experts."""
        return self.gains[who][items] * (self.known / (self.known + self.waiting + asked)) ** 2
