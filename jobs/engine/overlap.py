"""The overlap policy, for clock slots that are due and have not started.

It discards a slot only if a run of its job was in the way. Slots also pile up when no node takes
them, as in an outage, and those are the misfire policy's. The two are told apart by the run that is
going or has just ended: any earlier one had the slots behind it judged at its own end.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, QuerySet, Subquery
from django.db.models.functions import Now

from jobs.engine import misfires
from jobs.engine.overdue import IS_READY_IN_JOB, earlier, same_job, unclaimed
from jobs.engine.sql import News, announce
from jobs.models import Cause, Run, State
from jobs.models.run import IS_RUNNING

STILL_RUNNING = "the previous run was still going (overlap: skip)"
# A slot that falls due between one run's end and the next one's start is behind them too.
BETWEEN_RUNS = timedelta(seconds=1)
MAY_REPLACE = (Cause.CLOCK, Cause.MANUAL, Cause.FOLLOWER, Cause.WEBHOOK)


class Busy(NamedTuple):
    """The columns of a run that say when it kept its job busy."""

    job_id: int
    trigger_id: int | None
    cause: str
    started_at: datetime
    finished_at: datetime | None

    def was_in_the_way(self, trigger_id: int | None, at: datetime, margin: timedelta) -> bool:
        # A slot that had not started when its own trigger's next fell due was late already.
        is_own = trigger_id == self.trigger_id and self.cause in (Cause.CLOCK, Cause.CATCH_UP)
        began = self.started_at if is_own else self.started_at - margin
        return began <= at and (self.finished_at is None or at <= self.finished_at + margin)


def busy(runs: QuerySet[Run]) -> list[Busy]:
    return [*map(Busy._make, runs.values_list(*Busy._fields))]


def skip_behind(due: QuerySet[Run], ended: Sequence[Busy]) -> None:
    """With `overlap: skip`, the slots that were due before these runs ended."""
    until = {run.job_id: run.finished_at for run in ended if run.finished_at}
    slots = due.filter(cause=Cause.CLOCK, job__overlap="skip", job__in=until)
    rows = slots.values_list("pk", "job_id", "due_at")
    if behind := [pk for pk, job_id, due_at in rows if due_at <= until[job_id]]:
        _discard(Run.objects.filter(pk__in=behind, state=State.WAITING), STILL_RUNNING, ended)


def skip_overlapping(due: QuerySet[Run], ended: Sequence[Busy] = ()) -> None:
    slots = due.filter(cause=Cause.CLOCK, exclusive=True)
    sibling = {"cause": Cause.CLOCK, "trigger": OuterRef("trigger")}
    later = same_job(
        IS_READY_IN_JOB, scheduled_for__gt=OuterRef("scheduled_for"), due_at__lte=Now(), **sibling
    )
    _discard(
        slots.filter(Exists(earlier(**sibling)), job__overlap="queue"),
        "an earlier slot was already waiting (overlap: queue)",
        ended,
    )
    _discard(
        slots.filter(Exists(same_job(IS_RUNNING)) | Exists(earlier()), job__overlap="skip"),
        STILL_RUNNING,
        ended,
    )
    _discard(
        slots.filter(Exists(later), job__overlap="replace"),
        "a later slot took its place (overlap: replace)",
        ended,
        at=Subquery(later.order_by("scheduled_for").values("due_at")[:1]),
    )


def _discard(
    slots: QuerySet[Run], reason: str, ended: Iterable[Busy], at: Subquery | None = None
) -> None:
    """`at` is when each became one too many, if not as it fell due."""
    locked = slots.select_for_update(skip_locked=True, of=("self",)).annotate(at=at or F("due_at"))
    rows = locked.values_list("at", *misfires.Slot._fields)
    if not (found := {misfires.Slot(*columns): instant for instant, *columns in rows}):
        return
    runs: dict[int, list[Busy]] = {slot.job_id: [] for slot in found}
    for run in (*ended, *busy(Run.objects.filter(IS_RUNNING, job__in=list(runs)))):
        runs.setdefault(run.job_id, []).append(run)

    def met_no_run(slot: misfires.Slot, margin: timedelta) -> bool:
        its_runs = runs[slot.job_id]
        return not any(run.was_in_the_way(slot.trigger_id, found[slot], margin) for run in its_runs)

    # If one of a trigger's slots clearly met no run, those that are in doubt go with it.
    held_up = {slot.trigger_id for slot in found if met_no_run(slot, BETWEEN_RUNS)}
    # So do those that join a pile which is still being worked off.
    if in_doubt := [s for s in found if s.trigger_id not in held_up and met_no_run(s, timedelta())]:
        waiting = Run.objects.filter(IS_READY_IN_JOB, job__in={slot.job_id for slot in in_doubt})
        held_up.update(waiting.filter(cause=Cause.CATCH_UP).values_list("trigger_id", flat=True))
    piled_up = {s for s in found if s.trigger_id in held_up and met_no_run(s, timedelta())}
    behind = Run.objects.filter(pk__in=[slot.id for slot in found if slot not in piled_up])
    behind.update(state=State.SKIPPED, reason=reason, finished_at=Now())
    if piled_up:
        misfires.judge(piled_up, past_threshold=False)


def replace_running(due: QuerySet[Run]) -> None:
    """Only something new replaces a run, and only once it is first in line."""
    successors = due.filter(
        ~Exists(earlier()),
        cause__in=MAY_REPLACE,
        job__overlap="replace",
    )
    running = Run.objects.filter(IS_RUNNING, job__in=successors.values("job"), stop_request="")
    if unclaimed(running.filter(parent=None)).update(
        stop_request="a newer run took its place (overlap: replace)"
    ):
        announce(News.RUNS)
