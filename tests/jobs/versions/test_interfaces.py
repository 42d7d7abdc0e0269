"""Versions in the API, the dashboard and the admin."""

import pytest

from jobs.models import Job, Role
from jobs.operations.saving import save_job
from tests.jobs.engine.test_interleaving import open_transaction
from tests.jobs.pages.conftest import add_run, collapsed, signed_in
from tests.jobs.workflows import driving
from tests.rig.api import Caller
from tests.rig.engine import node
from tests.rig.jobs import ADMIN, save, spec

pytestmark = pytest.mark.django_db

URL, JOB = "http://127.0.0.1:1/", "jobs/default/job"
TYPED = "typed-credential"
IN_THE_ADMIN = "/admin/jobs/jobversion/"


@pytest.fixture
def job():
    return [save(http=URL + path) for path in ("one", "two", "three")][-1]


def changed_lines(reply):
    return [line for line in reply["difference"] if line[0] in "+-"]


def test_the_api_lists_and_compares_them(job):
    api = Caller("viewer")

    rows = api.every(f"{JOB}/versions?limit=2")
    compared = api.get(f"{JOB}/versions/1?against=3").json()

    assert [(r["version"], r["current"], r["change"], r["settings"]) for r in rows] == [
        (3, True, "changed", ["http"]),
        (2, False, "changed", ["http"]),
        (1, False, "created", []),
    ]
    assert changed_lines(compared) == [f"-  url: {URL}three", f"+  url: {URL}one"]
    assert compared["definition"] == {"name": "job", "http": {"url": URL + "one"}}
    assert api.get(f"{JOB}/versions/3").json()["against"] == 2
    assert api.get(f"{JOB}/status").json()["version"] == 3
    assert [api.get(f"{JOB}/versions/{n}").status_code for n in (4, 0, 2**40)] == [404, 422, 422]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("asked", "status", "path"), [({}, 409, "four"), ({"to": 2}, 200, "two")])
def test_a_rollback_that_waits_for_a_save_never_lands_on_what_it_was_to_undo(
    job, asked, status, path
):
    api, replies = Caller(), []

    with open_transaction() as meanwhile:
        save(http=URL + "four")
        meanwhile(lambda: replies.append(api.post(f"{JOB}/rollback", asked)))

    assert (replies[0].status_code, Job.objects.get().spec.http.url) == (status, URL + path)


def test_the_api_rolls_back_in_the_tokens_name(job):
    api = Caller("editor", "default")
    assert api.post(f"{JOB}/rollback", {"dry_run": True}).json()["changed"]
    assert api.post(f"{JOB}/rollback", {"current": 2}).status_code == 409
    assert api.post(f"{JOB}/rollback", {"too": 1}).status_code == 422

    reply = api.post(f"{JOB}/rollback", {"to": 1, "current": 3}).json()

    assert (reply["version"], reply["restores"], reply["changed"]) == (4, 1, True)
    assert changed_lines(reply) == [f"-  url: {URL}three", f"+  url: {URL}one"]
    latest = api.every(f"{JOB}/versions")[0]
    assert (latest["actor"], latest["interface"], latest["restores"]) == ("token editor", "API", 1)


@pytest.mark.django_db(transaction=True)
def test_a_step_has_its_workflows_version_though_the_job_has_moved_on():
    run = driving.opened(owner := node(), driving.step("a"))
    save("flow", shell="true")
    [child] = driving.begin(owner)

    assert [row["version"] for row in Caller().every(f"runs?parent={run.pk}")] == [1]
    assert "?version=1" in signed_in().get(f"/runs/{child.pk}/").text


@pytest.mark.parametrize(("former", "present"), [("payroll", "open"), ("default", "open")])
def test_a_typed_credential_is_for_editors_of_both_the_former_group_and_this_one(former, present):
    secret = save(group=former, http=f"{URL}?key={TYPED}")
    first = save_job(ADMIN, spec(group=present, http=URL), secret).versions.last()

    def sees(role, group):
        browser, api = signed_in(role, group), Caller(role.name.lower(), *filter(None, [group]))
        replies = [
            api.get(f"jobs/{present}/job/versions/1"),
            api.get(f"jobs/{present}/job/versions/2"),
            api.get("audit"),
            browser.get(f"/jobs/{present}/job/"),
            browser.get(f"/jobs/{present}/job/versions/"),
            browser.get(f"{IN_THE_ADMIN}{first.pk}/change/"),
        ]
        assert {reply.status_code for reply in replies} == {200}
        return {TYPED in reply.text for reply in replies}

    assert sees(Role.VIEWER, "") == sees(Role.EDITOR, present) == {False}
    assert sees(Role.EDITOR, "") == {True}


def test_a_reply_that_echoed_an_old_versions_credential_stays_masked():
    save(http={"url": URL, "headers": {"X-Key": TYPED}})
    run = add_run(save(http=URL), output=f"bad key {TYPED}", version=1)

    assert Caller("viewer").get(f"runs/{run.pk}/output").text == "bad key ••••••"


def test_the_page_compares_any_two_and_says_when_there_is_nothing_to_show(job):
    def page(query):
        return signed_in(Role.VIEWER).get(f"/{JOB}/versions/?{query}")

    save(http=URL + "one")
    save(http=f"{URL}?key=1{TYPED}")
    save(http=f"{URL}?key=2{TYPED}")

    assert f"<del>- url: {URL}one</del>" in collapsed(page("against=1&version=3"))
    assert "They are the same." in page("against=1&version=4").text
    assert "Only a hidden value differs." in page("").text
    assert "has no version 9: its latest is 6." in page("version=9").text
    assert page("version=x").status_code == 400
    assert "Roll back" not in page("").text


def test_two_versions_on_different_pages_can_be_compared(job, monkeypatch):
    monkeypatch.setattr("jobs.pages.versions.PAGE_SIZE", 1)

    page = signed_in().get(f"/{JOB}/versions/?against=1").context

    assert [each.version.number for each in page["versions"]] == [3]
    assert [each.version.number for each in page["choices"]] == [3, 1]


def test_a_stale_page_undoes_nothing_and_a_second_press_changes_nothing(job):
    def press(current):
        sent = {"to": 1, "current": current, "next": f"/{JOB}/"}
        reply = browser.post(f"/{JOB}/rollback/", sent, follow=True)
        return str(*reply.context["messages"])

    browser = signed_in(Role.EDITOR)

    assert press(2).endswith("has been changed since, and is now at version 3.")
    assert press(3) == "Rolled default/job back to version 1, as version 4."
    assert press(3) == "Nothing changed: default/job is already as in version 1."


def test_the_admin_rolls_back_all_the_chosen_jobs_or_none(job):
    def press(*versions):
        sent = {"action": "roll_back", "_selected_action": [each.pk for each in versions]}
        browser.post(IN_THE_ADMIN, sent)
        return [*Job.objects.values_list("version", flat=True)]

    browser = signed_in(Role.EDITOR)
    save("shell")
    admins = save("shell", http=URL).versions.last()
    *_, second, first = job.versions.all()

    assert press(first, second) == press(first, admins) == [3, 2]
    assert press(first) == [4, 2]
    assert (job.versions.first().interface, job.versions.first().restores) == ("admin", 1)
    assert len(browser.get(f"{IN_THE_ADMIN}?q=default/job").context["cl"].result_list) == 4
