"""Vacuum often finds no waiting run, and the planner then takes every index of them for empty."""

import re
import time

import pytest
from django.db import connection

from cluster.database.statements import in_one_trip
from cluster.runner.postgres.claims import _claim_statement
from cluster.runner.store import Demand
from jobs.engine.prepared import PLAN_SECONDS, prepared
from jobs.engine.slots import NewRun, insert, slot_of
from jobs.engine.sql import database_now
from jobs.models import Run
from tests.rig.engine import node, take
from tests.rig.jobs import save_all, spec

JOBS = 3000


def due_together(jobs):
    now = database_now()
    insert([NewRun(job.pk, slot_of(job.pk, now, instant=now), "clock", now) for job in jobs])


@pytest.mark.parametrize("vacuumed", ["between bursts", "before a burst", "before the first claim"])
@pytest.mark.parametrize("overlap", ["queue", "allow"])
def test_a_claims_work_does_not_grow_with_the_runs_that_wait(transactional_db, vacuumed, overlap):
    def vacuum(moment):
        if moment == vacuumed:
            with connection.cursor() as cursor:
                cursor.execute("VACUUM ANALYZE")

    with connection.cursor() as cursor:
        cursor.execute("TRUNCATE jobs_run")  # Of the pages that other tests left.
    worker, jobs = node(), save_all(spec(f"j{n}", overlap=overlap) for n in range(JOBS))
    vacuum("before the first claim")
    take(worker)
    time.sleep(PLAN_SECONDS)
    for _ in range(2):
        due_together(jobs)
        take(worker, JOBS)
        Run.objects.filter(state="running").update(state="succeeded", finished_at=database_now())
    vacuum("between bursts")
    due_together(jobs)
    vacuum("before a burst")
    values = {"id": worker.pk, "name": "a", "lane": "process", "pool": ""}
    values |= Demand(100, out_of_turn=True)._asdict()
    explained = prepared(_claim_statement(False)).replace(";\nEXECUTE", ";EXPLAIN ANALYZE EXECUTE")

    [plan] = in_one_trip([explained], values)

    text = "\n".join(line for (line,) in plan)
    assert Run.objects.filter(state="running").count() == 100
    assert "run_by_time" not in text
    assert max(map(int, re.findall(r"Rows Removed by [\w ]+: (\d+)", text)), default=0) < 10, text


def test_a_prepared_statement_is_found_again_on_a_server_process_that_lacks_it(transactional_db):
    statement = prepared("SELECT %(a)s::int %% 4 + %(b)s * %(a)s, '100%%'")

    assert in_one_trip([statement], {"a": 7, "b": 2}) == [[(17, "100%")]]
    assert in_one_trip([statement], {"a": 5, "b": 0}) == [[(1, "100%")]]
    connection.close()
    assert in_one_trip([statement], {"a": 7, "b": 2}) == [[(17, "100%")]]
