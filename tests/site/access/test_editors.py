"""An editor saves jobs, and has no way to run code of its own or to get at a secret."""

import pytest

from jobs.models import Job
from jobs.operations.secrets import set_secret
from tests.jobs.pages.conftest import form_in, signed_in
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save

URL = "http://127.0.0.1:1/"
PLAIN = {"http": {"url": URL}}
SECRET = "${{ secrets.KEY }}"
FOR_ADMINS = [
    {"shell": {"command": "id"}},
    {"python": {"function": "os.getuid"}},
    {"http": {"url": SECRET}},
    {"http": {"url": URL, "headers": {"A": "${{secrets.KEY}}"}}},
    {"http": {"url": URL, "json": {"a": [SECRET]}}},
    {"http": {"url": URL, "body": SECRET}},
    {"remote_method": {"url": URL, "bean": SECRET, "method": "m"}},
]


@pytest.fixture
def editor(db):
    set_secret(ADMIN, "KEY", "hush-hush")
    return Caller("editor")


@pytest.mark.parametrize("action", FOR_ADMINS)
def test_it_cannot_make_change_replace_rename_or_delete_such_a_job(editor, action):
    save("theirs", **action), save("mine", **PLAIN)
    before = list(Job.with_deleted.values())
    replies = [
        editor.put("jobs/default/new", action),
        editor.put("jobs/default/mine", action),
        editor.put("jobs/default/theirs", action | {"params": {"a": 1}}),
        editor.put("jobs/default/theirs", PLAIN),
        editor.post("jobs/default/theirs/rename", {"name": "other"}),
        editor.delete("jobs/default/theirs"),
        editor.post("apply", {"jobs": [{"name": "new", **action}]}),
        editor.post("apply", {"defaults": action, "jobs": [{"name": "new", **action}]}),
        editor.post("apply?prune=true", {"jobs": [{"name": "mine", **PLAIN}]}),
    ]
    assert [reply.status_code for reply in replies] == [403] * len(replies)
    assert list(Job.with_deleted.values()) == before


@pytest.mark.parametrize("action", FOR_ADMINS[:4])
def test_nor_can_it_in_the_browser_or_the_admin(editor, action):
    job, browser = save("theirs", **action), signed_in(3)
    before = list(Job.with_deleted.values())
    edit, copy = "/jobs/default/theirs/edit/", "/jobs/-/new/?copy=default/theirs"
    filled = form_in(signed_in().get(edit)) | {"name": "mine"}
    assert browser.get(edit).status_code == browser.get(copy).status_code == 403
    for url in (edit, "/jobs/-/new/", "/admin/jobs/job/add/", f"/admin/jobs/job/{job.pk}/change/"):
        browser.post(url, filled)
    browser.post(
        "/admin/jobs/job/", {"action": "delete_selected", "_selected_action": job.pk, "post": "yes"}
    )
    assert list(Job.with_deleted.values()) == before
    assert signed_in().post("/jobs/-/new/", filled).status_code == 302


def test_a_limited_editor_stays_inside_its_groups(db):
    save("wages", group="payroll", **PLAIN), save("mine", group="ops", **PLAIN)
    editor = Caller("editor", "ops")
    assert editor.post("jobs/ops/mine/rename", {"name": "x", "group": "payroll"}).status_code == 403
    for name in ("payroll/wages", "payroll/wage"):
        reply = editor.put("jobs/ops/mine", PLAIN | {"triggers": [{"after": name}]})
        assert reply.json()["errors"][0]["message"] == f"there is no job {name!r}"
    follower = PLAIN | {"triggers": [{"after": "payroll/wages"}]}
    Caller().put("jobs/ops/mine", follower)
    assert editor.put("jobs/ops/mine", follower | {"retries": 1}).status_code == 200
