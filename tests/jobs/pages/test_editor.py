import re

import pytest

from jobs.actions.expectations import Expectation
from jobs.models import AuditEntry, Calendar, Job, Role
from jobs.operations import pausing, saving
from jobs.operations.calendars import save_calendars
from jobs.operations.pools import save_pools
from jobs.schedules import TRIGGER_KINDS, CalendarSpec
from jobs.schedules.calendar_spec import Exclusions
from jobs.specs.job import JobSpec
from jobs.specs.steps import StepSpec
from jobs.specs.strict import keys_of
from jobs.specs.work import ACTION_KINDS
from tests.jobs.pages.conftest import (
    ROOT,
    add_job,
    errors_in,
    form_in,
    signed_in,
    submit,
)
from tests.jobs.pages.test_editor_steps import Editor

NEW, EDIT = "/jobs/-/new/", "/jobs/default/report/edit/"
SIMPLE = {"name": "report", "http-url": "http://127.0.0.1:1/", "trigger-0-cron": "0 9 * * *"}
AWKWARD = {
    "text": "5",
    "number": 5,
    "none": None,
    "lines": "a\nb",
    "pad": " x ",
    "deep": {"a": [1]},
}
TRIGGERS = [
    {"cron": "0 0 9 * * 1", "dialect": "spring", "calendar": "days", "if_excluded": "next"},
    {"cron": "0 9 * * *", "dst_gap": "skip", "misfire": "run_all", "misfire_limit": 3},
    {"every": "90s", "between": "09:00-17:00", "weekdays": ["mon", "fri"], "paused": True},
    {"at": "2047-10-27T02:30:00+01:00", "timezone": "Europe/Berlin", "params": AWKWARD},
    {"delay": "1h", "starts_at": "2040-01-01T00:00:00.250Z", "max_runs": 2, "name": " odd "},
    {"after": "default/first", "outcome": "any", "same_node": True},
]
ACTIONS = [
    {
        "http": {
            "url": "http://h/",
            "method": "PUT",
            "headers": {"A": '"x"', "B": "1"},
            "json": AWKWARD,
        }
    },
    {"http": {"url": "http://h/", "body": "\none\r\ntwo\n"}},
    {"http": {"url": "http://h/", "json": False}},
    {
        "shell": {
            "command": "a\n  b\n",
            "env": {"A": "", "B": "x\ny"},
            "stdin": " ",
            "program": "sh",
        }
    },
    {"python": {"function": "a.b", "args": [1, "2"], "kwargs": AWKWARD, "cwd": "/srv"}},
]
CALL = {"url": "http://h/"}
STEPS = [
    *({"name": f"s{n}", **action} for n, action in enumerate(ACTIONS)),
    {
        "name": "all", "needs": ["s3", "s0", "s3"], "when": "failure", "http": CALL,
        "for_each": ["a, b", "1", 1, None, AWKWARD], "at_once": 2, "timeout": "90s",
        "kill_after": "1s", "await_result": True, "stop_if_isolated": True, "retries": 2,
        "retry_delay": "1m", "retry_on": [429, "5xx"], "recover": True, "pool": "few",
        "priority": -1, "nodes": ["a,b", "c"], "labels": ["[]"],
    },
    {
        "name": "none", "needs": [], "remote_method": CALL | {"bean": "b", "method": "m"},
        "kill_after": "0s", "stop_if_isolated": False, "retries": 0, "retry_delay": "0s",
        "retry_on": [], "recover": False, "priority": 0, "nodes": [], "labels": [],
    },
    {
        "name": "7", "needs": ["none"], "when": "always", "for_each": 1,
        "message": {"exchange": "e", "type": "t"},
    },
]  # fmt: skip


@pytest.fixture
def shared(db):
    save_calendars(ROOT, [CalendarSpec(name="days")])
    save_pools(ROOT, {"few": 1})
    add_job("first")


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("url", [EDIT, "/admin/jobs/job/{}/change/"])
def test_saving_an_untouched_job_changes_nothing(browser, shared, action, url):
    job = add_job(
        **action, triggers=TRIGGERS, params=AWKWARD, nodes=["a,b", "c"], pool="few", paused=True,
        priority=0, timeout="90s", recover=True, overlap="allow", description="Two\r\nlines",
    )  # fmt: skip
    entries = AuditEntry.objects.count()
    assert submit(browser, url.format(job.pk)).status_code == 302
    assert Job.objects.get(pk=job.pk).definition == job.definition
    assert AuditEntry.objects.count() == entries


@pytest.mark.parametrize("url", [EDIT, "/admin/jobs/job/{}/change/"])
def test_opening_every_step_and_saving_changes_nothing(browser, shared, url):
    assert {key for step in STEPS for key in step} == keys_of(StepSpec)
    job = add_job(steps=STEPS, retries=3, recover=True, labels=["x"])
    assert submit(browser, url.format(job.pk)).status_code == 302
    editor = Editor(browser, url.format(job.pk))
    for step in STEPS:
        editor.press("open", step["name"])
    assert editor.save()
    assert Job.objects.get(pk=job.pk).version == job.version


def test_every_step_setting_reads_back_from_its_text(browser, shared):
    add_job(steps=STEPS)
    editor, retyped = Editor(browser), Editor(browser, NEW)
    retyped.form |= {"name": "retyped", "does": "steps", "trigger": []}
    for step in STEPS:
        texts = editor.press("open", step["name"]).form
        retyped.press("add")
        retyped.form |= {name: text for name, text in texts.items() if name.startswith("step-")}
        retyped.form["step-needs"] = [
            retyped.key(STEPS[int(n)]["name"]) for n in texts.get("step-needs", [])
        ]
    assert retyped.save()
    *_, everything, nothing, _ = Job.objects.get(name="retyped").definition["steps"]
    # A text box can't tell these from their look-alikes, so only an untouched one keeps them.
    assert everything == STEPS[-3] | {"needs": ["s0", "s3"], "nodes": ["a", "b", "c"], "labels": []}
    assert nothing == STEPS[-2]


def test_adding_a_param_leaves_the_others_as_they_were(browser):
    add_job(params=AWKWARD)
    [shown] = form_in(browser.get(EDIT))["params"]
    submit(browser, EDIT, {"params": f"{shown}\r\nurl = http://a/?b=c"})
    assert Job.objects.get().spec.params == AWKWARD | {"url": "http://a/?b=c"}


@pytest.mark.parametrize("url", [NEW, "/admin/jobs/job/add/"])
def test_every_field_of_the_models_has_an_input(browser, url):
    names = set(re.findall(r'name="([\w.-]+)"', browser.get(url).text))
    assert names >= {f"http-expect.{key}" for key in keys_of(Expectation)}
    names |= {name.partition(".")[0] for name in names}
    assert names >= keys_of(JobSpec) - {*ACTION_KINDS, "triggers"}
    assert names >= {
        f"{kind}-{key}" for kind, model in ACTION_KINDS.items() for key in keys_of(model)
    }
    assert names >= {
        f"trigger-0-{key}" for model in TRIGGER_KINDS.values() for key in keys_of(model)
    }


def test_a_job_with_all_the_triggers_that_it_may_have_can_be_posted(browser):
    add_job(triggers=[{"every": f"{n + 1}h"} for n in range(100)])
    assert submit(browser, EDIT).status_code == 302


def test_a_new_job_takes_the_browsers_zone_and_only_the_chosen_kinds(browser):
    browser.cookies["tickwell_zone"] = "Asia%2FTokyo"
    submit(browser, NEW, SIMPLE | {"shell-command": "ls", "trigger-0-every": "5m"})
    assert Job.objects.get().definition == {
        "name": "report",
        "http": {"url": "http://127.0.0.1:1/"},
        "triggers": [{"cron": "0 9 * * *", "dialect": "unix", "timezone": "Asia/Tokyo"}],
    }


@pytest.mark.parametrize(
    ("field", "typed", "cause"),
    [
        ("name", "", "is required"),
        ("name", "a/b", "no /"),
        ("http-url", "ftp://x", "must start with http"),
        ("http-json", "{oops", "is not JSON"),
        ("http-json", "NaN", "is not JSON"),
        ("http-headers", "A: 1\nA: 2", "line 2 gives A again"),
        ("params", "no colon", "line 1 is not name: value"),
        ("params", "1st: x", "1st: a name has letters"),
        ("description", "a\0b", "NUL"),
        ("retries", "10,000", "must be a whole number"),
        ("pool", "absent", "there is no pool"),
        ("trigger-0-cron", "", "is required"),
        ("trigger-0-cron", "0 0 30 2 *", "no such date"),
        ("trigger-0-timezone", "Berlin", "Europe/Berlin"),
        ("trigger-0-starts_at", "soon", "is not a date"),
    ],
)
def test_an_error_is_beside_its_field_and_nothing_typed_is_lost(browser, field, typed, cause):
    response = submit(browser, NEW, SIMPLE | {"shell-command": "kept", field: typed})
    assert list(errors_in(response)) == [field]
    assert cause in errors_in(response)[field]
    assert "".join(form_in(response)[field]).replace("\r", "") == typed
    assert form_in(response)["shell-command"] == ["kept"]
    assert not Job.objects.exists()


def test_an_edit_does_not_undo_a_pause(browser):
    job = add_job(triggers=[{"every": "1h"}])
    pausing.set_jobs_paused(ROOT, [job], True)
    pausing.set_triggers_paused(ROOT, job.triggers.all(), True)
    submit(browser, EDIT, {"retries": "2"})
    job = Job.objects.get()
    assert (job.spec.retries, job.paused, job.triggers.get().paused) == (2, True, True)


def test_an_expression_can_change_dialect_and_a_time_follows_its_new_zone(browser):
    add_job(triggers=[{"cron": "0 9 * * *", "starts_at": "2040-01-01 09:00"}])
    submit(browser, EDIT, {"trigger-0-cron": "*/5 * * * * *", "trigger-0-timezone": "Asia/Tokyo"})
    [trigger] = Job.objects.get().definition["triggers"]
    assert (trigger["cron"], trigger["starts_at"]) == ("*/5 * * * * *", "2040-01-01T00:00:00Z")


def test_a_job_deleted_meanwhile_keeps_what_was_typed(browser):
    job = add_job()
    mine = form_in(browser.get(EDIT)) | {"retries": "3"}
    saving.delete_jobs(ROOT, [job])
    warned = browser.post(EDIT, mine)
    assert "someone deleted this job" in warned.text
    assert not Job.objects.exists()
    browser.post(NEW, form_in(warned))
    assert Job.objects.get().spec.retries == 3


@pytest.mark.parametrize("work", [ACTIONS[0], {"steps": STEPS}])
def test_a_duplicate_differs_only_in_name(browser, shared, work):
    job = add_job(**work, triggers=TRIGGERS)
    submit(browser, f"{NEW}?copy=default/report")
    copy = Job.objects.get(name="report-copy")
    assert copy.definition == job.definition | {"name": "report-copy"}


def test_an_editor_is_offered_no_code_and_is_kept_to_its_group(db):
    editor = signed_in(Role.EDITOR, "billing")
    assert "shell-command" not in form_in(editor.get(NEW))
    assert "editor role" in errors_in(submit(editor, NEW, SIMPLE | {"group": "ops"}))["group"]
    submit(editor, NEW, SIMPLE | {"kind": "shell", "shell-command": "ls"})
    assert (str(Job.objects.get()), Job.objects.get().spec.kind) == ("billing/report", "http")


def test_the_preview_marks_clock_changes_and_excluded_days(browser):
    calendar = CalendarSpec.model_validate({"name": "days", "exclude": {"dates": ["2047-03-30"]}})
    save_calendars(ROOT, [calendar])
    typed = {"cron": "30 2 * * *", "timezone": "Europe/Berlin", "starts_at": "2047-03-29T00:00"}
    posted = {f"trigger-0-{key}": text for key, text in (typed | {"calendar": "days"}).items()}
    text = browser.post("/triggers/preview/0/", posted).text
    assert "Sun 31 Mar 2047, 03:00:00 CEST" in text
    assert "as the clocks go forward" in text
    assert "calendar days excludes 30 March 2047" in text


@pytest.mark.parametrize("url", ["/calendars/new/", "/admin/jobs/calendar/add/"])
def test_a_calendar_is_set_in_full_and_saved_untouched_without_a_change(browser, url):
    exclude = {
        "weekdays": ["sat", "sun"], "dates": "2040-01-02, 2040-01-03", "yearly": "12-25",
        "days_of_month": "-1", "between": "02:00-03:00", "cron": "* 4 * * *", "dialect": "unix",
        "holidays": "US",
    }  # fmt: skip
    typed = {"name": "days"} | {f"exclude-{key}": text for key, text in exclude.items()}
    submit(browser, url, typed)
    calendar = Calendar.objects.get()
    assert calendar.definition["exclude"].keys() == keys_of(Exclusions)
    assert submit(browser, f"/calendars/{calendar.pk}/").status_code == 302
    assert AuditEntry.objects.count() == 1
    assert "already has this name" in errors_in(submit(browser, url, typed))["name"]


def test_the_year_shows_an_unsaved_calendar(browser):
    typed = {"exclude-weekdays": ["sun"], "exclude-yearly": "12-25", "year": 2040}
    text = browser.post("/calendars/year/", typed).text
    assert "54 days excluded" in text
    assert 'title="25 December">25' in text
