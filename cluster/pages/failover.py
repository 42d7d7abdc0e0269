"""What happened after the last death of a node, step by step."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from cluster.models import IS_ALIVE, Event, Node
from jobs.models import State
from jobs.pages.context import Context
from jobs.schedules.words import counted, listed

SHOWN_FOR = timedelta(hours=24)
MOST_LOST_RUNS = 500


class Step(NamedTuple):
    at: datetime
    tone: str
    icon: str
    title: str
    detail: str


def last_failover(context: Context) -> list[Step]:
    dead = Node.objects.exclude(IS_ALIVE).filter(
        stopped=False, expires_at__gt=context.now - SHOWN_FOR
    )
    if not (node := dead.order_by("-expires_at").first()):
        return []
    silent, died = node.last_heartbeat, min(node.expires_at, node.ended_at or node.expires_at)
    elections = Event.objects.filter(kind=Event.Kind.TOOK_LEAD, at__gte=node.started_at)
    was_leader = (
        elections.filter(at__lte=silent).values_list("node", flat=True).first() == node.name
    )
    steps = [
        Step(
            silent,
            "warn",
            "pulse",
            f"{node} went silent",
            "It was the leader." if was_leader else "It was not the leader.",
        ),
        Step(died, "bad", "cross", f"{node} was declared dead", "Its lease ran out."),
    ]
    if was_leader and (successor := elections.filter(at__gt=silent).last()):
        steps.append(
            Step(
                successor.at,
                "lead",
                "star",
                f"{successor.node} took the lead",
                "It plans from here on.",
            )
        )
    steps.append(_fate_of_runs(context, node, died))
    if again := Node.objects.filter(name=node.name, pk__gt=node.pk).order_by("pk").first():
        steps.append(
            Step(again.started_at, "good", "check", f"{node} came back", "It was started again.")
        )
    return [steps[0], *sorted(steps[1:], key=lambda step: step.at)]


def _fate_of_runs(context: Context, node: Node, died: datetime) -> Step:
    owned = context.runs.filter(state__in=(State.LOST, State.RUNNING), owner=node.pk)
    recent = owned.filter(scheduled_for__gte=node.started_at - SHOWN_FOR, state=State.LOST)
    lost = list(
        recent.filter(finished_at__gte=died).values_list("slot", "attempt", "finished_at")[
            :MOST_LOST_RUNS
        ]
    )
    if not lost:
        if stranded := owned.filter(state=State.RUNNING).count():
            return Step(
                died,
                "warn",
                "clock",
                f"{counted(stranded, 'run')} stranded",
                "A live node will settle them.",
            )
        return Step(died, "good", "check", "No run was lost", "It was running nothing.")
    next_attempts = {(slot, attempt + 1) for slot, attempt, _ in lost}
    later = context.runs.filter(
        slot__in=[slot for slot, _ in next_attempts], started_at__isnull=False
    )
    again = [run for run in later if (run.slot, run.attempt) in next_attempts]
    title = f"{counted(len(lost), 'run')} lost"
    if not again:
        return Step(
            max(at or died for *_, at in lost), "bad", "alert", title, "None has started again."
        )
    new_nodes = listed(sorted(Counter(run.node for run in again)))
    at = min(run.started_at or died for run in again)
    tone = "good" if len(again) == len(lost) else "warn"
    return Step(
        at, tone, "retry", f"{title}, {len(again):,} recovered", f"Started again on {new_nodes}."
    )
