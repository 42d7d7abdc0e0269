import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from jobs.models import AuditEntry, Role
from jobs.operations.access import Actor
from scheduler_site.accounts.first_user import create_first_user
from tests.jobs.api.conftest import fields
from tests.jobs.pages.conftest import signed_in, submit
from tests.rig.api import Caller

pytestmark = pytest.mark.django_db
PASSWORD = "correct horse"
VIEWER = {"grants": [{"role": "viewer"}]}


def browser_of(name, password=PASSWORD):
    browser = Client()
    browser.post("/accounts/login/", {"username": name, "password": password})
    return browser


def test_a_user_made_in_the_browser_signs_in_with_its_roles():
    typed = {"name": "ann", "password": PASSWORD, "grants": "Editor big data\r\n"}
    admin = signed_in()
    assert submit(admin, "/accounts/users/new/", typed).status_code == 302
    ann = User.objects.get(username="ann")
    submit(admin, f"/accounts/users/{ann.pk}/")
    assert set(Actor.of(ann, "").grants) == {(Role.EDITOR, "big data")}
    assert browser_of("ann").get("/jobs/").status_code == 200
    assert PASSWORD not in str(AuditEntry.objects.values())
    assert "already has this name" in submit(admin, "/accounts/users/new/", typed).text


@pytest.mark.parametrize(
    ("name", "body", "field"),
    [
        ("ann", VIEWER, "password"),
        ("ann", VIEWER | {"password": "password"}, "password"),
        ("token ci", VIEWER | {"password": PASSWORD}, "name"),
        ("ann", {"grants": [{"role": "boss"}]}, "grants[0].role"),
        ("ann", {"grants": [{"role": "admin", "group": " "}]}, "grants[0].group"),
    ],
)
def test_a_bad_user_is_refused_by_field(name, body, field):
    assert fields(Caller().put(f"users/{name}", body)) == [field]


@pytest.mark.parametrize("change", [{"active": False}, {"password": "another one"}, {"grants": []}])
def test_a_change_reaches_a_browser_that_is_signed_in(change):
    api = Caller()
    api.put("users/ann", VIEWER | {"password": PASSWORD})
    browser = browser_of("ann")
    assert browser.get("/jobs/").status_code == 200
    api.put("users/ann", VIEWER | change)
    assert browser.get("/jobs/").status_code in (302, 403)


def test_the_last_admin_stays_until_there_is_another():
    api, admin = Caller(), {"grants": [{"role": "admin"}]}
    first = User.objects.create_superuser("first")
    assert api.delete("users/first").status_code == 409
    assert api.put("users/first", VIEWER).status_code == 409
    assert api.put("users/first", admin | {"active": False}).status_code == 409
    api.put("users/second", admin | {"password": PASSWORD})
    assert api.put("users/first", VIEWER).status_code == 200
    first.refresh_from_db()
    assert not Actor.of(first, "").may(Role.OPERATOR)


def test_changing_a_password_needs_the_old_one_and_signs_other_browsers_out():
    Caller().put("users/ann", VIEWER | {"password": PASSWORD})
    here, there = browser_of("ann"), browser_of("ann")
    new = dict.fromkeys(("new_password1", "new_password2"), "battery staple")
    assert here.post("/accounts/password/", new | {"old_password": "no"}).status_code == 200
    assert here.post("/accounts/password/", new | {"old_password": PASSWORD}).status_code == 302
    browsers = (here, there, browser_of("ann", "battery staple"))
    assert [browser.get("/jobs/").status_code for browser in browsers] == [200, 302, 200]


def test_sessions_do_not_come_back_with_their_user():
    api = Caller()
    for name in ("ann", "bob"):
        api.put(f"users/{name}", VIEWER | {"password": PASSWORD})
    browsers = [browser_of("ann"), browser_of("ann"), browser_of("bob")]
    api.put("users/ann", VIEWER | {"active": False})
    api.put("users/ann", VIEWER)
    assert [browser.get("/jobs/").status_code for browser in browsers] == [302, 302, 200]


def test_nor_do_those_of_a_user_who_was_deactivated_by_an_earlier_release():
    Caller().put("users/ann", VIEWER | {"password": PASSWORD})
    browser = browser_of("ann")
    User.objects.update(is_active=False)
    Caller().put("users/ann", VIEWER)
    assert browser.get("/jobs/").status_code == 302


def about_users():
    entries = AuditEntry.objects.exclude(subject__startswith="the token").order_by("pk")
    return [f"{entry.verb} {entry.subject}" for entry in entries]


def test_a_password_changed_in_the_admin_is_audited():
    Caller().put("users/ann", VIEWER | {"password": PASSWORD})
    new = dict.fromkeys(("new_password1", "new_password2"), "battery staple")
    submit(browser_of("ann"), "/admin/password_change/", new | {"old_password": PASSWORD})
    assert User.objects.get().check_password("battery staple")
    assert about_users() == ["created the user ann", "set the password of ann"]


def test_users_and_passwords_from_the_command_line_are_audited(tickwell):
    create_first_user()
    call_command("createsuperuser", "--no-input", username="ann", email="")
    typed = {"input": f"{PASSWORD}\n{PASSWORD}\n", "start_new_session": True}  # With no terminal.
    assert tickwell("changepassword", "ann", **typed).returncode == 0
    assert User.objects.get(username="ann").check_password(PASSWORD)
    made = ["created the user admin", "created the user ann"]
    assert about_users() == [*made, "set the password of ann"]
