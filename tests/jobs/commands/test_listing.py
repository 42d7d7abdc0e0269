import json
from datetime import datetime, timedelta

import pytest

from jobs.engine import planning
from jobs.engine.sql import database_now
from jobs.exceptions import NotFound, Refusal
from jobs.models import Job, Run, Trigger
from jobs.operations.calendars import save_calendars
from jobs.queries.upcoming import next_runs
from jobs.schedules import CalendarSpec
from tests.jobs.pages.conftest import add_run
from tests.jobs.schedules.test_cron_cases import CASES
from tests.rig.jobs import ADMIN, in_seconds, save, start

pytestmark = pytest.mark.django_db


def plan_ahead(seconds):
    now = database_now()
    planning.plan(list(Trigger.objects.all()), now, now + timedelta(seconds=seconds))


def test_runs_lists_what_is_or_was_due_newest_first(command):
    job = save("a", {"at": in_seconds(60)})
    plan_ahead(120)
    older, newer = start(job), start(save("b"))

    first, second = json.loads(command("runs", "--json"))

    assert Run.objects.count() == 3
    assert first["id"] == newer.pk
    assert second == {
        "id": older.pk,
        "job": "default/a",
        "state": "waiting",
        "reason": "",
        "attempt": 1,
        "node": None,
        "scheduled_for": older.scheduled_for.isoformat().replace("+00:00", "Z"),
        "due_at": older.due_at.isoformat().replace("+00:00", "Z"),
        "started_at": None,
        "finished_at": None,
        "count": 1,
        "last_slot": None,
        "parent": None,
        "step": None,
        "item": None,
        "version": None,
        "cause": "manual",
        "code": None,
        "task": None,
        "awaits_until": None,
    }


def test_lateness_counts_from_when_the_attempt_was_due_and_not_from_its_slot(command):
    add_run(save("a"), scheduled_for=database_now() - timedelta(days=400), cause="backfill")
    _, row = command("runs").splitlines()
    assert row.split()[5] == "0.010s"


def test_runs_can_be_narrowed_even_to_a_deleted_job(command):
    gone, kept = start(save("gone")), start(save("kept"))
    Run.objects.filter(pk=kept.pk).update(node="n")
    command("delete", "gone")

    def ids(*options):
        return [run["id"] for run in json.loads(command("runs", "--json", *options))]

    assert ids("--job", "gone") == ids("--state", "cancelled") == [gone.pk]
    assert ids("--node", "n") == ids("--limit", 1) == [kept.pk]
    with pytest.raises(NotFound, match="did you mean 'default/kept'"):
        ids("--job", "kep")


@pytest.mark.parametrize("force_colour", ["", "1"])
def test_what_users_and_jobs_wrote_stays_text(command, monkeypatch, force_colour):
    monkeypatch.setenv("TTY_COMPATIBLE", force_colour)
    run = start(save("[bold]:smile:"))
    Run.objects.update(reason="a\x1b[2J\nb\x9b", output="a\x1b]0;title\x07\r\n\tb\u202e")

    _, row = command("runs").splitlines()

    assert "default/[bold]:smile:" in row
    assert row.endswith("a\\x1b[2J b\\x9b")
    assert '"a\\u001b[2J\\nb\\u009b"' in command("runs", "--json")
    assert command("output", run.pk) == "a\\x1b]0;title\\x07\n\tb\\u202e"
    assert command("output", run.pk, "--raw") == Run.objects.get().output


def test_jobs_gives_each_jobs_next_run(command):
    soon = in_seconds(3600)
    save("a", {"at": soon + timedelta(hours=1)}, {"at": soon})
    save("b", {"every": "1h"}, paused=True)

    rows = json.loads(command("jobs", "--json"))

    assert [(row["group"], row["name"], row["paused"], row["next_run"]) for row in rows] == [
        ("default", "a", False, f"{soon:%Y-%m-%dT%H:%M:%S}Z"),
        ("default", "b", True, None),
    ]
    assert "Every hour" in command("jobs")
    assert command("jobs", "--group", "other", "--json") == "[]\n"


def test_the_next_run_is_one_that_is_planned_already_rather_than_the_cursor():
    first = in_seconds(60)
    job = save("a", {"every": "1s", "starts_at": first})
    plan_ahead(75)

    assert Trigger.objects.get().next_at > first
    assert next_runs([job]) == {job.pk: first}


def test_the_next_run_is_never_an_excluded_or_a_past_slot(django_assert_max_num_queries):
    save_calendars(ADMIN, [CalendarSpec(name="rest", exclude={"dates": ["2040-01-01"]})])
    daily = {"cron": "0 9 * * *", "starts_at": "2040-01-01", "calendar": "rest"}
    excluded = [save(f"a{n}", daily) for n in range(5)]
    overdue = save("b", {"cron": "0 0 1 1 *"})
    new_year = overdue.triggers.get().next_at
    overdue.triggers.update(next_at=new_year.replace(year=2020))

    with django_assert_max_num_queries(6):
        upcoming = next_runs(Job.objects.all())

    second_day = datetime.fromisoformat("2040-01-02T09:00Z")
    assert upcoming == {job.pk: second_day for job in excluded} | {overdue.pk: new_year}


def test_next_agrees_with_each_dialects_own_program(command):
    for case in (case for case in CASES if "next" in case):
        options = [f"--{key}={case[key]}" for key in ("dialect", "timezone", "after")]
        printed = command("next", *options, "--", case["expression"]).split()

        assert [datetime.fromisoformat(at).timestamp() for at in printed] == [
            datetime.fromisoformat(at).timestamp() for at in case["next"]
        ], case


def test_next_prints_nothing_for_an_expression_that_never_fires(command):
    assert command("next", "0 0 30 2 *") == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["61 * * * *"], "61"),
        (["* * * * *", "--timezone", "Mars"], "'Mars' is not a time zone"),
        (["* * * * *", "--after", "soon"], "--after: 'soon' is not a date"),
        (["* * * * *", "--dialect", "sprung"], "did you mean 'spring'"),
    ],
)
def test_next_names_what_is_wrong(command, arguments, cause):
    with pytest.raises(Refusal, match=cause):
        command("next", *arguments)
