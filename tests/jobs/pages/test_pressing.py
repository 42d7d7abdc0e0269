"""A press acts on what the person saw, and asks first where that is not plain."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from jobs.models import AuditEntry, Job, Retention, Run, Task
from tests.jobs.pages.conftest import add_job, collapsed, form_in, question_in, say_yes, submit

RUN, BACKFILL = "/jobs/default/report/run/", "/jobs/default/report/backfill/"
NEEDY = {"url": "http://h/${{ params.region }}/${{ params.day }}/${{ params.size }}"}


def test_a_backfill_counts_its_runs_in_the_viewers_zone_before_it_adds_them(browser):
    add_job(triggers=[{"cron": "0 9 * * *"}])
    browser.cookies["tickwell_zone"] = "Asia%2FTokyo"
    assert browser.get(BACKFILL).text.count("In Asia/Tokyo.") == 2
    asked = submit(browser, BACKFILL, {"start": "2024-05-01T17:00", "end": "2024-05-02T19:00"})
    assert question_in(asked) == (
        "Add 2 runs of default/report?",
        "From 1 May 2024 at 17:00 to 2 May 2024 at 19:00 (Asia/Tokyo).",
    )
    assert not Run.objects.filter(cause="backfill").exists()
    assert not AuditEntry.objects.filter(verb="backfilled").exists()
    say_yes(browser, BACKFILL, asked)
    assert sorted(run.scheduled_for.day for run in Run.objects.filter(cause="backfill")) == [1, 2]
    assert "No slot in this range" in browser.post(BACKFILL, form_in(asked)).text


def test_a_yes_holds_only_for_the_count_that_was_shown(browser):
    add_job(triggers=[{"cron": "0 9 * * *"}])
    asked = submit(browser, BACKFILL, {"start": "2024-05-01T00:00", "end": "2024-05-03T00:00"})
    submit(browser, "/jobs/default/report/edit/", {"trigger-0-cron": "0 * * * *"})
    assert question_in(say_yes(browser, BACKFILL, asked)).text == "Add 49 runs of default/report?"


def test_a_backfill_into_the_future_ends_when_it_was_asked_for(browser):
    add_job(triggers=[{"cron": "* * * * * *"}])
    start = f"{timezone.now() - timedelta(minutes=1):%Y-%m-%dT%H:%M}"
    asked = submit(browser, BACKFILL, {"start": start, "end": "2100-01-01T00:00"})
    assert form_in(asked)["end"] < ["2100"]
    assert say_yes(browser, BACKFILL, asked).status_code == 302


@pytest.mark.parametrize(
    ("expiry", "question"),
    [("", "Run this task at once?"), ("2024-06-01T00:00", "Schedule a task that has expired?")],
)
def test_a_task_in_the_past_asks_first(browser, expiry, question):
    add_job()
    typed = {"job": "report", "at": "2024-05-01T09:00", "expires_at": expiry}
    asked = submit(browser, "/tasks/new/", typed)
    assert question_in(asked).text == question
    assert "1 May 2024 at 09:00 (UTC) is in the past" in question_in(asked).consequence
    assert not Task.objects.exists()
    say_yes(browser, "/tasks/new/", asked)
    assert Task.objects.count() == 1


def test_a_lower_retention_is_named_before_it_is_saved(browser):
    assert submit(browser, "/retention/", {"max_age": "60d"}).status_code == 302
    asked = submit(browser, "/retention/", {"max_age": "2h"})
    assert "Runs are kept for 2h" in question_in(asked).consequence
    assert Retention.current().max_age == timedelta(days=60)
    say_yes(browser, "/retention/", asked)
    assert Retention.current().max_age == timedelta(hours=2)


@pytest.mark.parametrize("verb", ["run", "pause", "resume", "delete"])
def test_an_action_on_the_list_returns_to_its_filters(browser, verb):
    filtered = "/jobs/?group=default&q=rep&sort=next"
    reply = browser.post(f"/jobs/-/{verb}/", {"job": add_job().pk, "next": filtered})
    assert reply["Location"] == filtered


def test_run_with_params_lists_those_that_the_job_needs(browser):
    add_job(http=NEEDY, params={"size": 5})
    shown = browser.get(RUN)
    assert form_in(shown)["params"] == ["region: \r\nday: \r\nsize: 5"]
    assert "The job needs region and day." in collapsed(shown)
    assert "Line 1 is not" in submit(browser, RUN, {"params": "oops"}).text
    assert "Give a value for day." in submit(browser, RUN, {"params": "region: a\nday:"}).text
    submit(browser, RUN, {"params": "region: a\nday: 3.10"})
    assert Run.objects.get().params == {"region": "a", "day": "3.10"}


def test_run_now_asks_for_params_that_the_run_would_fail_without(browser):
    needy, other = add_job(http=NEEDY), add_job("other")
    assert browser.post("/jobs/-/run/", {"job": needy.pk})["Location"] == RUN
    both = browser.post("/jobs/-/run/", {"job": [needy.pk, other.pk]}, follow=True)
    assert "default/report needs params" in both.text
    assert not Run.objects.exists()


def test_a_press_after_the_session_has_ended_leads_back_to_its_page(browser):
    job = add_job()
    Session.objects.all().delete()
    for origin, back in [
        ("http://testserver/jobs/?q=a", "/jobs/%3Fq%3Da"),
        ("http://other/a", "/"),
    ]:
        reply = browser.post("/jobs/-/delete/", {"job": job.pk}, headers={"Referer": origin})
        assert reply["Location"] == f"/accounts/login/?next={back}"
    assert Job.objects.exists()


def test_an_expired_form_leads_back_to_its_page(db):
    origin = {"Referer": "http://testserver/tasks/new/"}
    reply = Client(enforce_csrf_checks=True).post("/tasks/new/", headers=origin)
    assert reply.status_code == 403
    assert 'href="/tasks/new/"' in reply.text
