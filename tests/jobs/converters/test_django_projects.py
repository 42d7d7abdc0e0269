"""django-q2 and Celery beat, against the real packages."""

import json
import subprocess
from functools import cache
from pathlib import Path

import pytest

from jobs.converters.preview import next_times
from jobs.exceptions import Refusal
from tests.jobs.converters.converting import Converted, utc
from tests.rig.projects import python_with

NOW, ZONE = utc("2091-01-10 11:22:33"), "Europe/Berlin"
SOON = "2091-01-12T08:30:00Z"


def every(kind, next_run=SOON, **fields):
    return {"schedule_type": kind, "next_run": next_run, **fields}


DJANGO_Q = {
    "once": every("O", args="'one'"),
    "once, kept": every("O", repeats=5, args="[1, 2]"),
    "minutes": every("I", minutes=7, args="1, 'Zoë', None", kwargs="a=1, b={'c': [True]}"),
    "no minutes": every("I", kwargs="{'a': -1.5, 'q_options': {'timeout': 30}, 'group': 'g'}"),
    "hourly": every("H", "2091-03-24T20:00:00Z", args="()", kwargs="timeout=5, task_name='n'"),
    "daily": every("D", "2091-03-20T08:30:00Z"),
    "weekly, 3 times": every("W", repeats=3),
    "biweekly": every("BW"),
    "monthly": every("M"),
    "monthly on the 31st": every("M", "2091-03-31T10:00:00Z"),
    "on the 31st, 14 times": every("M", "2091-03-31T10:00:00Z", repeats=14),
    "on the 31st, twice": every("M", "2091-03-31T10:00:00Z", repeats=2),
    "just after midnight": every("M", "2091-01-14T23:30:00Z"),
    "bimonthly": every("BM", "2091-08-31T10:00:00Z"),
    "quarterly": every("Q"),
    "yearly": every("Y", "2091-03-28T10:00:00Z"),
    "leap day": every("Y", "2092-02-29T10:00:00Z"),
    "never": every("D", repeats=0),
    "cron, 4 times": {"schedule_type": "C", "cron": "0 9 * * *", "repeats": 4},
} | {
    f"cron {number}": {"schedule_type": "C", "cron": cron}
    for number, cron in enumerate(
        [
            *("0 9 * * mon-fri", "*/20 * * * *", "0 9 13 * fri", "0 9 */5 * mon", "0 9 1 * 0-6"),
            *("0 22-1 L * *", "0 9 * * fri#3,mon#1", "0 9 * * L5", "0 9 15W * *", "@weekly"),
            *("5/15 9 ? * sat-sun", "*/5 * * * * 30", "0 9 1 jan,jul * 0", "0 9 * * 7"),
        ]
    )
}


def crontab(text, timezone=ZONE, **fields):
    names = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
    return {"crontab": dict(zip(names, text.split(), strict=True), timezone=timezone), **fields}


def interval(count, period, **fields):
    return {"interval": {"every": count, "period": period}, **fields}


CELERY = {
    "seconds": interval(45, "seconds", args='[1, "Zoë"]', kwargs='{"a": {"b": null}}'),
    "from its last run": interval(3, "hours", last_run_at="2091-01-10T10:00:00Z"),
    "days over a clock change": interval(10, "days"),
    "microseconds": interval(2_000_000, "microseconds"),
    "starts later": interval(5, "minutes", start_time=SOON),
    "expires": interval(1, "days", start_time=SOON, expires="2091-01-16T08:30:00Z"),
    "one-off interval": interval(1, "hours", one_off=True),
    "one-off crontab": crontab("0 9 * * *", one_off=True),
    "has run": interval(1, "hours", one_off=True, total_run_count=1),
    "clocked": {"clocked": {"clocked_time": SOON}, "one_off": True},
    "disabled": crontab("0 9 * * *", enabled=False),
    "another zone": crontab("30 7 * * sun", "America/New_York"),
    "crontab that starts later": crontab("0 9 * * *", start_time="2091-02-01T00:00:00Z"),
} | {
    f"crontab {number}": crontab(text)
    for number, text in enumerate(
        [
            *("0 9 * * mon-fri", "*/20 * * * *", "0 9 13 * fri", "0 9 1-7,15-21 * 1"),
            *("0 9 */2 * */2", "50-10/7 22-1 * * *", "0 9 * * friday-monday", "0 9 31 */3 *"),
            *("0 9 1 nov-february *", "0 9 1-31 * sat", "15,45 */6 * * *"),
        ]
    )
}
SCHEDULES = {"django-q": DJANGO_Q, "celery-beat": CELERY}


@cache
def real(kind):
    script = Path(__file__).with_name("real_schedulers.py")
    command = [python_with("django-5"), script, kind, ZONE, str(NOW.timestamp())]
    done = subprocess.run(
        command, input=json.dumps(SCHEDULES[kind]), capture_output=True, text=True, env={}
    )
    assert done.returncode == 0, done.stderr
    reply = json.loads(done.stdout)
    return reply["runs"], Converted(kind, reply["dump"], app="shop", timezone=ZONE)


@pytest.mark.parametrize("kind", SCHEDULES)
def test_each_job_has_the_times_and_arguments_that_the_real_package_gives(kind):
    runs, converted = real(kind)
    assert not converted.left_out
    ours = {
        job.name: [
            [round(at.timestamp()), job.python.args, job.python.kwargs]
            for at in ([] if job.paused else next_times(job, {}, NOW, 20))
        ]
        for job in converted.jobs
    }
    assert {name: (ours[name], runs[name]) for name in runs if ours[name] != runs[name]} == {}
    assert sum(len(times) == 20 for times in runs.values()) > len(runs) / 2


def test_an_expression_is_respelt_only_where_it_would_be_read_differently():
    _, converted = real("celery-beat")
    crons = [converted[f"crontab {number}"].triggers[0].cron for number in (0, 2, 6)]
    assert crons == ["0 9 * * mon-fri", "0 0 9 13 * 5", "0 9 * * 0-1,5-6"]


def from_django_q(**fields):
    rows = [{"name": "good", "func": "a.b", **every("D")}, {"name": "it", "func": "a.b"}]
    rows[1] |= every("D") | fields
    dump = [{"model": "django_q.schedule", "pk": n, "fields": row} for n, row in enumerate(rows)]
    return Converted("django-q", json.dumps(dump), app="shop", timezone=ZONE)


def from_celery(kind="interval", schedule=None, **fields):
    rows = [
        ("intervalschedule", 1, {"every": 1, "period": "hours"}),
        (f"{kind}schedule", 2, schedule or {"every": 1, "period": "hours"}),
        ("periodictask", 1, {"name": "good", "task": "a.b", "interval": 1}),
        ("periodictask", 2, {"name": "it", "task": "a.b", kind: 2} | fields),
    ]
    dump = [{"model": f"django_celery_beat.{m}", "pk": pk, "fields": row} for m, pk, row in rows]
    return Converted("celery-beat", json.dumps(dump), app="shop")


def test_arguments_are_never_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert "not plain values" in from_django_q(args=code).left_out["schedule 1 (it)"]
    assert from_django_q(kwargs=f"a={code}")["it"].paused
    assert from_django_q(kwargs=f"a=1), {code}, f(b=1")["it"].paused
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("convert", "fields", "cause"),
    [
        (from_django_q, {"args": "{1, 2}"}, "JSON can't: set"),
        (from_django_q, {"kwargs": "a={1: 2}"}, "keys are not all text"),
        (from_django_q, {"args": "(" * 5000}, "not plain values"),
        (from_django_q, {"func": "print"}, "a module and a function"),
        (from_django_q, {"next_run": None}, "no next run"),
        (from_django_q, {"schedule_type": "X"}, "not a type of schedule"),
        (from_django_q, {"schedule_type": "C", "cron": "R 9 * * *"}, "at random"),
        (from_django_q, {"schedule_type": "C", "cron": "0 9 * * * 0 2095"}, "has a year"),
        (from_django_q, {"schedule_type": "C", "cron": "0 9 1 * fri#2"}, "two triggers"),
        (from_django_q, {"schedule_type": "C", "cron": None}, "columns"),
        (from_celery, {"kind": "solar", "schedule": {"event": "sunrise"}}, "follows the sun"),
        (from_celery, {"task": "celery.backend_cleanup"}, "Celery's own"),
        (from_celery, {"interval": 9}, "dump all of django_celery_beat"),
        (from_celery, {"args": "['a']"}, "args are not JSON"),
        (from_celery, {"kwargs": "[1]"}, "not a JSON object"),
        (from_celery, {"kind": "crontab", "schedule": crontab("0 9 * * 7")["crontab"]}, "0 to 6"),
    ],
)
def test_one_that_cannot_be_converted_is_left_out_alone_with_the_cause(convert, fields, cause):
    converted = convert(**fields)
    assert [job.name for job in converted.jobs] == ["good"]
    assert cause in "".join(converted.left_out.values())


@pytest.mark.parametrize(
    ("convert", "fields", "reason"),
    [
        (from_django_q, {"hook": "a.done"}, "its hook a.done"),
        (from_django_q, {"kwargs": "q_options={'hook': 'a.done'}"}, "its hook a.done"),
        (from_django_q, every("O", "2020-01-01T00:00:00Z"), "its time has passed"),
        (from_celery, {"schedule": {"every": 500, "period": "microseconds"}}, "rounded to 1 s"),
        (from_celery, {"task": "send-digest"}, "the task that is named send-digest"),
        (from_celery, {"task": "digest"}, "the task that is named digest"),
        (from_celery, {"task": "mail:digest"}, "the task that is named mail:digest"),
        (from_celery, {"args": '[[{"__type__": "decimal", "__value__": "1"}]]'}, "hold a decimal"),
        (from_celery, {"expires": "2020-01-01T00:00:00Z"}, "has expired"),
        (
            from_celery,
            {"expires": "2020-01-01T00:00:00Z", "date_changed": "2021-01-01T00:00:00Z"},
            "has expired",
        ),
        (from_celery, {"kind": "clocked", "schedule": {"clocked_time": "2020-01-01"}}, "passed"),
    ],
)
def test_one_that_would_not_do_the_same_is_paused(convert, fields, reason):
    job = convert(**fields)["it"]
    assert job.paused
    assert reason in job.description


def test_what_django_q_has_beside_arguments_carries_over():
    command = from_django_q(func="django.core.management.call_command", args="'purge', 'a b'")
    assert command["it"].definition["python"] == {"app": "shop", "manage": "purge 'a b'"}
    job = from_django_q(kwargs="timeout=90", intended_date_kwarg="day", args="'${{ x }}'")["it"]
    assert job.timeout.total_seconds() == 90
    assert job.python.kwargs == {"day": "${{ run.scheduled_for }}"}
    assert job.python.args == ["${{ params.opening_braces }} x }}"]


def test_without_use_tz_times_are_in_the_projects_zone():
    job = from_django_q(next_run="2091-07-01T09:00:00")["it"]
    assert next_times(job, {}, NOW, 1) == [utc("2091-07-01 07:00")]


def test_midnight_on_the_first_stays_there():
    converted = from_django_q(**every("M", "2091-01-31T23:00:00Z"))
    assert next_times(converted["it"], {}, NOW, 3)[2] == utc("2091-03-31 22:00")
    assert "it keeps day 1" in converted.remarks


@pytest.mark.parametrize("kind", SCHEDULES)
@pytest.mark.parametrize(
    ("source", "app", "cause"),
    [
        ("[]", None, "app: is required"),
        ("Loading settings\n[]", "shop", "line 1 column 1"),
        ("[" * 100_000, "shop", "can't be read as JSON"),
        ('{"jobs": []}', "shop", "not a list of Django's rows"),
        ('[{"model": "auth.user", "fields": {}}]', "shop", "has no rows of django_"),
    ],
    ids=range(5),
)
def test_a_source_that_is_no_dump_is_refused_with_the_cause(kind, source, app, cause):
    with pytest.raises(Refusal, match=cause):
        Converted(kind, source, app=app)
