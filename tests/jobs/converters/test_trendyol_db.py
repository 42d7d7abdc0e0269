import json
from datetime import timedelta

import psycopg
import pytest

from jobs.converters.preview import next_times
from jobs.converters.trendyol_db import modern_cron
from jobs.models import Job
from tests.jobs.converters.converting import Converted, utc
from tests.rig.jobs import start
from tests.rig.waiting import wait_for

TABLES = """
CREATE TABLE scheduled_jobs (
    id bigint, name text, application text, cron_expression text, job_type text, active bool,
    url text DEFAULT 'http://127.0.0.1:1');
CREATE TABLE rest_scheduled_jobs (id bigint, path text, method text, payload text);
CREATE TABLE bean_scheduled_jobs (id bigint, bean_name text, method_name text);
CREATE TABLE future_jobs (
    task_id text, start_time timestamp, expire_time timestamp, future_job_status text,
    name text DEFAULT 'remind', application text DEFAULT 'orders', path text DEFAULT '/remind',
    url text DEFAULT 'http://127.0.0.1:1', method text DEFAULT 'POST', payload text);
INSERT INTO scheduled_jobs VALUES
    (1, 'report', 'orders', '0 0 9 */2 * *', 'rest_scheduled_job', true),
    (2, 'sync', 'stock', '0 0 9 * * 1', 'bean_scheduled_job', false),
    (3, 'hollow', 'stock', '0 0 9 * * *', 'rest_scheduled_job', true),
    (4, 'broken', 'stock', 'soon', 'bean_scheduled_job', true);
INSERT INTO rest_scheduled_jobs VALUES (1, '/report?all=1', 'PUT', '{"a":  "${{ run.id }} ş"}');
INSERT INTO bean_scheduled_jobs VALUES (2, 'stockService', 'sync'), (4, 'stockService', 'sync');
INSERT INTO future_jobs VALUES
    ('ahead', '2040-01-01 12:00', '2040-01-01 14:00', 'WAITING'),
    ('overdue', '2020-01-01 12:00', NULL, 'WAITING'),
    ('stale', '2020-01-01 12:00', '2020-01-02 12:00', 'WAITING'),
    ('done', '2020-01-01 12:00', NULL, 'SUCCESS');
"""


@pytest.fixture(scope="module")
def source(other_database):
    with other_database() as url:
        with psycopg.connect(url) as database:
            database.execute(TABLES)
        yield url


@pytest.fixture(scope="module")
def converted(source):
    return Converted("trendyol-db", source, timezone="Europe/Istanbul")


def test_scheduled_jobs_keep_their_days_and_their_state(converted):
    report, sync = converted["orders/report"], converted["stock/sync"]

    assert next_times(report, {}, utc("2040-01-29"), 2) == [
        utc("2040-01-30 06:00"),
        utc("2040-02-02 06:00"),
    ]
    assert "is written 0 0 9 2-31/2 * *" in converted.remarks
    assert next_times(sync, {}, utc("2040-01-01"), 1)[0].strftime("%A") == "Monday"
    assert (report.paused, sync.paused) == (False, True)
    assert report.await_result


@pytest.mark.parametrize(
    ("old", "new"),
    [("0/10,5 * ?", "10-31/10,5 * ?"), ("0-3 */2 *", "1-3 */2 *"), ("1/2 * */2", "1/2 * 0-7/2")],
)
def test_old_springs_day_fields_count_from_zero(old, new):
    assert modern_cron(f"0 */5 * {old}") == f"0 */5 * {new}"


def test_a_waiting_future_job_runs_once_unless_it_has_expired(converted):
    [trigger] = converted["orders/remind-ahead"].triggers

    assert trigger.at == utc("2040-01-01 09:00")
    assert (trigger.misfire, trigger.misfire_threshold) == ("skip", timedelta(hours=2))
    assert converted["remind-overdue"].description.startswith("Paused: its time has passed")


def test_every_other_row_is_accounted_for(converted):
    assert len(converted.jobs) == 4
    assert converted.left_out.keys() == {
        "scheduled job 3 (hollow)",
        "scheduled job 4 (broken)",
        "future job stale (remind)",
    }
    assert "future jobs that are SUCCESS (1)" in converted.remarks


def test_services_get_the_calls_that_trendyol_made(source, tickwell, nodes, target):
    job_file = tickwell("convert", "trendyol-db", source, "--paused").stdout
    applied = tickwell("apply", "-", input=job_file.replace("http://127.0.0.1:1", target.url))
    assert applied.returncode == 0, applied.stderr
    nodes.start("a")
    for job in Job.objects.filter(name__in=["report", "sync", "remind-ahead"]):
        start(job)

    wait_for(lambda: len(target.calls) == 3, "all three call")
    future, rest, bean = sorted(target.calls, key=lambda call: call.path)
    assert (rest.method, rest.path) == ("PUT", "/report?all=1")
    assert rest.body.decode() == '{"a":  "${{ run.id }} ş"}'
    assert rest.headers["content-type"] == "application/json"
    assert rest.headers["x-task-id"] == rest.headers["x-correlationid"] != bean.headers["x-task-id"]
    task = {"bean": "stockService", "method": "sync", "taskId": bean.headers["x-task-id"]}
    assert (bean.path, json.loads(bean.body)) == ("/scheduler/invoke", task)
    assert (future.path, future.headers["x-correlationid"]) == ("/remind", "ahead")
