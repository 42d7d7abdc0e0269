"""The metrics that name a job. A scrape has them for a limited number of jobs."""

from collections.abc import Iterator
from datetime import datetime

from django.conf import settings
from django.db.models import QuerySet
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from jobs.engine.sql import execute, in_index_order
from jobs.models import Job
from jobs.models.job import is_paused
from jobs.queries.upcoming import next_runs

MEANINGS = {
    "last_success_timestamp_seconds": "When its latest successful run ended.",
    "last_duration_seconds": "Of its latest run that started and has ended.",
    "failures_in_a_row": "Slots that have failed since its latest success.",
    "next_run_timestamp_seconds": "When its next run is due.",
    "paused": "1 if it, its group, the cluster or all its triggers are paused.",
}

# A job may have failed ten thousand times since its last success. So past its latest few runs, the
# search goes on from when the failures began.
LAST_RUNS = """
SELECT job.id,
    coalesce(
        (SELECT finished_at FROM (
            SELECT finished_at, state FROM jobs_run WHERE job_id = job.id AND scheduled_for <= now()
            ORDER BY scheduled_for DESC LIMIT 20) latest
         WHERE state = 'succeeded' LIMIT 1),
        (SELECT finished_at FROM jobs_run WHERE job_id = job.id AND state = 'succeeded'
            AND scheduled_for <= coalesce(CASE WHEN failures > 0 THEN failing_since END, now())
         ORDER BY scheduled_for DESC LIMIT 1)),
    (SELECT date_part('epoch', finished_at - started_at) FROM jobs_run
     WHERE job_id = job.id AND scheduled_for <= now() AND finished_at - started_at IS NOT NULL
     ORDER BY scheduled_for DESC, attempt DESC LIMIT 1)
FROM jobs_job job WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s)::bigint))
"""


class ByJob(Collector):
    def __init__(self, jobs: QuerySet[Job]) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        jobs = _within_the_limit(self._jobs, settings.METRICS_JOBS)
        ids, upcoming = [job.pk for job in jobs], next_runs(jobs)
        with in_index_order():
            paused = set(Job.objects.filter(is_paused(), pk__in=ids).values_list("pk", flat=True))
            last_runs = {pk: last for pk, *last in execute(LAST_RUNS, ids)}
        families = [
            GaugeMetricFamily(f"tickwell_job_{name}", meaning, labels=["group", "name"])
            for name, meaning in MEANINGS.items()
        ]
        for job in jobs:
            succeeded_at, seconds = last_runs[job.pk]
            values = (succeeded_at, seconds, job.failures, upcoming[job.pk], job.pk in paused)
            for family, value in zip(families, values, strict=True):
                if value is not None:
                    number = value.timestamp() if isinstance(value, datetime) else value
                    family.add_metric([job.group, job.name], number)
        yield from families
        yield GaugeMetricFamily(
            "tickwell_jobs_left_out",
            "Jobs that have no series of their own in this scrape.",
            self._jobs.count() - len(jobs) if len(jobs) == settings.METRICS_JOBS else 0,
        )


def _within_the_limit(jobs: QuerySet[Job], limit: int) -> list[Job]:
    """Failing ones, up to half the limit. Then the oldest, so that series do not come and go."""
    in_order = jobs.order_by("pk").only("group", "name", "failures")
    failing = list(in_order.filter(failures__gt=0)[: limit // 2])
    return list(dict.fromkeys([*failing, *in_order[:limit]]))[:limit]
