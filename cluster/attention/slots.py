"""Checks for slots whose work was left undone, though their job may be running well by now."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.urls import reverse_lazy
from django.utils.text import capfirst

from cluster.attention.items import Item, Survey
from cluster.attention.jobs import MOST_COUNTED, about, of_run
from jobs.engine.overdue import same_job
from jobs.engine.sql import in_index_order
from jobs.models import Cause, Job, Run, State, Trigger
from jobs.models.job import NEVER_RAN
from jobs.models.run import FAILED_BACKFILL, FAILURES
from jobs.schedules.words import counted

NOT_RUN = (State.MISSED, State.SKIPPED)
MISSED_LATELY = timedelta(days=1)
BACKFILLED_LATELY = timedelta(days=7)
MOST_OF_A_JOB = 100


def missed(survey: Survey) -> Iterator[Item]:
    """Slots that nothing has made up for: a one-off's however old, and any of the last day.

    A one-off counts even if it was a pause that kept it from running, as it gets no other chance.
    A job has one item, which is named after its latest such run.
    """
    one_offs = survey.actor.visible(Trigger.objects.filter(NEVER_RAN), "job__group")
    its_miss = same_job(trigger=OuterRef("pk"), state__in=NOT_RUN)
    of_one_offs = one_offs.order_by("-pk").values_list(Subquery(its_miss.values("pk")[:1]))
    lately = Run.objects.filter(state=State.MISSED, scheduled_for__gt=survey.now - MISSED_LATELY)
    recent = lately.order_by("-scheduled_for").values_list("pk")
    candidates = of_one_offs[:MOST_COUNTED].union(recent[:MOST_COUNTED], all=True)
    made_up = same_job(
        Q(trigger=OuterRef("trigger")) | Q(cause__in=(Cause.MANUAL, Cause.BACKFILL)),
        ~Q(state__in=NOT_RUN),
        scheduled_for__gte=OuterRef("scheduled_for"),
        scheduled_for__lte=survey.now,
    )
    runs = survey.actor.visible(Run.objects.filter(~Exists(made_up)), "job__group")
    latest, slots = dict[int, int](), Counter[int]()
    with in_index_order():
        runs = runs.filter(pk__in=[pk for (pk,) in candidates if pk])
        for pk, job, count in runs.order_by("pk").values_list("pk", "job", "count"):
            latest[job] = pk
            slots[job] += count
    for run in _to_show(survey, latest.values()):
        count = slots[run.job_id]
        news = "missed its time" if count == 1 else f"missed {count:,} slots"
        yield about(run.job, "warn", news, f"{capfirst(run.reason)}.", is_over=True, **of_run(run))


def failed_backfills(survey: Survey) -> Iterator[Item]:
    """These slots are mostly older than the job's last success, so it does not count as failing."""
    failed = Run.objects.filter(FAILED_BACKFILL, finished_at__gt=survey.now - BACKFILLED_LATELY)
    attempts = Run.objects.filter(slot=OuterRef("slot")).order_by("-attempt")
    later = same_job(state=State.SUCCEEDED, scheduled_for__gt=OuterRef("scheduled_for"))
    overtaken = later.filter(scheduled_for__lt=OuterRef("due_at"))
    still_failed = (
        failed.filter(Q(cause=Cause.BACKFILL) | Exists(overtaken), job=OuterRef("pk"))
        .annotate(outcome=Subquery(attempts.values("state")[:1]))
        .filter(outcome__in=FAILURES)
        .order_by("-finished_at")
        .values_list(Subquery(attempts.values("pk")[:1]))
    )
    jobs = survey.actor.visible(Job.objects.filter(pk__in=failed.values("job"))).order_by()
    with in_index_order():
        of_each = jobs.values_list(ArraySubquery(still_failed[: MOST_OF_A_JOB + 1]))
        last_attempts = Run.objects.filter(pk__in=[pk for (pks,) in of_each for pk in pks])
    latest, ends = dict[int, int](), defaultdict[int, list[datetime]](list)
    in_order = last_attempts.order_by("finished_at")
    for pk, job, at in in_order.values_list("pk", "job", "finished_at"):
        latest[job] = pk
        ends[job].append(at or survey.now)
    acknowledged = survey.acknowledged("backfill")
    for run in _to_show(survey, latest.values()):
        seen = acknowledged.get(str(run.job))
        count = sum(not seen or at > seen.through for at in ends[run.job_id])
        amount = f"{MOST_OF_A_JOB}+ slots" if count > MOST_OF_A_JOB else counted(count, "slot")
        link = reverse_lazy("run", args=[run.pk])
        if count > 1:
            link = reverse_lazy("runs", query={"job": str(run.job), "state": "failures"})
        is_backfill = failed.filter(job=run.job_id, cause=Cause.BACKFILL).exists()
        news = (
            f"failed {amount} {'of a backfill' if is_backfill else 'from before its last success'}"
        )
        detail = capfirst(run.reason)
        yield about(run.job, "bad", news, detail, link=link, at=run.finished_at, is_over=True)


def _to_show(survey: Survey, ids: Iterable[int]) -> QuerySet[Run]:
    runs = Run.objects.filter(pk__in=list(ids), job__deleted_at=None).select_related("job")
    runs = runs.only("reason", "finished_at", "job__group", "job__name")
    return runs.order_by("-pk")[: survey.most]
