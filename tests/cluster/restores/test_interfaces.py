"""Held runs in the browser, the admin, the API and the command line."""

import json
from datetime import timedelta
from urllib.parse import quote

import pytest
from django.db.models import F

from jobs.engine.sql import database_now
from jobs.exceptions import Refusal
from jobs.models import Role, Run
from jobs.queries.held import all_held
from tests.cluster.restores.conftest import restored
from tests.jobs.pages.conftest import signed_in
from tests.rig.api import Caller
from tests.rig.engine import take
from tests.rig.jobs import save, start


@pytest.fixture(autouse=True)
def backup(a):
    start(save("report", group="billing"))
    take(a)
    start(save("invoice", group="billing"))
    old = start(save("sync", group="imports"))
    Run.objects.filter(pk=old.pk).update(due_at=F("due_at") - timedelta(days=1))
    restored()


def names():
    return sorted(all_held().values_list("job__name", flat=True))


def test_the_api_lists_them_by_each_filter():
    api, hour_ago = Caller("viewer"), quote((database_now() - timedelta(hours=1)).isoformat())

    def found(query):
        return [row["job"].partition("/")[2] for row in api.every(f"held?limit=2&{query}")]

    assert found("") == ["sync", "report", "invoice"]
    assert found("group=billing") == found(f"since={hour_ago}") == ["report", "invoice"]
    assert found("kind=started") == ["report"]
    assert found(f"until={hour_ago}") == found("jobs=imports/sync") == ["sync"]
    assert api.get("held?jobs=imports/sink").status_code == 404


def test_the_api_acts_on_everything_only_when_told_to():
    api = Caller("operator")

    assert api.post("held/drop", {}).status_code == 422
    assert api.post("held/drop", {"runs": []}).status_code == 422
    assert api.post("held/drop", {"kind": "started"}).json()["runs"] == 1
    assert api.post("held/release", {"all": True}).json()["runs"] == 2
    assert api.post("held/release", {"all": True}).json()["runs"] == 0


def test_an_operator_of_one_group_reaches_only_that():
    assert Caller("operator", "billing").post("held/drop", {"all": True}).json()["runs"] == 2
    assert names() == ["sync"]


def test_the_overview_says_so_and_goes_on_listing_held_runs_after_the_resume():
    browser = signed_in(Role.OPERATOR)
    page = browser.get("/").text
    assert "The database is a restored copy" in page
    assert "A restore holds 3 runs" in page

    page = browser.post("/groups/resume/", {"group": ""}, follow=True).text

    assert "A restore still holds 3 runs" in page
    assert "restored copy</b>" not in page
    assert "A restore holds 3 runs" in page


def test_the_page_asks_first_and_again_if_the_number_has_changed():
    browser, url = signed_in(Role.OPERATOR), "/runs/held/release/?group=billing"

    def press(**more):
        return browser.post(url, {"next": "/runs/held/", **more}, follow=True)

    asked = press()
    assert "Release 2 held runs?" in asked.text
    browser.post("/runs/held/drop/", {"run": all_held().get(job__name="report").pk})
    asked = press(confirmed=asked.context["context"].question.fingerprint)
    assert "Release 1 held run?" in asked.text
    assert names() == ["invoice", "sync"]

    done = press(confirmed=asked.context["context"].question.fingerprint)

    assert "Released 1 run. Nothing starts until the cluster is resumed." in done.text
    assert names() == ["sync"]
    assert "No such run is held any longer" in press().text


@pytest.mark.parametrize("query", ["since=soon", "job=nobody", "kind=odd", "group=a/b"])
def test_a_bad_filter_finds_and_drops_nothing(query):
    browser = signed_in(Role.OPERATOR)

    assert "A filter is not valid" in browser.get(f"/runs/held/?{query}").text
    reply = browser.post(f"/runs/held/drop/?{query}", follow=True)

    assert not reply.context["context"].question
    assert len(names()) == 3


def test_the_admin_releases_and_drops_only_what_is_selected():
    staff, ids = signed_in(), dict(all_held().values_list("job__name", "pk"))

    for action, name in (("release", "sync"), ("drop", "report"), ("drop", "report")):
        staff.post("/admin/jobs/hold/", {"action": action, "_selected_action": [ids[name]]})

    assert names() == ["invoice"]
    assert Run.objects.get(pk=ids["report"]).state == "cancelled"
    assert Run.objects.get(pk=ids["sync"]).state == "waiting"


def test_the_commands_list_release_and_drop(command, call, capsys):
    def listed(*filters):
        return [row["job"] for row in json.loads(command("held", "--json", *filters))]

    assert listed("--limit", "2") == ["imports/sync", "billing/report"]
    assert listed("billing/report", "imports/sync", "--kind", "manual") == ["imports/sync"]
    assert "billing/report   started" in command("held")
    for nothing in ([], ["--group", ""], ["--all", "--group", ""], ["--all", "--until", ""]):
        with pytest.raises(Refusal):
            command("drop", *nothing)

    call("resume", "--all")
    assert "A restore still holds 3 runs" in capsys.readouterr().err
    assert command("drop", "--until", database_now() - timedelta(hours=1)) == "Dropped 1 run.\n"
    assert command("release", "--run", all_held()[0].pk) == "Released 1 run.\n"
    assert command("release", "--all") == "Released 1 run.\n"
    assert not listed()
