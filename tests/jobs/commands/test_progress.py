import io
import sys

import pytest

from jobs.management import progress
from jobs.management.progress import working
from tests.rig.waiting import wait_for


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")


def test_a_terminal_is_shown_the_outermost_work_and_then_gets_its_cursor_back(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())

    with working("Reading [bold]\x1b[2J", total=4) as work, working("Inner"):
        wait_for(lambda: "Reading [bold]\\x1b[2J" in terminal.getvalue(), "it is shown as text")
        work.doing, work.done = "Saving", 3
        wait_for(lambda: "75%" in terminal.getvalue().rpartition("Saving")[2], "it moves on")

    assert "Inner" not in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[?25h\r\x1b[1A\x1b[2K")


def test_a_pipe_is_shown_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", pipe := io.StringIO())
    with working("Reading"):
        pass
    assert not pipe.getvalue()
