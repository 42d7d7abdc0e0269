"""Writing how runs ended, and what they have printed so far."""

from collections.abc import Sequence

from django.db import connection

from cluster.database.statements import brief_transaction
from cluster.runner.postgres.ownership import take_back
from cluster.runner.store import PartialOutput
from jobs.engine.finishing import Result, finish
from jobs.engine.sql import execute
from jobs.models import State

# A run that awaits its result needs no node. Its `finished_at` here is when it times out.
AWAIT_RESULT = """
UPDATE jobs_run run
SET owner = NULL, awaits_until = result.finished_at,
    started_at = greatest(result.started_at, run.started_at),
    command = result.command, code = result.code, output = result.output
FROM json_populate_recordset(NULL::jobs_run, %s) result
WHERE run.id = result.id AND run.owner = result.owner AND run.finished_at IS NULL
RETURNING run.id
"""
# A main database that has been replaced knows none of the newer runs. It can't commit a write, so
# with one in the transaction, its "no such run" is never believed.
WRITE_SOMETHING = "SELECT pg_logical_emit_message(true, 'tickwell', '')"
SHOW_PROGRESS = """
UPDATE jobs_run run SET command = news.command, output = news.output
FROM json_populate_recordset(NULL::jobs_run, %s) news
WHERE run.id = news.id AND run.owner = news.owner AND run.finished_at IS NULL
"""


def _settle(results: Sequence[Result]) -> set[int]:
    opened = execute(AWAIT_RESULT, [result for result in results if result.state == State.RUNNING])
    ended = finish([result for result in results if result.state != State.RUNNING])
    return ended | {run_id for (run_id,) in opened}


@brief_transaction()
def record(results: Sequence[Result]) -> None:
    ended = _settle(results)
    # A run that was not ended may have been declared lost while its node was silent.
    if late := [r for r in results if r.id not in ended and r.state != State.LOST]:
        taken = take_back({result.id: result.owner for result in late}, have_ended=True)
        _settle([result for result in late if result.id in taken])
        with connection.cursor() as cursor:
            cursor.execute(WRITE_SOMETHING)


@brief_transaction()
def show_progress(outputs: Sequence[PartialOutput], owner: int) -> None:
    execute(SHOW_PROGRESS, [output._asdict() | {"owner": owner} for output in outputs])
