"""Progress on standard error, for any wait of over two seconds in a terminal."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
DELAY = 2.0
_IDLE = "working"


class _Line:
    """The one line of progress. The outermost wait keeps its clock; the outermost step names it."""

    def __init__(self) -> None:
        self.owned, self.named, self.drawing = threading.Lock(), threading.Lock(), threading.Lock()
        self.bar: tqdm[None] | None = None
        self.text = _IDLE
        self.hidden = 0

    def tick(self, bar: "tqdm[None]", done: threading.Event) -> None:
        while not done.wait(0.25):
            with self.drawing:
                if not self.hidden and not done.is_set():
                    bar.set_description_str(self.text, refresh=False)
                    bar.update(0)


_LINE = _Line()


@contextmanager
def _first(lock: threading.Lock) -> Iterator[bool]:
    first = lock.acquire(blocking=False)
    try:
        yield first
    finally:
        if first:
            lock.release()


@contextmanager
def waiting() -> Iterator[None]:
    """Keep one clock for all the steps within, so that short ones and the time between add up."""
    with _first(_LINE.owned) as first:
        if not first:
            yield
            return
        form, done = "{desc}: {elapsed}", threading.Event()
        with tqdm(delay=DELAY, leave=False, disable=None, bar_format=form, miniters=0) as bar:
            _LINE.bar = bar
            if not bar.disable:
                threading.Thread(target=_LINE.tick, args=(bar, done), daemon=True).start()
            try:
                yield
            finally:
                with _LINE.drawing:
                    done.set()
                    _LINE.bar = None


@contextmanager
def aside() -> Iterator[None]:
    """Take the line away while something else writes to the terminal."""
    with _LINE.drawing:
        _LINE.hidden += 1
        if _LINE.bar is not None:
            _LINE.bar.clear()
    try:
        yield
    finally:
        with _LINE.drawing:
            _LINE.hidden -= 1


@contextmanager
def working(what: str) -> Iterator[bool]:
    """Show the time that a step of unknown length has taken. Gives whether it names the line."""
    with waiting(), _first(_LINE.named) as first:
        if first:
            _LINE.text = what
        try:
            yield first
        finally:
            if first:
                _LINE.text = _IDLE


def counted(steps: Iterable[T], what: str) -> Iterator[T]:
    steps = list(steps)
    with working(what) as named:
        for number, step in enumerate(steps, 1):
            if named:
                _LINE.text = f"{what} {number:,} of {len(steps):,}"
            yield step
