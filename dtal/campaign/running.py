"""`Campaign.run`: call the user's functions until the budget or the stopping rule ends the job."""

import math
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from tenacity import (
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_when_event_set,
    wait_random_exponential,
)
from tqdm.auto import tqdm

from dtal.campaign import asking, setup
from dtal.campaign.books import Books
from dtal.campaign.cache import Slot
from dtal.campaign.ledger import SKIP, Answer, Event, addressee, exact
from dtal.campaign.replies import answer_from
from dtal.data.labels import ANYONE, EXPERT
from dtal.decision.prices import Prices
from dtal.errors import DataWarning, InputError, listing, warn

Function = Callable[[pd.Series], Any]
_PATIENCE = 5  # failed questions in a row, after which an annotator is set aside
_LONGEST_WAIT = 30.0  # seconds between two tries
_GRACE = 5.0  # seconds that Ctrl-C waits for the calls under way, which are being paid for


class Runner:
    """One run. Functions are called in threads, and everything else happens in the caller's."""

    def __init__(
        self,
        books: Books,
        functions: Mapping[str, Function],
        workers: int,
        retries: int,
        backoff: float,
        timeout: float | None,
    ) -> None:
        if workers < 1 or retries < 0 or backoff < 0 or not (timeout is None or timeout > 0):
            raise InputError("A run needs workers and a timeout above 0, and no negative setting.")
        self.books, self.workers, self.timeout = books, workers, timeout or math.inf
        self.functions = _by_source(functions, books.settings.prices)
        self.stopping = threading.Event()
        self.retrying = Retrying(
            retry=retry_if_exception_type(Exception),
            stop=stop_after_attempt(retries + 1) | stop_when_event_set(self.stopping),
            wait=wait_random_exponential(backoff, _LONGEST_WAIT),
            reraise=True,
        )
        self.results: queue.Queue[tuple[Event, Answer | BaseException]] = queue.Queue()
        self.calls: dict[Event, float] = {}  # those under way, with their deadlines
        self.late: set[Event] = set()  # past their deadlines; their price stays reserved
        self.declined: set[tuple[int, str]] = set()
        self.counts: Counter[str] = Counter()
        self.streaks: Counter[str] = Counter()
        self.set_aside: dict[str, str] = {}
        self.errors: dict[str, str] = {}
        self.cost = exact(0)

    def run(self, batch: int, progress: bool) -> dict[str, Any]:
        if batch < 1:
            raise InputError(f"A batch has 1 or more questions, not {batch}.")
        with self.books.session(write=False):
            ledger = self.books.ledger
        self.bar = tqdm(
            total=float(ledger.budget),
            initial=float(ledger.spent),
            desc="spent",
            disable=not progress,
        )
        try:
            while self._round(batch):
                pass
        except BaseException:
            self.stopping.set()
            deadline = time.monotonic() + _GRACE
            while self.calls and time.monotonic() < deadline:
                self._collect(deadline, again=True)
            raise
        finally:
            self.stopping.set()
            self.bar.close()
        for who, error in self.errors.items():
            fate = "was set aside" if who in self.set_aside else "left some questions unanswered"
            warn(f"{who!r} {fate}. Its last failure: {error}", DataWarning)
        counts = {kind: self.counts[kind] for kind in ("answered", "skipped", "failed")}
        return counts | {"cost": float(self.cost), "set_aside": self.set_aside}

    def _round(self, batch: int) -> bool:
        """Work through the open questions, or new ones. False if there are none."""
        books, offered = self.books, self._offered()
        with books.session():
            questions = [
                q
                for q in books.ledger.pending.values()
                if q.who in self.functions and q not in self.late
            ]
            if not questions and offered is not None:
                questions = asking.ask(books, batch, offered, self.declined) or self._audit(
                    batch, offered
                )
            if not questions and self.late:
                books.ledger.cancel(
                    q.question for q in self.late if q.question in books.ledger.pending
                )
                self.late.clear()
                return True
            rows = books.todo(questions)
        waiting = deque(zip(questions, (row for _, row in rows.iterrows()), strict=True))
        while waiting or self.calls:
            while waiting and len(self.calls) < self.workers:
                self._start(*waiting.popleft())
            if self.calls:
                self._collect(min(self.calls.values()))
        return bool(questions)

    def _offered(self) -> Prices | None:
        prices, able = self.books.settings.prices, set(self.functions) - set(self.set_aside)
        if not able:
            return None
        return replace(
            prices,
            vote=prices.vote if ANYONE in able else None,
            expert=prices.expert if EXPERT in able else None,
            annotators=[a for a in prices.annotators if str(a.name) in able],
        )

    def _audit(self, batch: int, offered: Prices) -> list[Event]:
        """Open the audit of the campaign's target, once the policy has done its part."""
        books = self.books
        if books.settings.target_recall is None or offered.expert is None:
            return []
        view = books.view(books.loop())
        books.remember(Slot.LOOKED, view)
        if (audit := asking.proposed(books, view)) is None:
            return []
        quote = audit.quote(books.ledger, offered)
        if quote["price"] > books.ledger.available:
            return []
        if not self.bar.disable:
            self.bar.write("Opening the audit, for about {price:,.10g}.".format(**quote))
        books.ledger.record(audit.event())
        return asking.ask(books, batch, offered, self.declined)

    def _start(self, question: Event, row: pd.Series) -> None:
        ledger = self.books.ledger
        if question.question not in ledger.pending:
            return
        # Actual costs may have used up money that was reserved for this question.
        owed = sum(exact(q.amount) for q in (question, *self.calls, *self.late))
        if question.who in self.set_aside or ledger.spent + owed > ledger.budget:
            self._cancel(question)
            return
        self.calls[question] = time.monotonic() + self.timeout
        threading.Thread(target=self._call, args=(question, row), daemon=True).start()

    def _call(self, question: Event, row: pd.Series) -> None:
        def attempt() -> Answer:
            reply = self.functions[question.who](row.copy())
            return answer_from(reply, question, addressee(question), self.books.settings)

        try:
            self.results.put((question, self.retrying.copy()(attempt)))
        except BaseException as error:
            self.results.put((question, error))

    def _collect(self, deadline: float, again: bool = False) -> None:
        """Take in one result, or give up on the calls that are out of time."""
        try:
            question, result = self.results.get(
                timeout=min(max(deadline - time.monotonic(), 0), 0.5)
            )
        except queue.Empty:
            for question in [q for q, end in self.calls.items() if end <= time.monotonic()]:
                del self.calls[question]
                self.late.add(question)
                self._failed(question, f"no answer within {self.timeout:g} seconds")
            return
        was_late = question in self.late
        if question not in self.calls and not was_late:
            return
        if isinstance(result, Answer):
            try:
                self._store(question, result)
            except KeyboardInterrupt:  # storing it twice is harmless, and losing it is not
                self.results.put((question, result))
                raise
            self.counts["failed"] -= was_late
        self.calls.pop(question, None)
        self.late.discard(question)
        if isinstance(result, Exception) and not again:
            self._cancel(question)
            if not was_late:
                self._failed(question, repr(result))
        elif isinstance(result, BaseException) and not again:
            raise result

    def _store(self, question: Event, answer: Answer) -> None:
        books = self.books
        with books.session():
            ledger, before = books.ledger, books.ledger.spent
            ledger.tell([answer], books.settings.prices)
            if question.question in ledger.pending:  # it only repeated what was known
                ledger.cancel([question.question])
                self.declined.add((question.item, question.who))
            setup.check_size(ledger, books.settings, len(books.items))
        self.cost += ledger.spent - before
        self.counts["skipped" if answer.label == SKIP else "answered"] += 1
        self.streaks[question.who] = 0
        self.bar.update(min(float(ledger.spent), self.bar.total) - self.bar.n)

    def _cancel(self, question: Event) -> None:
        with self.books.session():
            self.books.ledger.cancel({question.question} & set(self.books.ledger.pending))

    def _failed(self, question: Event, error: str) -> None:
        who = question.who
        self.declined.add((question.item, who))
        self.counts["failed"] += 1
        self.streaks[who] += 1
        self.errors[who] = error
        if self.streaks[who] >= _PATIENCE:
            self.set_aside[who] = error


def _by_source(functions: Mapping[str, Function], prices: Prices) -> dict[str, Function]:
    known = [str(annotator.name) for annotator in prices.annotators]
    known += [
        who for who, price in ((ANYONE, prices.vote), (EXPERT, prices.expert)) if price is not None
    ]
    if (
        not isinstance(functions, Mapping)
        or not functions
        or not all(map(callable, functions.values()))
    ):
        raise InputError(f"Give a dict from any of {listing(known, 12)} to functions.")
    found = {
        ANYONE if who == "crowd" and who not in known else str(who): f
        for who, f in functions.items()
    }
    if unknown := set(found) - set(known):
        raise InputError(
            f"The campaign has no price for {listing(unknown)}. It can ask {listing(known, 12)}."
        )
    return found
