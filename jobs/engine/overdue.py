"""What becomes of clock slots that are due and have not started: pause and misfire."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import BooleanField, Exists, Func, IntegerField, OuterRef, Q, QuerySet
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Now
from django.db.models.lookups import Exact

from jobs.engine import misfires, planning
from jobs.engine.pool_waits import pool_waits
from jobs.engine.sql import update_each
from jobs.models import Cause, Run, State, Trigger
from jobs.models.app import EVERY_LANE
from jobs.models.run import IS_READY, IS_RUNNING

# A slot is not judged while a node may merely be on its way to it.
OVERDUE_AFTER = timedelta(seconds=1)
WAS_PAUSED = "it was paused before this could start"
IS_PAUSED = Q(trigger__active=False) | Q(job__held=True)  # An edit may have removed the trigger.
UNSTARTED = (State.WAITING, State.MISSED, State.SKIPPED)
# A long wait leaves a skipped row for each slot. Too many at once would time out on every try.
MOST_WITHDRAWN = 20_000
# Spelt so that only the index by job fits. Vacuum often finds no waiting run, and the planner then
# takes the other indexes of them for empty, and reads one whole for every row.
IS_READY_IN_JOB = Q(Exact(Cast("held", IntegerField()), 0), state=State.WAITING)
# The leader has found that the node to which it is pinned can't take it. Its job's other runs may
# go elsewhere, so it stands aside until the leader finds that node again.
AWAITS_ITS_NODE = ~Q(pinned_to="") & ~Q(reason="")


def due_by(instant: datetime | Combinable) -> QuerySet[Run]:
    in_a_lane = Func(
        "lane", template=f"%(expressions)s = ANY({EVERY_LANE})", output_field=BooleanField()
    )
    return Run.objects.filter(IS_READY, in_a_lane, due_at__lte=instant)


def same_job(*conditions: Q, **more: object) -> QuerySet[Run]:
    return Run.objects.filter(*conditions, job=OuterRef("job"), **more)


def earlier(now: datetime | Combinable | None = None, /, **more: object) -> QuerySet[Run]:
    """The due runs that go before the outer query's run."""
    this = OuterRef("scheduled_for")
    return same_job(
        IS_READY_IN_JOB,
        ~AWAITS_ITS_NODE,
        Q(scheduled_for__lt=this) | Q(pk__lt=OuterRef("pk")),
        scheduled_for__lte=this,
        due_at__lte=now or Now(),
        **more,
    )


def unclaimed(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Those that no node is claiming at this moment, now locked."""
    locked = runs.select_for_update(skip_locked=True, of=("self",))
    return Run.objects.filter(pk__in=list(locked.values_list("pk", flat=True)))


def skip(slots: QuerySet[Run], reason: str, state: State = State.SKIPPED) -> None:
    unclaimed(slots).update(state=state, reason=reason, finished_at=Now())


def skip_paused(due: QuerySet[Run], locked: Sequence[Trigger] = ()) -> None:
    """The slots of `locked` triggers are taken off their counts, as they will never run."""
    slots = unclaimed(due.filter(IS_PAUSED, cause__in=(Cause.CLOCK, Cause.CATCH_UP)))
    skipped = Counter(slots.values_list("trigger", flat=True))
    slots.update(state=State.SKIPPED, reason=WAS_PAUSED, finished_at=Now())
    if changed := [trigger for trigger in locked if trigger.pk in skipped]:
        for trigger in changed:
            trigger.planned -= min(trigger.planned, skipped[trigger.pk])
        update_each(changed, "planned")


def rewind_misfired(due: QuerySet[Run], now: datetime) -> bool:
    """Hand slots that waited too long back to the planner, which judges them as one stretch."""
    behind_a_run = Q(exclusive=True) & (
        Exists(same_job(IS_RUNNING)) | Exists(earlier().exclude(cause=Cause.CLOCK))
    )
    late = due.filter(cause=Cause.CLOCK, misfire_at__lte=now).exclude(behind_a_run)
    oldest = dict(late.order_by("-scheduled_for").values_list("trigger_id", "scheduled_for"))
    locked = Trigger.objects.select_for_update(skip_locked=True, no_key=True)
    triggers = list(locked.filter(pk__in=oldest, active=True)[: misfires.MOST_TRIGGERS])
    calendars = planning.calendars_for(triggers)
    by_instant: dict[datetime, list[Trigger]] = {}
    # The timetable can't give again the slots of these, nor those of a trigger that is gone.
    changed = oldest.keys() - Trigger.objects.filter(pk__in=oldest).values_list("pk", flat=True)
    for trigger in triggers:
        is_edited = trigger.edited_at and oldest[trigger.pk] <= trigger.edited_at
        if is_edited or trigger.fault_with(calendars):
            changed.add(trigger.pk)
        else:
            by_instant.setdefault(oldest[trigger.pk], []).append(trigger)
    waits = pool_waits(late) if by_instant else {}
    deadline, rewound = time.monotonic() + planning.BATCH_SECONDS, []
    for instant, alike in by_instant.items():
        changed |= _with_settled_slots(alike, instant, now)
        together = [trigger for trigger in alike if trigger.pk not in changed]
        while len(together) > 1 and _unstarted(together, instant)[MOST_WITHDRAWN:].exists():
            del together[len(together) // 2 :]
        planning.withdraw(_unstarted(together, instant), together)
        for trigger in together:
            trigger.next_at = instant
        rewound += together
        if time.monotonic() > deadline:
            break
    planning.plan(rewound, now, now, planning.BATCH_SECONDS, waits)
    if changed:
        misfires.judge(misfires.lock(late.filter(trigger__in=changed)), past_threshold=True)
    return bool(rewound)


def _with_settled_slots(triggers: Sequence[Trigger], since: datetime, now: datetime) -> set[int]:
    """Those with a slot in this time that was cancelled or ran. A rewind would count it again."""
    slots = planning.slots_of(triggers).filter(scheduled_for__range=(since, now))
    return set(slots.exclude(state__in=UNSTARTED).values_list("trigger_id", flat=True).distinct())


def _unstarted(triggers: Sequence[Trigger], since: datetime) -> QuerySet[Run]:
    return planning.slots_of(triggers).filter(state__in=UNSTARTED, scheduled_for__gte=since)
