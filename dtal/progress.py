"""Progress on standard error, for any wait of over two seconds in a terminal."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
DELAY = 2.0


@dataclass(eq=False)
class _Step:
    text: str


class _Line:
    """The one line of progress. The outermost wait keeps its clock; the outermost step names it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.bar: tqdm[None] | None = None
        self.steps: list[_Step] = []
        self.hidden = 0

    def tick(self, bar: "tqdm[None]", done: threading.Event) -> None:
        while not done.wait(0.25):
            with self.lock:
                if not self.hidden and not done.is_set():
                    text = next((step.text for step in self.steps), "working")
                    bar.set_description_str(text, refresh=False)
                    bar.update(0)


_LINE = _Line()


@contextmanager
def waiting() -> Iterator[None]:
    """Keep one clock for all the steps within, so that short ones and the time between add up."""
    from tqdm import tqdm  # here, so that --help is quick

    with _LINE.lock:
        nested = _LINE.bar is not None
        if not nested:
            form = "{desc}: {elapsed}"
            _LINE.bar = bar = tqdm(
                delay=DELAY, leave=False, disable=None, bar_format=form, miniters=0
            )
    if nested:
        yield
        return
    done = threading.Event()
    try:
        if not bar.disable:
            threading.Thread(target=_LINE.tick, args=(bar, done), daemon=True).start()
        yield
    finally:
        done.set()
        with _LINE.lock:
            _LINE.bar = None
            bar.close()


@contextmanager
def aside() -> Iterator[None]:
    """Take the line away while something else writes to the terminal."""
    with _LINE.lock:
        _LINE.hidden += 1
        if _LINE.bar is not None:
            _LINE.bar.clear()
    try:
        yield
    finally:
        with _LINE.lock:
            _LINE.hidden -= 1


@contextmanager
def working(what: str) -> Iterator[_Step]:
    """Show the time that a step of unknown length has taken."""
    _LINE.steps.append(step := _Step(what))
    try:
        with waiting():
            yield step
    finally:
        _LINE.steps.remove(step)


def counted(steps: Iterable[T], what: str) -> Iterator[T]:
    steps = list(steps)
    with working(what) as shown:
        for number, step in enumerate(steps, 1):
            shown.text = f"{what} {number:,} of {len(steps):,}"
            yield step
