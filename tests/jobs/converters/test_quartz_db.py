"""Against a database that Debian's Quartz has filled, and the times that Quartz itself gives."""

import json
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from random import Random
from zipfile import ZipFile

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from jobs.converters.database import tables_at
from jobs.converters.preview import next_times
from jobs.converters.quartz import java
from jobs.converters.quartz.calendars import calendars_in
from jobs.exceptions import Refusal
from jobs.jobfile.applying import apply_file
from jobs.models import Job
from tests.jobs.converters.converting import EVERY_CLASS, Converted, utc
from tests.rig.jobs import ADMIN, ended, start
from tests.rig.proxy import Proxy

JARS = [
    Path(f"/usr/share/java/{name}.jar")
    for name in ("quartz2", "postgresql", "slf4j-api", "slf4j-nop")
]
SCHEMA = "org/quartz/impl/jdbcjobstore/tables_postgres.sql"
ZONE = "Europe/Berlin"
BEFORE_ALL = utc("2040-01-01")
# Each has a test of its own.
DIFFERENT = {"cron-gap", "too-fine", "own-calendar", "blob", "usual", "apac"}
RUNNING = """
INSERT INTO qrtz_job_details
SELECT name, 'job', 'DEFAULT', NULL, 'a.B', true, true, false, false
FROM unnest('{a,b}'::text[]) name;
INSERT INTO qrtz_triggers
SELECT scheduler, name, 'g', 'job', 'DEFAULT', NULL, 1000, -1, 5, state, 'CRON', 0, 0
FROM (VALUES ('a', 'busy', 'BLOCKED'), ('a', 'overdue', 'WAITING'), ('a', 'over', 'COMPLETE'),
    ('b', 'broken', 'ERROR')) given (scheduler, name, state);
INSERT INTO qrtz_cron_triggers
SELECT sched_name, trigger_name, 'g', '* * * * * ?' FROM qrtz_triggers
"""


@pytest.fixture(scope="session")
def store(other_database, tmp_path_factory):
    """The database's address, and Quartz's next times by trigger."""
    if not (shutil.which("javac") and all(jar.exists() for jar in JARS)):
        pytest.skip("needs a JDK, libquartz2-java and libpostgresql-jdbc-java")
    classes, source = tmp_path_factory.mktemp("java"), Path(__file__).with_name("QuartzStore.java")
    path = ":".join(map(str, [*JARS, classes]))
    subprocess.run(["javac", "-encoding", "UTF-8", "-cp", path, "-d", classes, source], check=True)
    schema = ZipFile(JARS[0]).read(SCHEMA).decode()
    with other_database() as url:
        with psycopg.connect(url, autocommit=True) as database:
            database.execute(schema)
            database.execute(schema.replace("QRTZ_", "TEXT_"))
            server = database.info
            proxy = Proxy(f"{server.host}/.s.PGSQL.{server.port}")  # JDBC speaks only TCP.
            jdbc = f"jdbc:postgresql://127.0.0.1:{proxy.port}/{server.dbname}?user={server.user}"
        command = ["java", "-cp", path, f"-Duser.timezone={ZONE}", "QuartzStore", jdbc]
        try:
            output = subprocess.check_output(command, text=True, timeout=180)
        finally:
            proxy.close()
        lines = (line.split("\t") for line in output.splitlines())
        yield url, {name: [*map(datetime.fromisoformat, times)] for name, *times in lines}


@pytest.fixture(scope="session")
def converted(store):
    return Converted("quartz-db", store[0], timezone=ZONE, urls=EVERY_CLASS)


def times_of(converted, name):
    return next_times(converted[name], converted.conversion.calendars, BEFORE_ALL, 20)


def query(url, statement):
    with psycopg.connect(url) as database:
        return [value for (value,) in database.execute(statement)]


def test_every_type_of_trigger_and_calendar_gives_quartzs_next_20_times(store, converted):
    url, quartz = store
    expected = {name: times for name, times in quartz.items() if name not in DIFFERENT}

    assert {name: times_of(converted, name) for name in expected} == expected
    assert len(expected) > 70
    types = query(url, "SELECT DISTINCT trigger_type FROM qrtz_triggers ORDER BY 1")
    assert types == ["BLOB", "CAL_INT", "CRON", "DAILY_I", "SIMPLE"]


def test_a_time_that_the_clocks_jump_over_runs_where_quartz_skipped_it(store, converted):
    quartz, ours = store[1]["cron-gap"], times_of(converted, "cron-gap")

    assert ours == sorted([*quartz[:19], utc("2040-03-25 01:00")])


def test_a_jobs_settings_carry_over(converted):
    job = converted["billing/report"]

    assert (job.overlap, job.recover, job.priority, job.paused) == ("queue", True, 9, False)
    assert job.description == "Sends it."
    assert {t.name: t.paused for t in job.triggers} == {"usual": True, "apac": False}
    assert "job billing.report: note: it could change its own data" in converted.remarks
    plain = converted["default/once"]
    assert (plain.overlap, plain.recover, plain.priority) == ("allow", False, 5)


def test_misfire_instructions_carry_over(converted):
    expected = {
        "run-all": "run_all",
        "skip": "skip",
        "cron-ends": "run_once",
        "endless": "skip",
        "counted": "run_once",
        "once": "run_once",
    }

    assert {name: converted[name].triggers[0].misfire for name in expected} == expected


def test_only_what_cannot_be_carried_over_is_paused_and_each_says_why(converted):
    paused = {job.name: job.description for job in converted.jobs if job.paused}

    assert paused.keys() == {"late", "too-fine", "own-calendar", "objects", "blob"}
    assert paused["late"] == "It was paused in Quartz."
    assert "1500 ms is rounded to 2 s" in paused["too-fine"]
    assert "QuartzStore$OwnCalendar is not one of Quartz's own" in paused["own-calendar"]
    assert "'since' is a java.util.Date" in paused["objects"]
    assert converted["objects"].params == {"kept": "yes"}
    assert converted.left_out.keys() == {"trigger DEFAULT.blob", "calendar own-calendar"}


def test_a_class_with_no_url_is_paused(store):
    converted = Converted("quartz-db", store[0], urls=["*$Exclusive=http://127.0.0.1:1/"])

    assert [job.key for job in converted.jobs if not job.paused] == ["billing/report"]
    assert "the class QuartzStore$Plain needs an action" in converted["once"].description


def test_a_wrongly_assumed_zone_is_noticed(store, converted):
    wrong = Converted("quartz-db", store[0], timezone="America/Chicago", urls=EVERY_CLASS)

    assert "do not start at midnight in America/Chicago" in wrong["holidays"].description
    assert "DEFAULT.daily-once: note: it will not run at Quartz's next time" in wrong.remarks
    assert "Quartz's next time" not in converted.remarks


def test_data_stored_as_properties_is_read_under_another_prefix(store):
    [job] = Converted("quartz-db", store[0], table_prefix="public.TEXT_").jobs

    assert list(job.params.values()) == ["é=\n😀"]
    assert list(job.http.json_body["data"]) == ["a key"]


def test_the_file_applies_and_converting_again_changes_nothing(db, store, converted):
    assert {outcome.verb for outcome in apply_file(ADMIN, converted.file)} == {"created"}

    again = Converted("quartz-db", store[0], timezone=ZONE, urls=EVERY_CLASS)

    assert {outcome.verb for outcome in apply_file(ADMIN, again.file)} == {"unchanged"}


def test_the_mapped_url_is_sent_the_jobs_data_as_it_was(store, nodes, target):
    converted = Converted("quartz-db", store[0], urls=[f"*={target.url}/quartz"], group="moved")
    converted.file.jobs[:] = [converted["report"]]
    del converted.file.origins["jobs"][1:]
    apply_file(ADMIN, converted.file)
    nodes.start("a")

    assert ended(start(Job.objects.get())).state == "succeeded"
    assert json.loads(target.calls[0].body) == {
        "job": "report",
        "group": "billing",
        "class": "QuartzStore$Exclusive",
        "data": {"region": "Türkiye ${{ run.id }}", "page.size": "50", "draft": "true"},
    }


def test_damaged_java_objects_are_refused_and_never_crash(store):
    random = Random(1)
    calendars = query(store[0], "SELECT calendar FROM qrtz_calendars ORDER BY calendar_name")
    [data] = query(store[0], "SELECT job_data FROM qrtz_job_details WHERE job_name = 'report'")

    def damaged(blob):
        place = random.randrange(2, len(blob))
        return blob[:place] + random.randbytes(1) + blob[place + 1 :]

    refused = 0
    for blob in calendars * 40:
        try:
            calendars_in(damaged(blob), "name", ZONE)
        except (ValueError, OverflowError):
            refused += 1
    assert refused > 20
    assert sum(bool(java.job_data(damaged(data))[1]) for _ in range(200)) > 20
    assert java.job_data(data[:-9]) == (
        {},
        ["its data can't be read: it is not a readable Java object"],
    )


def test_the_source_is_opened_read_only_and_a_missing_column_is_named(other_database):
    with other_database() as url:
        with psycopg.connect(url) as database:
            database.execute("CREATE SEQUENCE reads")
            database.execute("CREATE VIEW qrtz_job_details AS SELECT nextval('reads') AS job_name")

        with pytest.raises(Refusal, match="read-only transaction"), tables_at(url, "") as rows:
            rows("qrtz_job_details", "job_name")
        with pytest.raises(Refusal, match=r'"sched_name" does not exist.*Quartz 2'):
            Converted("quartz-db", url)


def test_several_schedulers_and_states_of_a_running_quartz_are_told_apart(store, other_database):
    with other_database() as url:
        with psycopg.connect(url) as database:
            database.execute(ZipFile(JARS[0]).read(SCHEMA))
            database.execute(RUNNING)
        converted = Converted("quartz-db", url, urls=EVERY_CLASS)

    assert {job.key: job.paused for job in converted.jobs} == {
        "a.default/job": False,
        "b.default/job": True,
    }
    assert [trigger.name for trigger in converted["a.default/job"].triggers] == ["busy", "overdue"]
    assert converted.left_out == {"trigger a.g.over": "Quartz has finished with it"}
    assert "a.g.overdue: note: the run due at 1970-01-01T00:00:01+00:00" in converted.remarks
    assert "stopped it after an error" in converted["b.default/job"].description


def test_a_wrong_database_is_refused_with_the_cause(private_database):
    url = private_database.url
    with pytest.raises(Refusal, match=r'"qrtz_job_details" does not exist.*another prefix'):
        Converted("quartz-db", url)
    with pytest.raises(Refusal, match='"absent" does not exist'):
        Converted("quartz-db", make_conninfo(url, dbname="absent"))
    with pytest.raises(Refusal, match="must be a URL") as refusal:
        Converted("quartz-db", "mysql://ada:hunter2@/jobs")
    assert "hunter2" not in str(refusal.value)
