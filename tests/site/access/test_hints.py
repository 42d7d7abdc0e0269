"""No hint, error or page names what its reader can't see."""

import pytest

from jobs.models import Calendar, Role
from jobs.operations.access import Actor
from jobs.operations.calendars import save_calendars
from jobs.operations.pausing import set_group_paused
from jobs.operations.pools import save_pools
from jobs.operations.secrets import set_secret
from jobs.schedules import CalendarSpec
from tests.jobs.pages.conftest import add_run, signed_in
from tests.rig.alerts import rule
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save, start

pytestmark = pytest.mark.django_db
HIDDEN = ("payroll", "wages", "BANK_KEY", "keeper")
CALL = {"http": {"url": "http://127.0.0.1:1/"}}
WITH_A_SECRET = {"http": {"url": "http://127.0.0.1:1/${{ secrets.BANK_KEI }}"}}
AN_ALERT = {"channel": "ops", "group": "shop"}


@pytest.fixture(autouse=True)
def neighbours():
    """The group payroll follows a job of shop, and shares its pool and calendar."""
    save_pools(ADMIN, {"db": 1})
    save_calendars(ADMIN, [CalendarSpec(name="work")])
    set_secret(ADMIN, "BANK_KEY", "a value")
    daily, shared = {"cron": "0 9 * * *", "calendar": "work"}, {"pool": "db", **CALL}
    start(save("first", daily, group="shop", **shared))
    theirs = save("wages", daily, {"after": "shop/first"}, group="payroll", **shared)
    add_run(theirs, "running", pool="db")
    rule("late", group="payroll")
    set_group_paused(Actor("keeper", "tests"), "payroll", True)


def named_in(reply, asked=""):
    return [word for word in HIDDEN if word in reply.text and word not in asked]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("DELETE", "jobs/shop/first", b"", 409),
        ("POST", "jobs/shop/first/rename", {"name": "new"}, 409),
        ("GET", "jobs/shop/wage", b"", 404),
        ("PUT", "jobs/shop/new", CALL | {"triggers": [{"after": "payrol/wage"}]}, 422),
        ("PUT", "jobs/shop/new", WITH_A_SECRET, 422),
        ("POST", "tasks", WITH_A_SECRET | {"group": "shop", "at": "2100-01-01"}, 422),
        ("POST", "tasks", {"job": "shop/wages", "at": "2100-01-01"}, 422),
        ("PUT", "alerts/late", AN_ALERT, 403),
        ("PUT", "alerts/new", {"channel": "ops", "job": "shop/wages"}, 422),
        ("PUT", "alerts/new", {"channel": "ops", "job": "wages"}, 403),
        ("PUT", "channels/ops", {"secret": "BANK_KEI"}, 403),
        ("GET", "export?group=payrol", b"", 404),
        ("GET", "runs?job=shop/wages", b"", 422),
    ],
)
def test_an_error_names_nothing_of_another_group(method, path, body, status):
    reply = Caller("admin", "shop", "payrol").send(method, path, body)
    assert reply.status_code == status
    assert named_in(reply, f"{path} {body}") == []


def test_a_cycle_is_told_without_the_jobs_of_other_groups():
    save("bridge", {"after": "payroll/wages"}, group="imports", **CALL)
    body = CALL | {"triggers": [{"after": "imports/bridge"}]}
    reply = Caller("editor", "shop", "imports").put("jobs/shop/first", body)
    assert ("a job of another group" in reply.text, named_in(reply)) == (True, [])


def test_a_viewer_is_refused_an_alert_before_anything_is_looked_up():
    browser, typed = signed_in(Role.VIEWER, "shop"), {"channel": "ops", "job": "shop/firts"}
    replies = [
        browser.get("/alerts/new/"),
        browser.post("/alerts/new/", typed | {"name": "late"}),
        Caller("viewer", "shop").put("alerts/new", typed),
    ]
    assert [reply.status_code for reply in replies] == [403] * 3


def test_no_page_names_anything_of_another_group():
    browser = signed_in(Role.ADMIN, "shop")
    pages = "jobs/shop/first/ jobs/shop/first/edit/ jobs/?group=payroll pools/ calendars/ upcoming/"
    pages += f" calendars/{Calendar.objects.get().pk}/ cluster/ runs/ alerts/ alerts/new/ audit/"
    found = {page: named_in(browser.get(f"/{page}"), page) for page in ["", *pages.split()]}
    assert {page: words for page, words in found.items() if words} == {}
