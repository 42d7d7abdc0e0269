"""Shows that long work is going on, if standard error is a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING

from jobs.management.terminal import printable

if TYPE_CHECKING:
    from rich.table import Table

QUIET_SECONDS = 0.5  # Quick work shows nothing, and so does not wait for rich to load.
FRAME_SECONDS = 0.1
_line = Lock()  # There is one line, and the outermost work has it.


class Work:
    """Set these at any time, from any thread. With a `total`, there is a bar and a percentage."""

    def __init__(self, doing: str, total: int | None) -> None:
        self.doing, self.total, self.done = doing, total, 0
        self.began = time.monotonic()


@contextmanager
def working(doing: str, total: int | None = None) -> Iterator[Work]:
    """The line is erased at the end. Print the outcome after the block, and nothing inside it."""
    work = Work(doing, total)
    if not (sys.stderr.isatty() and _line.acquire(blocking=False)):
        yield work
        return
    ended = Event()
    drawing = Thread(target=_draw, args=(work, ended), daemon=True)
    drawing.start()
    try:
        yield work
    finally:
        ended.set()
        drawing.join()
        _line.release()


def _draw(work: Work, ended: Event) -> None:
    if ended.wait(QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            live.update(_frame(work), refresh=True)
            if ended.wait(FRAME_SECONDS):
                return


def _frame(work: Work) -> "Table":
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    seconds, total = int(time.monotonic() - work.began), work.total or None
    share = f"{min(work.done / total, 1):.0%} " if total else ""
    line = Table.grid(padding=(0, 1))
    line.add_row(
        Text(printable(work.doing), no_wrap=True, overflow="ellipsis"),
        ProgressBar(total, work.done, width=24),
        f"{share}{seconds // 60}:{seconds % 60:02}",
    )
    return line
