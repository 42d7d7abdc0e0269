"""Checks of jobs, their runs and their calendars. An item about a job belongs to its group."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal

from django.db.models import OuterRef, Q, Subquery
from django.urls import reverse_lazy
from django.utils.text import capfirst

from cluster.attention.items import Item, Survey
from cluster.attention.nodes import CLUSTER
from jobs.engine.hung import hung_runs
from jobs.engine.overdue import due_by
from jobs.engine.sql import in_index_order
from jobs.models import Job, Pause, Role, Run, State, Trigger
from jobs.models.run import FAILURES, HAS_A_TIME
from jobs.queries.calendars import holiday_warnings
from jobs.queries.waiting import explain
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted

OVERDUE = timedelta(seconds=10)
HOLIDAYS_AHEAD = timedelta(days=60)
MOST_COUNTED = 1000


def about(job: Job, tone: Literal["bad", "warn"], news: str, detail: str, **more: Any) -> Item:
    usual: dict[str, Any] = {
        "link": reverse_lazy("job", args=(job.group, job.name)),
        "subject": str(job),
    }
    return Item(tone, f"{job} {news}", detail, group=job.group, job_id=job.pk, **(usual | more))


def of_run(run: Run) -> dict[str, Any]:
    return {"link": reverse_lazy("run", args=[run.pk]), "subject": str(run.pk)}


def failing(survey: Survey) -> Iterator[Item]:
    failures = Run.objects.filter(HAS_A_TIME, job=OuterRef("pk"), state__in=FAILURES).order_by(
        "-scheduled_for"
    )
    jobs = survey.actor.visible(Job.objects.filter(failures__gt=0)).order_by("-failures", "pk")
    jobs = jobs.only("group", "name", "failures", "failing_since")
    with in_index_order():
        worst = list(jobs.annotate(why=Subquery(failures.values("reason")[:1]))[: survey.most])
    for job in worst:
        streak = f"{job.failures:,} times in a row" if job.failures > 1 else "its last run"
        yield about(job, "bad", f"failed {streak}", capfirst(job.why or ""), at=job.failing_since)


def hung(survey: Survey) -> Iterator[Item]:
    for each in hung_runs(survey.actor.visible(Run.objects.all(), "job__group"), survey.now):
        detail = f"Run {each.run.pk} {each}."
        yield about(each.run.job, "bad", "seems to have hung", detail, **of_run(each.run))


def unplannable(survey: Survey) -> Iterator[Item]:
    broken = survey.actor.visible(Trigger.objects.exclude(error=""), "job__group")
    triggers = broken.select_related("job").order_by("pk")[: survey.most]
    for job, error in {trigger.job: trigger.error for trigger in triggers}.items():
        yield about(job, "bad", "can't be planned", error)


def overdue(survey: Survey) -> Iterator[Item]:
    """An item for each group. Acknowledged ones are read apart, lest their backlog hide others."""
    late = survey.actor.visible(due_by(survey.now - OVERDUE), "job__group")
    known = Q(job__group__in=list(survey.acknowledged("overdue")))
    with in_index_order():
        each = [
            list(runs.order_by("due_at").values_list("job__group", "pk")[: MOST_COUNTED + 1])
            for runs in (late.exclude(known), late.filter(known))
        ]
    for rows in filter(None, each):
        more = "+" if len(rows) > MOST_COUNTED else ""
        counts = Counter(group for group, _ in rows[:MOST_COUNTED])
        first = dict(reversed(rows[:MOST_COUNTED])).values()
        oldest = Run.objects.filter(pk__in=first).select_related("job").defer("output")
        for run, why in explain(list(oldest.order_by("due_at")[: survey.most]), survey.now):
            count = counts[group := run.job.group]
            amount = f"{count:,}+ overdue runs" if more else counted(count, "overdue run")
            subject = capfirst(run.subject) if run.job.carrier else run.job
            detail = f"{subject} has waited {duration(survey.now - run.due_at)}: {why}."
            link = reverse_lazy("runs", query={"state": State.WAITING})
            yield Item("warn", f"{amount} in {group}", detail, link, group, group, run.job_id)


def lacking_holidays(survey: Survey) -> Iterator[Item]:
    for name, warnings in holiday_warnings(survey.now, HOLIDAYS_AHEAD).items():
        title = f"The calendar {name} lacks holidays"
        yield Item("warn", title, f"{capfirst(warnings[0])}.", reverse_lazy("calendars"), name)


def paused(survey: Survey) -> Iterator[Item]:
    for pause in Pause.objects.filter(restored_at=None).order_by("group"):
        if not (group := pause.group) or survey.actor.may(Role.VIEWER, group):
            title = f"{capfirst(str(pause))} is paused"
            detail = f"By {pause.by}, {duration(survey.now - pause.since)} ago."
            link = reverse_lazy("jobs", query={"group": group}) if group else CLUSTER
            yield Item("warn", title, detail, link, group, group, at=pause.since)
