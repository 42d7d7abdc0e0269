"""What happened after the last death of a node, step by step.

It is read from the events, because a node's row forgets a death when the node rejoins, and goes
when the node is dismissed.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet

from cluster.duties.reaper import FOUND_GONE
from cluster.models import Event, Node
from cluster.node.heartbeat import LEASE
from jobs.models import Role, State
from jobs.pages.context import Context
from jobs.schedules.words import counted, listed

SHOWN_FOR = timedelta(hours=24)
MOST_LOST_RUNS = 500
Kind = Event.Kind


class Step(NamedTuple):
    at: datetime
    tone: str
    icon: str
    title: str
    detail: str


class Death(NamedTuple):
    silent: datetime
    declared: datetime
    node: str
    is_proven: bool = False

    @property
    def later_events(self) -> QuerySet[Event]:
        """The node's, oldest first."""
        return Event.objects.filter(node=self.node, at__gt=self.silent).reverse()


def last_failover(context: Context) -> list[Step]:
    if not (death := max(_deaths(context.now), default=None)):
        return []
    silent, declared, node, is_proven = death
    back = death.later_events.filter(kind__in=(Kind.JOINED, Kind.REJOINED)).first()
    # It may have taken the lead after its last heartbeat.
    gone_by = min(declared, back.at) if back else declared
    late_lead = death.later_events.filter(kind=Kind.TOOK_LEAD, at__lt=gone_by).last()
    last_sign = late_lead.at if late_lead else silent
    changes = Event.objects.filter(kind__in=(Kind.TOOK_LEAD, Kind.LOST_LEAD), at__lte=last_sign)
    was_leader = changes.values_list("kind", "node").first() == (Kind.TOOK_LEAD, node)
    why = "Its next start found its processes gone." if is_proven else "Its lease ran out."
    steps = [Step(declared, "bad", "cross", f"{node} was declared dead", why)]
    elections = Event.objects.filter(kind=Kind.TOOK_LEAD, at__gt=last_sign)
    if was_leader and (successor := elections.last()):
        title = f"{successor.node} took the lead"
        steps.append(Step(successor.at, "lead", "star", title, "It plans from here on."))
    steps.append(_fate_of_runs(context, death, back))
    if back:
        how = "It was started again." if back.kind == Kind.JOINED else "It had only been cut off."
        steps.append(Step(back.at, "good", "check", f"{node} came back", how))
    role = "It was the leader." if was_leader else "It was not the leader."
    first = Step(silent, "warn", "pulse", f"{node} went silent", role)
    return [first, *sorted(steps, key=lambda step: step.at)]


def _deaths(now: datetime) -> Iterator[Death]:
    """The latest that was declared, and the latest that no node has been there to declare."""
    if event := Event.objects.filter(kind=Kind.DIED, at__gt=now - SHOWN_FOR).first():
        silent = event.since or event.at - LEASE  # 0.1.0 has no `since`.
        yield Death(silent, event.at, event.node, event.message == FOUND_GONE)
    lapsed = Node.objects.filter(ended_at=None, expires_at__range=(now - SHOWN_FOR, now))
    if node := lapsed.order_by("-expires_at").first():
        yield Death(node.last_heartbeat, node.expires_at, node.name)


def _fate_of_runs(context: Context, death: Death, back: Event | None) -> Step:
    whose = "" if context.actor.may(Role.VIEWER) else " of your groups"
    its_runs = context.runs.filter(node=death.node, started_at__lte=death.declared)
    # One that was started again at once came back before it was declared dead.
    span = (death.silent, max(back.at, death.declared) if back else context.now)
    # A workflow's children have no time of their own.
    recent = Q(scheduled_for__gte=death.silent - 7 * SHOWN_FOR) | Q(scheduled_for=None)
    lost = its_runs.filter(recent, state=State.LOST, finished_at__range=span)
    rows = list(lost.values_list("slot", "attempt")[: MOST_LOST_RUNS + 1])
    if not rows:
        if not back and (
            stranded := its_runs.filter(state=State.RUNNING, owner__isnull=False).count()
        ):
            title = f"{counted(stranded, 'run')}{whose} stranded"
            return Step(death.declared, "warn", "clock", title, "A live node will settle them.")
        return _none_lost(death, back, whose)
    more = "+" if len(rows) > MOST_LOST_RUNS else ""
    next_attempts = {(slot, attempt + 1) for slot, attempt in rows[:MOST_LOST_RUNS]}
    later = context.runs.filter(slot__in=[slot for slot, _ in rows], started_at__isnull=False)
    again = [run for run in later if (run.slot, run.attempt) in next_attempts]
    title = f"{MOST_LOST_RUNS}+ runs" if more else counted(len(rows), "run")
    title += f"{whose} lost"
    if not again:
        detail = f"None{f' of the first {MOST_LOST_RUNS}' if more else ''} has started again."
        return Step(death.declared, "bad", "alert", title, detail)
    at = min(run.started_at or death.declared for run in again)
    tone = "good" if len(again) == len(next_attempts) else "warn"
    detail = f"Started again on {listed(sorted({run.node for run in again}))}."
    return Step(at, tone, "retry", f"{title}, {len(again):,}{more} recovered", detail)


def _none_lost(death: Death, back: Event | None, whose: str) -> Step:
    """The history shows this user no lost run, which need not mean that there was none."""
    if whose:
        detail = "Other groups' runs are not shown."
        return Step(death.declared, "idle", "check", f"No run{whose} was lost", detail)
    reaped = death.later_events.filter(kind=Kind.RUNS_LOST)
    if not (loss := reaped.first()):
        return Step(death.declared, "good", "check", "No run was lost", "None had to be given up.")
    if back and back.kind == Kind.REJOINED:
        return Step(back.at, "good", "check", "No run was lost", "It took its runs back.")
    return Step(loss.at, "warn", "alert", str(loss), "They were cancelled, or are no longer kept.")
