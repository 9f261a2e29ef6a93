"""The append-only record of questions, answers and costs, and the rules for adding to it."""

import json
import math
import zlib
from array import array
from collections import Counter
from collections.abc import Collection, Iterable
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dtal.campaign.opinions import Opinions
from dtal.data.labels import ANYONE, EXPERT, NO_GOLD, source_of
from dtal.decision.policy import Query
from dtal.decision.prices import Prices

SKIP = -1
_ON_ITEMS = ("ask", "answer", "correct", "skip", "cancel")
_ON_JOB = ("budget", "audit", "target", "survey")


class Event(NamedTuple):
    """One line of the ledger.

    Attributes:
        kind: one of `_ON_ITEMS` or `_ON_JOB`.
        item, label: positions in the pool and in the classes and other answers, or -1.
        amount: the new budget, the price that a question reserves, or an answer's cost.
        question: the number of the question that is asked or closed, or 0.
        note: JSON. A sample's design; an answer's expert, vote features and whether it is a
            ruling; or what the policy was asked for, on the first question of its batch.
    """

    kind: str
    item: int = -1
    who: str = ""
    label: int = -1
    amount: float = 0.0
    question: int = 0
    weight: float = 1.0
    note: str = ""

    def details(self) -> dict[str, Any]:
        return json.loads(self.note) if self.note else {}

    @property
    def starts_batch(self) -> bool:
        return self.kind == "ask" and self.note.startswith('{"batch"')

    def check(self, items: int, options: int) -> None:
        """Raise a ValueError for a line that dtal cannot have written."""
        has_item, has_label = self.kind in _ON_ITEMS, self.kind in ("answer", "correct")
        if not (
            (has_item or self.kind in _ON_JOB)
            and (0 <= self.item < items and self.who.strip() if has_item else self.item == -1)
            and (0 <= self.label < options if has_label else self.label == -1)
            and 0 <= self.amount < math.inf
        ):
            raise ValueError(self)


def addressee(question: Event) -> str:
    """The annotator as a question file has it. A number tells apart those who give no name."""
    numbered = question.who == ANYONE or (question.who == EXPERT and "again" in question.details())
    return f"{question.who}#{question.question}" if numbered else question.who


class Answer(NamedTuple):
    """What someone said about an item: an index among the options, or `SKIP`.

    Attributes:
        name: which expert it was, if that is known.
        values: the vote's features by name.
        cost: what it really cost, if that was not its price.
    """

    item: int
    who: str
    label: int
    name: str = ""
    values: tuple[tuple[str, float], ...] = ()
    cost: float | None = None

    def event(
        self, kind: str, amount: float = 0.0, question: int = 0, ruling: bool = False
    ) -> Event:
        values = {} if self.who == EXPERT else dict(self.values)
        more = {"by": self.name, "values": values, "ruling": ruling}
        note = json.dumps({k: v for k, v in more.items() if v}) if any(more.values()) else ""
        return Event(kind, self.item, self.who, self.label, amount, question, note=note)


@cache
def exact(amount: float) -> Fraction:
    """Money as the decimal that the user typed, so that ten times 0.1 is 1."""
    return Fraction(repr(float(amount)))


class Ledger:
    """The events, and what follows from them.

    Attributes:
        pending: the open questions by number.
        gold: the label of each item on which the experts agree.
        gold_weights: for the same items, the inverse of the chance that each was asked about.
        starting_gold: the items that had gold before the first question.
        annotators: each annotator's index, in order of first appearance.
        vote_items, vote_annotators, vote_labels: the current votes.
        vote_values: for each vote feature, its value by the vote's row.
        latest: the last event of each kind that concerns the whole job.
    """

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events: list[Event] = []
        self.budget = self.spent = self.reserved = Fraction(0)
        self.asked = 0
        self.pending: dict[int, Event] = {}
        self.skipped: set[tuple[int, str]] = set()
        self.weights: dict[int, float] = {}
        self.gold: dict[int, int] = {}
        self.gold_weights: dict[int, float] = {}
        self.starting_gold: set[int] = set()
        self.annotators: dict[str, int] = {}
        self.vote_items, self.vote_annotators, self.vote_labels = (array("q") for _ in range(3))
        self.vote_values: dict[str, dict[int, float]] = {}
        self.opinions = Opinions()
        self.latest: dict[str, Event] = {}
        self._sums = [0]
        self._row: dict[tuple[int, str], int] = {}
        self._open: dict[int, list[int]] = {}
        self._said: set[tuple[Any, ...]] = set()
        for event in events:
            self.record(event)

    @property
    def available(self) -> Fraction:
        """The money that is neither spent nor reserved."""
        return max(self.budget - self.spent - self.reserved, Fraction(0))

    def record(self, event: Event) -> None:
        self.events.append(event)
        if event.kind in _ON_JOB:
            self.latest[event.kind] = event
        if event.kind == "budget":
            self.budget = exact(event.amount)
        elif event.kind == "ask":
            self.asked = event.question
            self.pending[event.question] = event
            self._open.setdefault(event.item, []).append(event.question)
            self.reserved += exact(event.amount)
        elif event.question:
            question = self.pending.pop(event.question)
            self._open[question.item].remove(event.question)
            self.reserved -= exact(question.amount)
            if event.kind == "answer":
                self.weights[event.item] = question.weight
                if event.who == EXPERT:
                    self.gold_weights.setdefault(event.item, question.weight)
            elif event.kind == "skip":
                self.skipped.add((event.item, question.who))
        if event.kind in ("answer", "correct", "skip"):
            more = event.details()
            self._said.add((event.item, event.who, event.label, more.get("by", "")))
            if event.kind != "skip":
                self.spent += exact(event.amount) if event.amount else 0
                (self._store_gold if event.who == EXPERT else self._store_vote)(event, more)

    def _store_gold(self, event: Event, more: dict[str, Any]) -> None:
        item, ruling = event.item, more.get("ruling", False)
        if self.opinions.add(item, more.get("by", ""), event.label, ruling) is None:
            self.gold.pop(item, None)
            self.gold_weights.pop(item, None)
        else:
            self.gold[item] = event.label
            self.gold_weights.setdefault(item, 1.0)
            if not self.asked:
                self.starting_gold.add(item)

    def _store_vote(self, event: Event, more: dict[str, Any]) -> None:
        row = self._row.setdefault((event.item, event.who), len(self.vote_items))
        if row < len(self.vote_items):
            self.vote_labels[row] = event.label
        else:
            slot = self.annotators.setdefault(source_of(event.who), len(self.annotators))
            self.vote_items.append(event.item)
            self.vote_annotators.append(slot)
            self.vote_labels.append(event.label)
        for name, value in more.get("values", {}).items():
            self.vote_values.setdefault(name, {})[row] = value

    def checksum(self, end: int) -> tuple[int, int]:
        """Stands for the first ``end`` events."""
        for event in self.events[len(self._sums) - 1 : end]:
            line = *event[:4], float(event.amount), event.question, float(event.weight), event.note
            self._sums.append(zlib.crc32(ascii(line).encode(), self._sums[-1]))
        return end, self._sums[end]

    def spent_by_tier(self) -> dict[str, float]:
        paid = [event for event in self.events if event.kind == "answer" and event.who == EXPERT]
        expert = sum(exact(event.amount) for event in paid)
        return {"crowd": float(self.spent - expert), "expert": float(expert)}

    def current(self, item: int, who: str, name: str = "") -> int | None:
        """The label that ``who`` now stands by, if they gave one."""
        if who == EXPERT:
            return self.opinions.given.get(item, {}).get(name)
        row = self._row.get((item, who))
        return None if row is None else self.vote_labels[row]

    def ask(self, queries: Iterable[Query], prices: Prices, note: str = "") -> list[Event]:
        """Open the questions that the budget covers, and reserve their prices.

        The first of them gets the ``note``.
        """
        opened: list[Event] = []
        for item, who, weight in queries:
            if exact(price := float(prices.of(who))) <= self.available:
                own = "" if opened else note
                opened.append(
                    Event("ask", int(item), str(who), -1, price, self.asked + 1, weight, own)
                )
                self.record(opened[-1])
        return opened

    def awaiting_expert(self) -> set[int]:
        """The items that have an open question to the expert."""
        return {question.item for question in self.pending.values() if question.who == EXPERT}

    def gold_array(self, items: int) -> np.ndarray:
        """(N,) each item's gold label, or `NO_GOLD`."""
        gold = np.full(items, NO_GOLD)
        gold[list(self.gold)] = list(self.gold.values())
        return gold

    def awaiting_ruling(self, declined: Collection[tuple[int, str]] = ()) -> list[int]:
        """The items on which experts disagree, and that have not been put to them again."""
        return [
            item
            for item in self.opinions.conflicts()
            if not self._question(item, EXPERT)
            and not any((item, EXPERT) in barred for barred in (self.skipped, declined))
        ]

    def ask_rulings(
        self, count: int, prices: Prices, declined: Collection[tuple[int, str]] = ()
    ) -> list[Event]:
        opened = []
        for item in self.awaiting_ruling(declined)[:count]:
            # If an unnamed expert has spoken, their old row must not pass for the ruling.
            note = '{"again": true}' if "" in self.opinions.given[item] else ""
            opened += self.ask([Query(item, EXPERT)], prices, note)
        return opened

    def cancel(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            question = self.pending[number]
            self.record(Event("cancel", question.item, question.who, question=number))

    def tell(
        self, answers: Iterable[Answer], prices: Prices, free: bool = False, correct: bool = False
    ) -> Counter[str]:
        """Record answers, and count them as new, unasked, corrected, repeated or skipped.

        An answer that was told before is a repeat even if it has been corrected since, so an
        old file cannot undo a correction. With ``correct``, it becomes current again.
        """
        counts: Counter[str] = Counter()
        answers = list(answers)
        last = {(a.item, a.who, a.name): a.label for a in answers if a.label != SKIP}
        known = {answer[:4] for answer in answers if answer[:4] in self._said}
        for answer in answers:
            item, who, label, name = answer[:4]
            stale = answer[:4] in self._said
            if stale and label == last.get((item, who, name)):
                stale = answer[:4] in known and not correct
            number, (held, ruling) = self._question(item, who), self._held(answer, correct)
            if stale or label == held or (label == SKIP and held is not None):
                counts["repeated"] += 1
            elif held is not None:
                self.record(answer.event("correct", ruling=ruling))
                counts["corrected"] += 1
            elif label == SKIP:
                self.record(answer.event("skip", question=number))
                counts["skipped"] += 1
            else:
                price = self.pending[number].amount if number else prices.of(who)
                price = price if answer.cost is None else answer.cost
                self.record(answer.event("answer", 0.0 if free else price, number, ruling))
                counts["new"] += 1
                counts["unasked"] += not number
        return counts

    def _held(self, answer: Answer, correct: bool) -> tuple[int | None, bool]:
        """The label that an answer repeats or corrects, if any, and whether it is a ruling.

        A ruling replaces what other experts said. It is the answer to a question about their
        conflict, a deliberate correction, or the word of the expert with no name.
        """
        item, who, label, name = answer[:4]
        own, others = self.current(item, who, name), self.opinions.standing.get(item, {})
        if who != EXPERT or not others:
            return own, False
        if item not in self.gold:  # in conflict
            if self._question(item, who):
                return None, True
            ruling = correct or not name or name.startswith("#")
            return SKIP - 1 if ruling and own is not None else own, ruling
        if not name or (label == self.gold[item] and set(others) == {""}):
            return self.gold[item], set(others) != {name}  # as if the name had been filled in since
        if correct and label != self.gold[item]:
            return self.gold[item], True
        return own, False

    def _question(self, item: int, who: str) -> int:
        """The open question that an answer closes: its own, else the oldest to the crowd."""
        waiting = [self.pending[number] for number in self._open.get(item, ())]
        own = [q for q in waiting if who in (q.who, f"{q.who}#{q.question}")]
        crowd = [q for q in waiting if q.who == ANYONE and who != EXPERT]
        return next((question.question for question in own + crowd), 0)
