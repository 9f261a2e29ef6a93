"""The rest of a job, played out in a world that is drawn from the belief.

The buyer sees only the answers. It goes by the mean belief and never refits, which is what makes a
rehearsal quick. Axes: S draws, N items, K classes, M further states, C contexts and A answers.
"""

from dataclasses import dataclass

import numpy as np

from dtal.inference.tallies import tallies

_DEPTH, _TALLIES = 4, 40
_STEP = 0.7  # a round buys what scores at least this share of the best


@dataclass(frozen=True, eq=False)
class Source:
    """Someone who can be asked.

    Attributes:
        table, context: (S, C, K, M, A) the chance of each answer, and (N,) each item's context.
        allowed: (N,) how many more answers they can give on each item.
        group: their group's number, α (S,) and answers so far (N, A), if they have one.
    """

    price: float
    is_expert: bool
    table: np.ndarray
    context: np.ndarray
    allowed: np.ndarray
    capacity: float = np.inf
    group: tuple[int, np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class Course:
    """What one world's purchases were, in order.

    Attributes:
        truth: (N,) the world's classes.
        item, price, is_expert, chances: (P,) and (P, K): each purchase, and the belief after it.
    """

    truth: np.ndarray
    item: np.ndarray
    price: np.ndarray
    is_expert: np.ndarray
    chances: np.ndarray


def _pick(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    total = chances.cumsum(axis=1)
    return (rng.random((len(total), 1)) * total[:, -1:] > total[:, :-1]).sum(axis=1)


class Rehearsal:
    """``states`` (S, N, K, M) are the belief now, and ``room`` (N,) the votes still allowed.

    With ``classes`` (worlds, N, K), the truth has those chances, which the buyer does not know.
    """

    def __init__(
        self,
        states: np.ndarray,
        sources: list[Source],
        room: np.ndarray,
        loss: np.ndarray,
        classes: np.ndarray | None = None,
    ) -> None:
        self.states, self.sources, self.room, self.loss = states, sources, room, loss
        self.classes = classes
        self.start = states.mean(axis=0)
        self._means = [source.table.mean(axis=0) for source in sources]
        self._runs = [
            _runs(m, s.allowed.max(initial=0)) for m, s in zip(self._means, sources, strict=True)
        ]

    def play(self, world: int, money: float, floor: float, rng: np.random.Generator) -> Course:
        """Buy by gain for price, until ``money`` is spent or no score is above ``floor``."""
        (size, k, _), draw = self.start.shape, world % len(self.states)
        states, everyone = self.states[draw], np.arange(size)
        truth = _pick(states.sum(axis=2) if self.classes is None else self.classes[world], rng)
        # A class that the model rules out leaves the votes as it expects them.
        rest = _pick(states[everyone, truth] + 1e-30 * states.sum(axis=1), rng)
        self._belief, self._room = self.start.copy(), self.room.copy()
        self._allowed = [source.allowed.copy() for source in self.sources]
        self._tallies = {s.group[0]: s.group[2] * 1.0 for s in self.sources if s.group is not None}
        left = np.array([source.capacity for source in self.sources])
        scores = self._scores(everyone)
        bought = [(everyone[:0], np.empty(0), np.empty(0, dtype=bool), np.empty((0, k)))]
        prices = np.array([source.price for source in self.sources])
        while len(prices):
            scores[:, (left < 1) | (prices > money)] = 0
            who, best = scores.argmax(axis=1), scores.max(axis=1)
            if best.max() <= floor:
                break
            rows = rng.permutation(np.flatnonzero(best > max(_STEP * best.max(), floor)))
            rows = rows[prices[who[rows]].cumsum() <= money]
            for index, source in enumerate(self.sources):
                own = rows[who[rows] == index][: int(min(left[index], size))]
                real = source.table[draw][source.context[own], truth[own], rest[own]]
                self._hear(index, own, real, draw, rng)
                left[index], money = left[index] - len(own), money - source.price * len(own)
                each = np.full(len(own), source.price), np.full(len(own), source.is_expert)
                bought.append((own, *each, self._belief[own].sum(axis=2)))
            scores[rows] = self._scores(rows)
        return Course(truth, *map(np.concatenate, zip(*bought, strict=True)))

    def _expected(self, index: int, rows: np.ndarray) -> np.ndarray:
        """(rows, K, M, A) the buyer's chances for a source's next answer."""
        source = self.sources[index]
        table = self._means[index][source.context[rows]]
        if source.group is not None:
            table = (
                source.group[1].mean() * table + self._tallies[source.group[0]][rows, None, None]
            )
            table /= table.sum(axis=3, keepdims=True)
        return table

    def _hear(
        self, index: int, rows: np.ndarray, real: np.ndarray, draw: int, rng: np.random.Generator
    ) -> None:
        source, group = self.sources[index], self.sources[index].group
        if group is not None:
            real = group[1][draw] * real + self._tallies[group[0]][rows]
        answers = _pick(real, rng)
        likelihood = self._expected(index, rows)[np.arange(len(rows)), :, :, answers]
        belief = self._belief[rows] * likelihood + 1e-300
        self._belief[rows] = belief / belief.sum(axis=(1, 2), keepdims=True)
        self._allowed[index][rows] -= 1
        self._room[rows] -= not source.is_expert
        if group is not None:
            self._tallies[group[0]][rows, answers] += 1

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        """(rows, sources) the best mean fall in expected loss over a run, for its price."""
        belief, scores = self._belief[rows], np.zeros((len(rows), len(self.sources)))
        now = (belief.sum(axis=2) @ self.loss).min(axis=1)
        for index, source in enumerate(self.sources):
            most, gain = self._allowed[index][rows], now
            if not source.is_expert:
                most = np.minimum(most, self._room[rows])
                table, lengths = self._runs[index]
                ahead = (
                    table[source.context[rows]]
                    if source.group is None
                    else self._expected(index, rows)
                )
                after = (self.loss.T @ (belief[:, :, None] @ ahead)[:, :, 0]).min(axis=1)
                runs = np.arange(1, lengths[-1] + 1)
                gains = (now[:, None] - after @ (lengths[:, None] == runs)) / runs
                gain = np.where(runs <= most[:, None], gains, 0).max(axis=1)
            scores[:, index] = gain * (most > 0) * (gain > 1e-9) / max(source.price, 1e-9)
        return scores


def _runs(table: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """(C, K, M, O) the chance of each tally of up to ``most`` answers, and (O,) its length."""
    counts, log_ways, _ = tallies(table.shape[-1], int(np.clip(most, 1, _DEPTH)), _TALLIES)
    return np.exp(np.log(np.maximum(table, 1e-300)) @ counts.T + log_ways), counts.sum(axis=1)
