"""Every edit form keeps what others saved while it was open, and names a true clash."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.utils.html import strip_tags

from jobs.models import AlertRule, Calendar, Channel, Job, Pool, Retention, Task
from jobs.operations.saving import save_job
from jobs.specs.job import JobSpec
from tests.jobs.pages.conftest import ROOT, add_job, choosing, form_in, signed_in, submit
from tests.site.access import world

EDIT = "/jobs/default/report/edit/"
# The model, a field with my value and theirs, and another field with a value.
FORMS = {
    "job": (Job, "retries", "3", "4", "priority", "9"),
    "calendar": (Calendar, "exclude-yearly", "12-25", "05-01", "description", "Theirs"),
    "channel": (Channel, "at_most_every", "2h", "3h", None, None),
    "alertrule": (AlertRule, "running_for", "2h", "3h", "failures_in_a_row", "7"),
    "retention": (Retention, "max_runs", "30000", "20000", "keep_latest", "50"),
    "pool": (Pool, "size", "5", "6", None, None),
}
PAGES = {
    "job": "/jobs/payroll/wages/edit/",
    "calendar": "/calendars/{}/",
    "channel": "/alerts/channels/{}/",
    "alertrule": "/alerts/{}/",
    "retention": "/retention/",
    "pool": "/pools/?name=db",
}


@pytest.fixture(
    params=[(kind, where) for kind in FORMS for where in ("page", "admin")], ids="-".join
)
def edited(request, db):
    kind, where = request.param
    pk = world.build()[kind]
    address = PAGES[kind] if where == "page" else f"/admin/jobs/{kind}/{{}}/change/"
    return address.format(pk), *FORMS[kind][1:]


def notice_in(response):
    notice = re.search(r'id="clash".*?</div>', response.text, re.DOTALL)[0]
    return " ".join(strip_tags(notice.partition(">")[2]).split())


def test_a_save_keeps_what_it_did_not_touch(browser, edited):
    url, field, mine, theirs, other, value = edited
    opened = form_in(browser.get(url))
    changes = {other: [value]} if other else {field: [theirs]}
    submit(signed_in(), url, changes)
    typed = {field: [mine]} if other else {}
    assert browser.post(url, opened | typed).status_code == 302
    assert (changes | typed).items() <= form_in(browser.get(url)).items()


@pytest.mark.parametrize("side", ["mine", "theirs"])
def test_a_clash_is_saved_only_as_the_person_then_chooses(browser, edited, side):
    url, field, mine, theirs, *_ = edited
    opened = form_in(browser.get(url))
    submit(signed_in(name="eve"), url, {field: theirs})
    warned = browser.post(url, opened | {field: mine})
    assert "eve set it to" in notice_in(warned)
    assert form_in(warned)[field] == [mine]
    assert notice_in(browser.post(url, form_in(warned)))
    assert form_in(browser.get(url))[field] == [theirs]
    assert browser.post(url, choosing(side, warned)).status_code == 302
    assert form_in(browser.get(url))[field] == [mine if side == "mine" else theirs]


def test_a_clash_names_every_field_and_author_and_overwrites_only_itself(browser):
    add_job(triggers=[{"cron": "0 9 * * *"}])
    typed = form_in(browser.get(EDIT)) | {"retries": "3", "trigger-0-cron": "0 7 * * *"}
    submit(signed_in(name="ann"), EDIT, {"retries": "1", "priority": "9"})
    submit(signed_in(name="bob"), EDIT, {"trigger-0-cron": "0 8 * * *"})
    warned = browser.post(EDIT, typed)
    clashing, _, staying = notice_in(warned).partition("these stay")
    assert "ann and bob changed this" in clashing
    assert "Retries: ann set it to 1" in clashing
    assert "Trigger 1, Cron expression: bob set it to 0 8 * * *" in clashing
    assert "Priority: ann set it to 9" in staying
    browser.post(EDIT, choosing("mine", warned))
    spec = Job.objects.get().spec
    assert (spec.retries, spec.triggers[0].cron, spec.priority) == (3, "0 7 * * *", 9)


def test_a_choice_does_not_cover_a_change_made_after_it_was_offered(browser):
    add_job()
    typed = form_in(browser.get(EDIT)) | {"retries": "3"}
    submit(signed_in(), EDIT, {"retries": "1"})
    chosen = choosing("mine", browser.post(EDIT, typed))
    submit(signed_in(), EDIT, {"retries": "2"})
    assert "set it to 2" in notice_in(browser.post(EDIT, chosen))


def test_an_edit_follows_its_trigger_and_its_job_when_they_move(browser):
    job = add_job(triggers=[{"every": "1h"}, {"cron": "0 9 * * *"}])
    typed = form_in(browser.get(EDIT)) | {"trigger-1-cron": "0 7 * * *"}
    moved = {"name": "renamed", "triggers": job.definition["triggers"][1:]}
    save_job(ROOT, JobSpec.parse(job.definition | moved), job)
    browser.post(EDIT, typed)
    job = Job.objects.get()
    assert (job.name, [trigger.cron for trigger in job.spec.triggers]) == ("renamed", ["0 7 * * *"])


def test_edits_that_do_not_fit_together_clash_as_a_whole(browser):
    add_job(params={"a": 1, "b": 2})
    typed = form_in(browser.get(EDIT)) | {"http-body": "text"}
    submit(signed_in(), EDIT, {"http-json": "1"})
    warned = browser.post(EDIT, typed)
    assert "JSON body" in notice_in(warned)
    browser.post(EDIT, choosing("mine", warned))
    assert Job.objects.get().definition["http"] == {"url": "http://127.0.0.1:1/", "body": "text"}


def test_a_stale_user_form_leaves_a_disabled_user_disabled(browser):
    user = User.objects.create(username="ann")
    url = f"/accounts/users/{user.pk}/"
    typed = form_in(browser.get(url)) | {"role": "editor", "password": "a long new one"}
    other = signed_in()
    other.post(url, {k: v for k, v in form_in(other.get(url)).items() if k != "active"})
    assert browser.post(url, typed).status_code == 302
    user = User.objects.get(pk=user.pk)
    assert (user.is_active, user.grants.get().get_role_display()) == (False, "Editor")
    assert user.check_password("a long new one")


def test_a_stale_replace_form_does_not_revive_a_cancelled_task(browser):
    add_job()
    submit(browser, "/tasks/new/", {"job": "report", "at": "2100-01-01T00:00"})
    task = Task.objects.get()
    url = f"/tasks/{task.pk}/replace/"
    typed = form_in(browser.get(url)) | {"name": "later"}
    signed_in().post("/tasks/cancel/", {"task": task.pk})
    refused = browser.post(url, typed)
    assert "has already been cancelled" in refused.text
    assert form_in(refused)["name"] == ["later"]
    assert Task.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_saves_that_arrive_together_are_all_kept():
    add_job()
    changes = [{"retries": "3"}, {"priority": "9"}, {"timeout": "1h"}, {"description": "Mine"}]
    clients = [signed_in() for _ in changes]
    forms = [
        form_in(client.get(EDIT)) | change for client, change in zip(clients, changes, strict=True)
    ]

    def send(client, form):
        try:
            return client.post(EDIT, form).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(send, clients, forms)) == {302}
    assert Job.objects.get().definition.keys() >= {key for change in changes for key in change}
