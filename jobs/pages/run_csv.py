"""A search of the history as CSV, for a spreadsheet."""

import csv
import io
from collections.abc import Iterator
from datetime import datetime, tzinfo

from jobs.engine.pauses import bring_up_to_date
from jobs.models import Run
from jobs.pages.run_search import RunSearch

STORED = (
    *("id", "job", "state", "reason", "attempt", "cause", "node", "code", "count"),
    *("scheduled_for", "started_at", "finished_at", "task"),
)
COLUMNS = (*STORED, "lateness_seconds", "duration_seconds", "time_zone")
RUNS_PER_QUERY = 2000


def lines(history: RunSearch, zone: tzinfo) -> Iterator[str]:
    """The zone is passed in because the request's own is gone by the time the reply streams."""
    yield "\N{BYTE ORDER MARK}" + ",".join(COLUMNS) + "\r\n"  # Excel needs it to read UTF-8.
    cursor = None
    while True:
        runs, cursor = history.page(cursor, RUNS_PER_QUERY)
        bring_up_to_date(runs)
        csv.writer(text := io.StringIO()).writerows(_row(run, zone) for run in runs)
        yield text.getvalue()
        if not cursor:
            return


def _row(run: Run, zone: tzinfo) -> list[object]:
    return [
        *(_cell(getattr(run, column), zone) for column in STORED),
        _seconds(run.due_at, run.started_at),
        _seconds(run.started_at, run.finished_at),
        zone,
    ]


def _seconds(start: datetime | None, end: datetime | None) -> str:
    return f"{(end - start).total_seconds():.3f}" if start and end else ""


def _cell(value: object, zone: tzinfo) -> object:
    if isinstance(value, datetime):
        return value.astimezone(zone).isoformat()
    if value is None or isinstance(value, int):
        return value
    # A spreadsheet would take these for a formula.
    return f"'{value}" if str(value).lstrip().startswith(("=", "+", "-", "@")) else value
