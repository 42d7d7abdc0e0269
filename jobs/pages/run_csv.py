"""A search of the history as CSV, for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from typing import Any

from jobs.actions.placeholders import as_text
from jobs.engine.pauses import bring_up_to_date
from jobs.models import Run
from jobs.pages.run_search import RunSearch
from jobs.queries.workflows import RowWithOutputs

STORED = (
    *("id", "job", "state", "reason", "attempt", "cause", "node", "code", "count"),
    *("scheduled_for", "started_at", "finished_at", "task"),
)
COLUMNS = (*STORED, "lateness_seconds", "duration_seconds", "time_zone", "version")
OF_A_CHILD = (
    *("id", "parent", "job", "step", "item", "state", "reason", "attempt", "node", "code"),
    *("started_at", "finished_at", "outputs"),
)
BYTE_ORDER_MARK = "\N{BYTE ORDER MARK}"  # Excel needs it to read UTF-8.
RUNS_PER_QUERY = 2000


def lines(history: RunSearch, zone: tzinfo) -> Iterator[str]:
    """The zone is passed in because the request's own is gone by the time the reply streams."""
    yield BYTE_ORDER_MARK + ",".join(COLUMNS) + "\r\n"
    cursor = None
    while True:
        runs, cursor = history.page(cursor, RUNS_PER_QUERY)
        bring_up_to_date(runs)
        csv.writer(text := io.StringIO()).writerows(_row(run, zone) for run in runs)
        yield text.getvalue()
        if not cursor:
            return


def lines_of_children(rows: Iterable[RowWithOutputs], zone: tzinfo) -> Iterator[str]:
    yield BYTE_ORDER_MARK + ",".join((*OF_A_CHILD, "duration_seconds", "time_zone")) + "\r\n"
    for row in rows:
        values: dict[str, Any] = dict(row)
        values["item"] = None if row["item"] is None else as_text(row["item"])
        values["outputs"] = as_text(row["outputs"]) if row["outputs"] else None
        cells = [_cell(values[column], zone) for column in OF_A_CHILD]
        csv.writer(text := io.StringIO()).writerow(
            [*cells, _seconds(row["started_at"], row["finished_at"]), zone]
        )
        yield text.getvalue()


def _row(run: Run, zone: tzinfo) -> list[object]:
    return [
        *(_cell(getattr(run, column), zone) for column in STORED),
        _seconds(run.due_at, run.started_at),
        _seconds(run.started_at, run.finished_at),
        zone,
        run.version,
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
