"""Checks of jobs, their runs and their calendars. An item about a job belongs to its group."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal

from django.db.models import Exists, OuterRef, Q, Subquery
from django.urls import reverse_lazy
from django.utils.text import capfirst

from cluster.attention.items import Item, Survey
from cluster.attention.nodes import CLUSTER
from jobs.engine.hung import hung_runs
from jobs.engine.overdue import due_by, same_job
from jobs.engine.sql import in_index_order
from jobs.models import Cause, Job, Pause, Role, Run, State, Trigger
from jobs.models.job import NEVER_RAN
from jobs.models.run import FAILURES
from jobs.queries.calendars import holiday_warnings
from jobs.queries.waiting import explain
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted

OVERDUE = timedelta(seconds=10)
MISSED_LATELY = timedelta(days=1)
HOLIDAYS_AHEAD = timedelta(days=60)
MOST_COUNTED = 1000


def _about(job: Job, tone: Literal["bad", "warn"], news: str, detail: str, **more: Any) -> Item:
    usual: dict[str, Any] = {
        "link": reverse_lazy("job", args=(job.group, job.name)),
        "subject": str(job),
    }
    return Item(tone, f"{job} {news}", detail, group=job.group, job_id=job.pk, **(usual | more))


def _of_run(run: Run) -> dict[str, Any]:
    return {"link": reverse_lazy("run", args=[run.pk]), "subject": str(run.pk)}


def failing(survey: Survey) -> Iterator[Item]:
    failures = Run.objects.filter(job=OuterRef("pk"), state__in=FAILURES).order_by("-scheduled_for")
    jobs = survey.actor.visible(Job.objects.filter(failures__gt=0)).order_by("-failures", "pk")
    jobs = jobs.only("group", "name", "failures", "failing_since")
    with in_index_order():
        worst = list(jobs.annotate(why=Subquery(failures.values("reason")[:1]))[: survey.most])
    for job in worst:
        streak = f"{job.failures:,} times in a row" if job.failures > 1 else "its last run"
        yield _about(job, "bad", f"failed {streak}", job.why or "", at=job.failing_since)


def hung(survey: Survey) -> Iterator[Item]:
    for each in hung_runs(survey.actor.visible(Run.objects.all(), "job__group"), survey.now):
        detail = f"Run {each.run.pk} {each}."
        yield _about(each.run.job, "bad", "seems to have hung", detail, **_of_run(each.run))


def unplannable(survey: Survey) -> Iterator[Item]:
    broken = survey.actor.visible(Trigger.objects.exclude(error=""), "job__group")
    triggers = broken.select_related("job").order_by("pk")[: survey.most]
    for job, error in {trigger.job: trigger.error for trigger in triggers}.items():
        yield _about(job, "bad", "can't be planned", error)


def missed(survey: Survey) -> Iterator[Item]:
    """Slots that nothing has made up for: a one-off's however old, and any of the last day."""
    one_offs = survey.actor.visible(Trigger.objects.filter(NEVER_RAN), "job__group")
    its_miss = Run.objects.filter(job=OuterRef("job"), trigger=OuterRef("pk"), state=State.MISSED)
    of_one_offs = one_offs.order_by("-pk").values_list(Subquery(its_miss.values("pk")[:1]))
    lately = Run.objects.filter(state=State.MISSED, scheduled_for__gt=survey.now - MISSED_LATELY)
    recent = lately.order_by("-scheduled_for").values_list("pk")
    candidates = of_one_offs[:MOST_COUNTED].union(recent[:MOST_COUNTED], all=True)
    made_up = same_job(
        Q(trigger=OuterRef("trigger")) | Q(cause__in=(Cause.MANUAL, Cause.BACKFILL)),
        ~Q(state__in=(State.MISSED, State.SKIPPED)),
        scheduled_for__gte=OuterRef("scheduled_for"),
        scheduled_for__lte=survey.now,
    )
    runs = Run.objects.filter(~Exists(made_up), job__deleted_at=None)
    runs = survey.actor.visible(runs, "job__group").select_related("job").order_by("-pk")
    with in_index_order():
        runs = runs.filter(pk__in=[pk for (pk,) in candidates if pk])
        latest = list(runs.only("reason", "count", "job__group", "job__name")[: survey.most])
    for run in latest:
        news = "missed its time" if run.count == 1 else f"missed {run.count:,} slots"
        detail = f"{capfirst(run.reason)}."
        yield _about(run.job, "warn", news, detail, is_over=True, **_of_run(run))


def overdue(survey: Survey) -> Iterator[Item]:
    """An item for each group. Acknowledged ones are read apart, lest their backlog hide others."""
    late = survey.actor.visible(due_by(survey.now - OVERDUE), "job__group")
    known = Q(job__group__in=list(survey.acknowledged("overdue")))
    for runs in (late.exclude(known), late.filter(known)):
        rows = list(runs.order_by("due_at").values_list("job__group", "pk")[: MOST_COUNTED + 1])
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
    for pause in Pause.objects.order_by("group"):
        if not (group := pause.group) or survey.actor.may(Role.VIEWER, group):
            title = f"{capfirst(str(pause))} is paused"
            detail = f"By {pause.by}, {duration(survey.now - pause.since)} ago."
            link = reverse_lazy("jobs", query={"group": group}) if group else CLUSTER
            yield Item("warn", title, detail, link, group, group, at=pause.since)
