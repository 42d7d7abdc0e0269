"""A large cluster: jobs through the operations, and history in SQL."""

import random
from datetime import timedelta

from django.core.management import call_command
from django.db import connection

from cluster.models import Event, Leadership, Node
from cluster.monitoring.tallies import BATCH, tally
from jobs.engine.sql import database_now
from jobs.models import Job, Run
from jobs.operations import saving
from jobs.operations.access import Actor
from jobs.operations.calendars import save_calendars
from jobs.operations.pools import save_pools
from jobs.schedules import CalendarSpec
from jobs.specs.job import JobSpec

ACTOR = Actor("benchmark", "benchmark")
BUSY_RUNS = 120_000  # These fall in the last minute, at 2,000 a second; the rest over a week.

HISTORY = """
INSERT INTO jobs_run (
    slot, attempt, job_id, cause, origin, recoveries, state, reason, held, stop_request,
    scheduled_for, timezone, count, due_at, ticket, pinned_to, owner, node, started_at,
    finished_at, command, code, output, lane, exclusive, pool, priority, nodes, labels)
SELECT (lpad(to_hex(%(runs)s - n), 12, '0') || left(md5(n::text), 20))::uuid,
    1, %(first_job)s + CASE WHEN n %% 10 = 0 THEN 0 ELSE n %% %(jobs)s END,
    'clock', '', 0, state, CASE WHEN state = 'succeeded' THEN '' ELSE 'HTTP ' || 500 + n %% 7 END,
    false, '', at, 'UTC', 1, at, 0, '', 1 + n %% 3, 'node-' || n %% 3,
    at + late, at + late + random() * interval '200 ms', 'GET http://127.0.0.1:1/', 200,
    repeat('{"ok": true}', 8), 'call', true, '', 5, '{}', '{}'
FROM generate_series(%(runs)s, 1, -1) n, LATERAL (SELECT
    now() - CASE WHEN n <= %(busy)s THEN n * interval '0.5 ms'
        ELSE interval '1 min' + (n - %(busy)s)::float / %(runs)s * interval '7 days' END AS at,
    (1 - ln(random() + n * 0 + 1e-9) * 15) * interval '1 ms' AS late,
    CASE WHEN n %% 53 = 0 THEN 'failed' WHEN n %% 211 = 0 THEN 'skipped'
        WHEN n %% 5003 = 0 THEN 'lost' ELSE 'succeeded' END AS state) run
"""


def _trigger(chance: random.Random) -> dict[str, str]:
    minute, hour = chance.choice([0, 0, 0, 15, 30, 45, chance.randrange(60)]), chance.randrange(24)
    return chance.choice([
        {"cron": f"{minute} {hour} * * *"},
        {"cron": f"{minute} {hour} * * *", "timezone": "Europe/Berlin", "calendar": "workdays"},
        {"cron": f"{minute} * * * *"},
        {"cron": f"*/{chance.choice([1, 5, 10, 15])} * * * *"},
        {"every": chance.choice(["30s", "5m", "1h", "1 day"])},
    ])  # fmt: skip


def seed(jobs: int, runs: int) -> None:
    call_command("migrate", verbosity=0)
    if Job.objects.exists():
        return
    chance = random.Random(4)
    workdays = {"name": "workdays", "exclude": {"weekdays": ["sat", "sun"], "holidays": "DE"}}
    save_calendars(ACTOR, [CalendarSpec.model_validate(workdays)])
    save_pools(ACTOR, {"warehouse": 4})
    definitions = (
        {
            "group": f"team-{number % 50}",
            "name": f"job-{number}",
            "description": f"Report number {number}",
            "http": {"url": "http://127.0.0.1:1/"},
            "triggers": [_trigger(chance)],
        }
        for number in range(jobs)
    )
    saving.save_jobs(ACTOR, [*map(JobSpec.parse, definitions)])
    first_job = Job.objects.get(name="job-0").pk
    Job.objects.filter(pk__lt=first_job + jobs // 100).update(failures=2)
    with connection.cursor() as cursor:
        sizes = {"jobs": jobs, "runs": runs, "busy": min(BUSY_RUNS, runs // 2)}
        cursor.execute(HISTORY, sizes | {"first_job": first_job})
    _add_the_present(range(first_job, first_job + jobs))
    for _ in range(runs // BATCH + 4):
        tally()
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def _add_the_present(job_ids: range) -> None:
    """Three nodes, one of them dead, with runs under way and more planned."""
    now, hour = database_now(), timedelta(hours=1)
    for number, expiry in enumerate((now, now + hour, now + hour)):
        node = Node.objects.create(
            name=f"node-{number}",
            pid=1,
            started_at=now - hour,
            expires_at=expiry,
            capacity={"call": 1000},
        )
        Event.record(Event.Kind.TOOK_LEAD, node.name, "took the lead")
    Leadership.objects.update_or_create(pk=1, defaults={"holder": node})
    running = {"state": "running", "owner": node.pk, "node": node.name, "started_at": now}
    Run.objects.bulk_create(
        Run(
            job_id=job_id,
            slot=f"{job_id:032x}",
            cause="clock",
            lane="call",
            scheduled_for=due,
            due_at=due,
            **more,
        )
        for job_id in job_ids
        for due, more in [(now, running) if job_id % 20 == 0 else (now + hour, {})]
    )
