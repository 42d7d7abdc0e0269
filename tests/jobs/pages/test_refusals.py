"""A form that can't be saved says why, and keeps what was typed."""

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError
from django.test import RequestFactory

from jobs.models import AlertRule, App, Calendar, Channel, Connection, Pause, Pool, Secret
from scheduler_site.web.errors import server_error
from tests.jobs.pages.conftest import collapsed, form_in, submit

CHANNEL = {"name": "x", "url": "json://127.0.0.1:1/"}
# The model, the pages that add and edit one, a new one's fields, and an edit.
FORMS = [
    (Pool, "/pools/", "/pools/?name=x", {"size": "1"}, {"size": "44"}),
    (Calendar, "/calendars/new/", "/calendars/{}/", {}, {"description": "Mine"}),
    (Connection, "/connections/new/", "/connections/{}/", {"url": "http://a"}, {"groups": "g"}),
    (App, "/apps/new/", "/apps/{}/", {"interpreter": "python", "cwd": "/srv"}, {"workers": "7"}),
    (Channel, "/alerts/channels/new/", "/alerts/channels/{}/", CHANNEL, {"at_most_every": "2h"}),
    (AlertRule, "/alerts/new/", "/alerts/{}/", {}, {"running_for": "2h"}),
    (
        User,
        "/accounts/users/new/",
        "/accounts/users/{}/",
        {"password": "so rare!"},
        {"role": "editor"},
    ),
]


@pytest.mark.parametrize(("model", "new", "edit", "fields", "change"), FORMS)
def test_an_edit_of_what_was_deleted_meanwhile_is_kept(browser, model, new, edit, fields, change):
    submit(browser, "/alerts/channels/new/", CHANNEL | {"name": "ops"})
    submit(browser, new, fields | {"name": "x"})
    rows = model.objects.filter(**{"username" if model is User else "name": "x"})
    url = edit.format(rows.get().pk)
    typed = form_in(browser.get(url)) | change
    rows.delete()

    reply = browser.post(url, typed)
    assert "Not saved: someone deleted this" in collapsed(reply)
    assert not rows.exists()
    kept = form_in(reply)
    assert all(kept[name] == [value] for name, value in change.items())
    assert browser.post(url, fields | {k: v for k, v in kept.items() if any(v)}).status_code == 302
    assert rows.exists()


@pytest.mark.parametrize(
    ("url", "typed", "words"),
    [
        ("/accounts/users/new/", {"grants": "viewer a\nadmin"}, "“admin” needs a role and then a"),
        ("/accounts/users/new/", {"grants": "boss a"}, "“boss a” needs a role and then a group"),
        ("/connections/new/", {"url": "http://a", "headers": "A/b: c"}, "A/b: is not a valid head"),
        ("/alerts/channels/new/", CHANNEL | {"secret": "KEY"}, "Give an address or a secret, not"),
        ("/pools/", {"size": "1", "name": "A/b"}, "A name is one line"),
    ],
)
def test_an_error_says_which_part_of_a_field_is_wrong(browser, url, typed, words):
    assert words in collapsed(submit(browser, url, {"name": "x"} | typed))


def test_a_suggestion_ends_in_its_question_mark(browser):
    submit(browser, "/pools/", {"name": "reports", "size": "1"})
    typed = {"name": "x", "url": "http://a", "pool": "report"}
    assert "&#x27;reports&#x27;?</p>" in submit(browser, "/connections/new/", typed).text


def test_a_secret_is_replaced_only_through_its_own_button(browser):
    submit(browser, "/secrets/", {"name": "KEY", "value": "first"})
    reply = submit(browser, "/secrets/", {"name": "KEY", "value": "second"})
    assert "This name is taken" in reply.text
    assert Secret.objects.get().reveal() == "first"
    submit(browser, "/secrets/?name=KEY", {"value": "third"})
    assert Secret.objects.get().reveal() == "third"


def test_a_group_that_cannot_exist_is_not_paused(browser):
    reply = browser.post("/admin/jobs/pause/add/", {"group": "a/b"}, follow=True)
    assert "a name is one line" in reply.text
    assert not Pause.objects.exists()


@pytest.mark.parametrize(
    "unreadable", [{"later": 1}, {"oauth2": "later"}, {"groups": 7}, {"headers": ["a"]}]
)
@pytest.mark.parametrize("url", ["/connections/{}/", "/admin/jobs/connection/{}/change/"])
def test_a_connection_that_cannot_be_read_is_mended_in_its_form(browser, url, unreadable):
    submit(browser, "/connections/new/", {"name": "x", "url": "http://a"})
    row = Connection.objects.get()
    Connection.objects.update(definition=row.definition | unreadable)
    assert browser.get("/connections/").status_code == 200
    assert submit(browser, url.format(row.pk)).status_code == 302
    assert Connection.objects.get().definition == row.definition


@pytest.mark.parametrize("cause", ["connection refused", "sorry, too many clients already"])
def test_every_fault_of_the_database_leads_back_to_the_form_or_reloads_the_page(cause):
    requests = RequestFactory(headers={"Referer": "http://testserver/jobs/?q=a"})
    try:
        raise OperationalError(cause)
    except OperationalError:
        page, press = server_error(requests.get("/")), server_error(requests.post("/jobs/-/act/"))
    assert "Refresh" in page
    assert "Refresh" not in press
    assert 'href="/jobs/?q=a"' in press.text
    assert "no-store" in page["Cache-Control"]
