"""Writing how runs ended, and what they have printed so far."""

from collections.abc import Sequence

from django.db import IntegrityError, OperationalError, connection

from cluster.database.statements import brief_transaction
from cluster.runner.postgres.claims import start_one
from cluster.runner.postgres.database_thread import is_contention
from cluster.runner.postgres.next_step import may_claim
from cluster.runner.postgres.ownership import take_back
from cluster.runner.store import SHARED_FIELDS, PartialOutput
from jobs.actions.base import Lane, app_of
from jobs.engine.finishing import finish, lock_for_finishing
from jobs.engine.results import Result
from jobs.engine.sql import News, announce, execute
from jobs.engine.workflows import open_workflows
from jobs.engine.workflows.handover import Handed, Offer
from jobs.models import State

# A run that awaits its result needs no node. Its `finished_at` here is when it times out.
AWAIT_RESULT = """
UPDATE jobs_run run
SET owner = NULL, reservation = NULL, awaits_until = result.finished_at,
    started_at = greatest(result.started_at, run.started_at),
    command = result.command, code = result.code, output = result.output
FROM json_populate_recordset(NULL::jobs_run, %s) result
WHERE run.id = result.id AND run.owner = result.owner AND run.finished_at IS NULL
RETURNING run.id
"""
# A main database that has been replaced knows none of the newer runs. It can't commit a write, so
# with one in the transaction, its "no such run" is never believed.
WRITE_SOMETHING = "SELECT pg_logical_emit_message(true, 'tickwell', '')"
LONGEST_LOCK_WAIT = "50ms"  # Every other result waits meanwhile.
OPENING = "SELECT set_config('lock_timeout', %(wait)s, true), EXISTS ({may_claim})"
WRITE_OUTPUT = """
UPDATE jobs_run run SET command = news.command, output = news.output, reservation = NULL
FROM json_populate_recordset(NULL::jobs_run, %s) news
WHERE run.id = news.id AND run.owner = news.owner AND run.finished_at IS NULL
"""


def _settle(results: Sequence[Result], offer: Offer | None = None) -> set[int]:
    going_on = [result for result in results if result.state == State.RUNNING]
    awaiting = execute(AWAIT_RESULT, [result for result in going_on if not result.opens_workflow])
    parents = [result for result in going_on if result.opens_workflow]
    ended = finish(
        [r for r in results if r.state != State.RUNNING] + open_workflows(parents, offer), offer
    )
    return ended | {run_id for (run_id,) in awaiting} | {parent.id for parent in parents}


def record(results: Sequence[Result], offer: Offer | None = None) -> set[int]:
    """Gives the runs that were left out, since ending them would mean waiting for a lock."""
    for checks_locks in (False, True):  # Checking costs more than recording, and is rarely needed.
        try:
            return _record(results, checks_locks, offer)
        except OperationalError as error:
            if not is_contention(error) or (checks_locks and len(results) > 1):
                raise
        except IntegrityError:  # Another node has just started a rival of a run that is taken here.
            if checks_locks:
                raise
        if offer:  # It was rolled back.
            offer.taken.clear()
            offer.chains.clear()
            offer.next_in_line.clear()
    return {result.id for result in results}


@brief_transaction()
def _record(results: Sequence[Result], checks_locks: bool, offer: Offer | None) -> set[int]:
    if not _begin(offer):
        offer = None
    locked = lock_for_finishing([result.id for result in results]) if checks_locks else set()
    ended = _settle([result for result in results if result.id not in locked], offer) | locked
    # A run that was not ended may have been declared lost while its node was silent.
    if late := [r for r in results if r.id not in ended and r.state != State.LOST]:
        take_back({result.id: result.owner for result in late}, have_ended=True)
        _settle(late)  # All of them: the dispatcher may have taken some back meanwhile.
        _execute(WRITE_SOMETHING)
    if offer:
        _start_next_in_line(offer)
    return locked


def _start_next_in_line(offer: Offer) -> None:
    """Start each on this node if it has room, and otherwise wake the nodes to claim it.

    Two kinds are always left to a claim. An app's run needs the app's latest definition, which only
    a claim brings. A workflow needs a reservation, to wait again if it is never opened.
    """
    is_any_left = False
    for run_id, lane in offer.next_in_line.items():
        has_room = offer.room.get(lane) and not app_of(lane) and lane != Lane.WORKFLOW
        if has_room and (claim := start_one(run_id, lane, offer.owner, offer.node)).runs:
            same = {name: getattr(claim.runs[0], name) for name in SHARED_FIELDS}
            offer.taken.append(Handed(**same, lane=lane, claim=claim))
            offer.room[lane] -= 1
        else:
            is_any_left = True
    if is_any_left:
        announce(News.RUNS)


def _begin(offer: Offer | None) -> bool:
    """Shorten the waits for locks. In the same round trip: whether its node may take runs."""
    with connection.cursor() as cursor:
        statement = OPENING.format(may_claim=may_claim() if offer else "SELECT WHERE false")
        cursor.execute(statement, {"wait": LONGEST_LOCK_WAIT, "id": offer.owner if offer else 0})
        return bool(cursor.fetchone()[1])


def _execute(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)


@brief_transaction()
def write_output(outputs: Sequence[PartialOutput], owner: int) -> None:
    execute(WRITE_OUTPUT, [output._asdict() | {"owner": owner} for output in outputs])
