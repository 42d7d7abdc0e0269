"""A form that is sent twice acts once."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError, connection
from django.db.models import F
from django.test import Client

from jobs.models import AuditEntry, Run, Task, Token
from scheduler_site.models import Reply
from tests.jobs.pages.conftest import add_job, add_run, form_in, signed_in

PAGE, RUN = "/jobs/default/report/", "/jobs/-/run/"


@pytest.fixture
def browser(db):
    return signed_in()


def press(client, page, **fields):
    return form_in(client.get(page)) | fields


def twin_of(client):
    """The same browser, which drops the first reply and its cookies when it sends the second."""
    twin = Client()
    twin.cookies = deepcopy(client.cookies)
    return twin


def twice(client, url, fields):
    twin = twin_of(client)
    first, second = twin.post(url, fields), client.post(url, fields)
    assert (second.status_code, second.get("Location")) == (
        first.status_code,
        first.get("Location"),
    )
    return second


def test_run_now_starts_one_run_and_says_so_once(browser):
    job = add_job()
    reply = twice(browser, RUN, press(browser, PAGE, job=job.pk))
    assert Run.objects.count() == 1
    assert browser.get(reply["Location"]).text.count("Started default/report") == 1


def test_a_press_on_a_page_that_was_loaded_again_is_a_new_one(browser):
    job = add_job()
    for _ in range(2):
        browser.post(RUN, press(browser, PAGE, job=job.pk))
    assert Run.objects.count() == 2


def test_a_retry_is_not_repeated_after_its_attempt_has_ended(browser):
    run = add_run(add_job(), "failed")
    fields = press(browser, f"/runs/{run.pk}/", run=run.pk)
    browser.post("/runs/retry/", fields)
    Run.objects.update(state="failed", finished_at=run.finished_at)
    browser.post("/runs/retry/", fields)
    assert Run.objects.count() == 2


def test_a_task_is_scheduled_once(browser):
    add_job()
    fields = press(browser, "/tasks/new/", kind="job", job="report", at="2100-01-01T00:00")
    twice(browser, "/tasks/new/", fields)
    assert Task.objects.count() == 1


@pytest.mark.parametrize("url", [f"{PAGE}edit/", "/admin/jobs/job/{}/change/"])
def test_a_save_does_not_conflict_with_itself(browser, url):
    url = url.format(add_job().pk)
    assert twice(browser, url, press(browser, url, retries="2")).status_code == 302


def test_an_action_in_the_admin_acts_once(browser):
    token = {"csrfmiddlewaretoken": press(browser, "/jobs/")["csrfmiddlewaretoken"]}
    twice(browser, "/admin/jobs/job/", token | {"action": "run", "_selected_action": add_job().pk})
    assert Run.objects.count() == 1


def test_a_token_is_made_once_and_shown_again_only_for_a_minute(browser):
    fields = press(browser, "/tokens/", name="deploy")
    made = browser.post("/tokens/", fields).context["made"]
    assert made in browser.post("/tokens/", fields).text
    assert made.encode() not in bytes(Reply.objects.get().sealed)
    assert made not in Client().post("/tokens/", fields).text
    Reply.objects.update(at=F("at") - timedelta(minutes=2))
    late = browser.post("/tokens/", fields).text
    assert "That was sent before" in late
    assert made not in late
    assert Token.objects.count() == 1


def test_a_password_that_is_changed_twice_leaves_the_browser_signed_in(db):
    browser = Client()
    browser.force_login(User.objects.create_superuser("ann", password="the old one"))
    new = {"new_password1": "the new one!", "new_password2": "the new one!"}
    fields = press(browser, "/accounts/password/", old_password="the old one", **new)
    twice(browser, "/accounts/password/", fields)
    assert browser.get("/jobs/").status_code == 200


def test_a_form_that_was_refused_is_judged_again(browser):
    fields = press(browser, "/tasks/new/", kind="job", job="report", at="2100-01-01T00:00")
    assert browser.post("/tasks/new/", fields).status_code == 200
    add_job()
    assert browser.post("/tasks/new/", fields).status_code == 302


def test_a_press_that_fails_after_acting_leaves_nothing_and_can_be_sent_again(browser, monkeypatch):
    def fail(*_):
        raise OperationalError

    fields = press(browser, PAGE, job=add_job().pk)
    browser.raise_request_exception = False
    with monkeypatch.context() as patch:
        patch.setattr("jobs.pages.context.Context.done", fail)
        assert browser.post(RUN, fields).status_code == 503
    browser.post(RUN, fields)
    assert Run.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_presses_that_arrive_together_act_once(browser):
    fields = press(browser, PAGE, job=add_job().pk)

    def send(client):
        try:
            return client.post(RUN, fields)["Location"]
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as threads:
        places = set(threads.map(send, [twin_of(browser) for _ in range(6)]))
    assert places == {f"/runs/{Run.objects.get().pk}/"}
    assert AuditEntry.objects.filter(verb="ran").count() == 1
