import io
import sys
import time

import click
import pytest

from dtal import progress
from dtal.cli import main, options


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        deadline = time.monotonic() + 10
        while text not in self.getvalue():
            assert time.monotonic() < deadline, self.getvalue()
            time.sleep(0.01)

    def screen(self):
        """The lines that stay, once each return has written over what stood there."""
        lines = []
        for line in self.getvalue().split("\n"):
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            lines.append(shown.rstrip())
        return lines


@pytest.fixture
def run(monkeypatch):
    def command(body, stream, delay=0.1):
        monkeypatch.setattr(progress, "DELAY", delay)
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setitem(main.commands, "slow", click.Command("slow", callback=body))
        main(["slow"], standalone_mode=False)

    return command


def test_a_wait_outside_any_step_shows_and_leaves_only_the_messages(run):
    terminal = Terminal()

    def body():
        terminal.wait_for("working: ")
        options.say("Done.", err=True)

    run(body, terminal)
    assert terminal.screen() == ["Done.", ""]


def test_short_steps_add_up(run):
    terminal = Terminal()

    def body():
        for _ in range(200):
            with progress.working("reading"):
                time.sleep(0.05)
            if "reading: " in terminal.getvalue():
                return

    run(body, terminal, delay=0.5)
    assert "reading: " in terminal.getvalue()


def test_the_outermost_step_names_the_line(run):
    terminal = Terminal()

    def body():
        for step in progress.counted([1, 2], "plan"):
            with progress.working("fitting"):
                terminal.wait_for(f"plan {step} of 2: ")

    run(body, terminal)
    assert "fitting" not in terminal.getvalue()
    assert terminal.screen() == [""]


@pytest.mark.parametrize(("stream", "delay"), [(io.StringIO, 0.1), (Terminal, 60)])
def test_a_pipe_or_a_short_wait_shows_nothing(run, stream, delay):
    written = stream()
    run(lambda: time.sleep(0.4), written, delay)
    assert written.getvalue() == ""
