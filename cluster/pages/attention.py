"""The overview's "Needs attention" list, worst first. Each kind is one function in CHECKS."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from django.db.models import OuterRef, Q, Subquery
from django.urls import reverse
from django.utils.http import urlencode
from django.utils.text import capfirst

from cluster.models import Node, NodeRole
from cluster.pages.broker import broker
from cluster.pages.nodes import is_live
from jobs.engine.overdue import due_by
from jobs.models import Channel, Role, Run, Trigger
from jobs.models.run import FAILURES
from jobs.pages.context import Context
from jobs.queries.calendars import holiday_warnings
from jobs.queries.waiting import explain
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted
from jobs.templatetags.components import capped, job_url

OVERDUE = timedelta(seconds=10)
HOLIDAYS_AHEAD = timedelta(days=60)
MOST_NAMED = 4
MOST_COUNTED = 1000


class Item(NamedTuple):
    tone: str
    title: str
    detail: str
    link: str


def _leadership(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    cluster = reverse("cluster")
    live = [node for node in nodes if is_live(node)]
    if not live:
        yield Item("bad", "No node is running", "Nothing fires until one is started.", cluster)
        return
    if not any(node.leader for node in live):
        yield Item("bad", "No node is leading", "Nothing new is being planned.", cluster)
    if not any(node.state == "alive" and node.role != NodeRole.SCHEDULER for node in live):
        detail = "Every live node is draining, or only schedules."
        yield Item("bad", "No node takes runs", detail, cluster)


def _dead_nodes(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    for node in [node for node in nodes if node.state == "dead"][:MOST_NAMED]:
        detail = f"Its last heartbeat was {duration(context.now - node.last_heartbeat)} ago."
        detail += " Start it again, or dismiss it." if node.ended_at else ""
        yield Item("bad", f"{node} is dead", detail, reverse("cluster"))


def _unable_nodes(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    for node in [node for node in nodes if is_live(node) and node.fault][:MOST_NAMED]:
        yield Item("bad", f"{node} can't work", node.fault, reverse("cluster"))


def _failing_jobs(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    failures = Run.objects.filter(job=OuterRef("pk"), state__in=FAILURES).order_by("-scheduled_for")
    worst = context.jobs.filter(failures__gt=0).order_by("-failures", "pk")[:MOST_NAMED]
    for job in (
        worst.annotate(why=Subquery(failures.values("reason")[:1])) if context.failing else ()
    ):
        streak = f"{job.failures:,} times in a row" if job.failures > 1 else "its last run"
        yield Item("bad", f"{job} failed {streak}", job.why or "", job_url(job))
    if (others := context.failing - MOST_NAMED) > 0:
        link = f"{reverse('jobs')}?state=failing&sort=failures"
        yield Item("bad", f"{counted(others, 'more job')} failing", "", link)


def _broken_triggers(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    broken = context.actor.visible(Trigger.objects.exclude(error=""), "job__group")
    for trigger in broken.select_related("job").order_by()[:MOST_NAMED]:
        yield Item("bad", f"{trigger.job} can't be planned", trigger.error, job_url(trigger.job))


def _overdue_runs(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    overdue = context.actor.visible(due_by(context.now - OVERDUE), "job__group")
    if count := overdue[: MOST_COUNTED + 1].count():
        oldest = overdue.defer("output").order_by("due_at")[:1]
        for run, why in explain(list(oldest), context.now):
            title = f"{capped(count, MOST_COUNTED)} overdue {'run' if count == 1 else 'runs'}"
            subject = capfirst(run.subject) if run.job.carrier else run.job
            detail = f"{subject} has waited {duration(context.now - run.due_at)}: {why}."
            yield Item("warn", title, detail, f"{reverse('runs')}?state=waiting")


def _broker_problems(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    state = broker(context)
    if state and state.failing:
        title = f"{counted(len(state.failing), 'node')} can't use RabbitMQ"
        yield Item("bad", title, state.failing[0].error, reverse("cluster"))
    if state and state.dead and state.latest_refusal:
        title = f"{counted(state.dead, 'message')} in dead-letter queues"
        yield Item("warn", title, state.latest_refusal.cause, reverse("dead-letters"))


def _broken_channels(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    broken = Channel.objects.filter(~Q(error="") | Q(secret=None))
    for channel in broken[:MOST_NAMED] if context.actor.may(Role.VIEWER) else ():
        yield Item("bad", f"Alerts can't reach {channel}", channel.trouble, reverse("alerts"))


def _unknown_holidays(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    for name, warnings in list(holiday_warnings(context.now, HOLIDAYS_AHEAD).items())[:MOST_NAMED]:
        title = f"The calendar {name} lacks holidays"
        yield Item("warn", title, f"{capfirst(warnings[0])}.", reverse("calendars"))


def _pauses(context: Context, nodes: Sequence[Node]) -> Iterator[Item]:
    for group, pause in context.pauses.items():
        if not group or context.actor.may(Role.VIEWER, group):
            detail = f"By {pause.by}, {duration(context.now - pause.since)} ago."
            link = f"{reverse('jobs')}?{urlencode({'group': group})}"
            title = f"The group {group} is paused" if group else "The cluster is paused"
            yield Item("warn", title, detail, link if group else reverse("cluster"))


CHECKS = (
    _leadership,
    _dead_nodes,
    _unable_nodes,
    _failing_jobs,
    _broken_triggers,
    _overdue_runs,
    _broker_problems,
    _broken_channels,
    _unknown_holidays,
    _pauses,
)


def needing_attention(context: Context, nodes: Sequence[Node]) -> list[Item]:
    return [item for check in CHECKS for item in check(context, nodes)]
