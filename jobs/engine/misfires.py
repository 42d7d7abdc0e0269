"""The misfire policy, applied to waiting slots as they stand.

The planner judges a long outage from the timetable. This is for slots that piled up in a short one,
and for those that the timetable no longer gives, because their trigger has been edited or removed.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple
from uuid import UUID

from django.db.models import Max, QuerySet

from jobs.engine import planning
from jobs.engine.pool_waits import name_pools, pool_waits
from jobs.engine.slots import NewRun, insert
from jobs.engine.sql import News, announce, update_each
from jobs.models import Cause, Run, State, Trigger
from jobs.schedules import ClockTrigger

MOST_TRIGGERS = 2000  # In one transaction. The rest go on waiting, and are judged in the next.


class Slot(NamedTuple):
    """The columns of a waiting run that are needed to judge it."""

    scheduled_for: datetime
    id: int
    job_id: int
    trigger_id: int | None
    slot: UUID
    timezone: str


def lock(slots: QuerySet[Run]) -> list[Slot]:
    """Those that no node is claiming at this moment."""
    locked = slots.select_for_update(skip_locked=True, of=("self",))
    return [*map(Slot._make, locked.values_list(*Slot._fields))]


def judge(locked: Iterable[Slot], past_threshold: bool) -> None:
    """Make each trigger's latest slots catch-up runs, as its policy says, and the rest missed.

    Within the threshold another slot is still going to run, so only `run_all` keeps any of these.
    """
    groups = _by_trigger(locked)
    stored = Trigger.objects.filter(pk__in=list(islice(groups, MOST_TRIGGERS)))
    triggers = stored.select_for_update(skip_locked=True, no_key=True).in_bulk()
    # Those that are left to a later call, or that someone else has locked.
    passed_over = set(Trigger.objects.filter(pk__in=groups).values_list("pk", flat=True))
    passed_over -= triggers.keys()
    specs = {
        pk: t.spec for pk, t in triggers.items() if not t.fault and isinstance(t.spec, ClockTrigger)
    }
    running_all = [triggers[pk] for pk, spec in specs.items() if spec.misfire == "run_all"]
    catching_up = planning.slots_of(running_all).filter(state=State.WAITING, cause=Cause.CATCH_UP)
    backlogs = _by_trigger(lock(catching_up.filter(held=False)))
    kept, given_up = list[Slot](), list[Slot]()
    for pk in groups.keys() - passed_over:
        slots, spec = sorted(groups[pk] + backlogs.get(pk, [])), specs.get(pk)
        wanted = spec.makes_up_for if spec and (past_threshold or spec.misfire == "run_all") else 0
        kept += slots[(cut := max(0, len(slots) - wanted)) :]
        given_up += slots[:cut]
    rows = [_missed(each, specs.get(each[0].trigger_id or 0)) for each in _stretches(given_up)]
    _runs(kept).filter(cause=Cause.CLOCK).update(cause=Cause.CATCH_UP, misfire_at=None)
    limited = [triggers[pk] for pk in specs if triggers[pk].runs_left == 0]
    name_pools(rows, pool_waits(_runs(given_up)))
    planning.withdraw(_runs(given_up), [*triggers.values()])
    insert(rows)
    _go_on([trigger for trigger in limited if trigger.runs_left and trigger.active])
    update_each([*triggers.values()], "planned", "next_at")
    announce(News.RUNS)


def _by_trigger(slots: Iterable[Slot]) -> dict[int, list[Slot]]:
    groups: dict[int, list[Slot]] = {}
    for slot in slots:
        groups.setdefault(slot.trigger_id or 0, []).append(slot)
    return groups


def _runs(slots: Iterable[Slot]) -> QuerySet[Run]:
    return Run.objects.filter(pk__in=[slot.id for slot in slots])


def _stretches(slots: list[Slot]) -> Iterator[list[Slot]]:
    """Each trigger's, in order, cut wherever a slot between two of them has had another fate."""
    groups = _by_trigger(slots)
    times: dict[int | None, list[datetime]] = {pk: [] for pk in groups}
    if several := [slot for group in groups.values() if len(group) > 1 for slot in group]:
        between = Run.objects.filter(
            job__in={slot.job_id for slot in several},
            trigger__in={slot.trigger_id for slot in several},
            scheduled_for__range=(min(several).scheduled_for, max(several).scheduled_for),
            attempt=1,
        )
        own = {slot.id for slot in slots}
        for pk, trigger_id, at in between.values_list("pk", "trigger", "scheduled_for"):
            times[trigger_id] += [at] * (pk not in own)
    for pk, group in groups.items():
        others_before = partial(bisect_left, sorted(times[pk]))
        for _, stretch in groupby(group, lambda slot: others_before(slot.scheduled_for)):  # noqa: B023
            yield list(stretch)


def _missed(slots: list[Slot], spec: ClockTrigger | None) -> NewRun:
    first = slots[0]
    no_policy = "no node could start it before its trigger changed"
    return NewRun(
        first.job_id,
        first.slot.hex,
        Cause.CLOCK,
        first.scheduled_for,
        trigger_id=first.trigger_id,
        params=(spec.params or None) if spec else None,
        timezone=first.timezone,
        state=State.MISSED,
        reason=planning.MISFIRED.format(spec.misfire) if spec else no_policy,
        count=len(slots),
        last_slot=slots[-1].scheduled_for,
    )


def _go_on(triggers: Iterable[Trigger]) -> None:
    """These had reached `max_runs`, towards which missed slots don't count."""
    for trigger in triggers:
        ends = planning.slots_of([trigger]).aggregate(Max("scheduled_for"), Max("last_slot"))
        reached = max(filter(None, ends.values()))
        trigger.next_at = max(reached, trigger.accounted_for(reached)) + planning.INSTANT
