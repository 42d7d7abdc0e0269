"""Each search, through its page, the API and its command."""

import json
import re
from datetime import timedelta
from html import unescape

import pytest
from django.db.models import F

from jobs.api import paging
from jobs.models import AuditEntry, Job, Role, Task
from jobs.operations.access import Actor
from jobs.operations.pausing import set_group_paused
from jobs.operations.saving import delete_jobs
from jobs.queries.jobs import matching
from tests.jobs.operations.test_tasks import schedule, task
from tests.jobs.pages.conftest import add_run, collapsed, form_in, signed_in
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save

pytestmark = pytest.mark.django_db


@pytest.fixture
def listed(capsys, call):
    """The ids that a list's page, operation and command give, having checked that they agree."""

    def search(kind, on_page, in_api, *options):
        browser, shown, query = signed_in(), [], f"?{on_page}"
        while query:
            text = browser.get(f"/{kind}/{query}").text
            shown += map(int, re.findall(r'id="(?:run|task|change)-(\d+)"', text))
            further = re.search(r'href="([^"]+)"\s*>\s*Search further', text)
            query = further and unescape(further[1])
        capsys.readouterr()
        call(kind, "--json", *options)
        assert [row["id"] for row in json.loads(capsys.readouterr().out)] == shown
        assert [row["id"] for row in caller.every(f"{kind}?{in_api}")] == shown
        return shown

    caller = Caller()
    AuditEntry.objects.all().delete()
    return search


def found(actor, words):
    return [job.name for job in matching(actor, actor.visible(Job.objects.all()), words)]


def test_a_job_is_found_by_its_url_command_or_function(capsys, call):
    save("call", http="https://Billing.example.com/v2/close")
    save("dump", shell="pg_dump shop | gzip")
    save("digest", python="reports.old")
    save("digest", python="reports.send")

    assert found(ADMIN, "https://billing.example.com/V2") == ["call"]
    assert found(ADMIN, "gzip default/du") == ["dump"]
    assert (found(ADMIN, "reports.send"), found(ADMIN, "reports.old")) == (["digest"], [])
    call("jobs", "--json", "--search=pg_dump")
    assert [job["name"] for job in json.loads(capsys.readouterr().out)] == ["dump"]
    assert [job["name"] for job in Caller("viewer").every("jobs?q=pg_dump")] == ["dump"]
    assert "/jobs/default/dump/" in signed_in(Role.VIEWER).get("/jobs/?q=pg_dump").text


def test_only_who_may_see_a_credential_can_tell_a_right_guess_from_a_wrong_one():
    for group in ("mine", "theirs"):
        save(f"{group}-call", group=group, http="https://ann:hunter2@example.com/a?key=hunter2")
        save(f"{group}-curl", group=group, shell="curl -H 'Authorization: Bearer hunter2' host")
    viewer = Actor("vi", "test", ((Role.OPERATOR, ""),))
    editor_of_mine = Actor("ed", "test", ((Role.VIEWER, ""), (Role.EDITOR, "mine")))

    for guess in ("h", "hunter", "hunter2", "key=h", "ann:h", "bearer"):
        assert found(viewer, guess) == found(viewer, guess.replace("unter", "xxxxx")), guess
    assert found(viewer, "hunter") == found(viewer, "key=h") == found(viewer, "ann:h") == []
    for password in ("hunter2", "wrong"):
        pasted = f"https://ann:{password}@example.com/a?key={password}"
        assert found(viewer, pasted) == ["mine-call", "theirs-call"]
    assert found(editor_of_mine, "hunter") == ["mine-call", "mine-curl"]


@pytest.mark.parametrize(
    "address",
    [
        "job/?summary__contains=h",
        "job/?definition__icontains=h",
        "run/?command__contains=h",
        "task/?params__icontains=h",
    ],
)
def test_the_admin_filters_by_nothing_that_it_does_not_offer(address):
    viewer = signed_in(Role.VIEWER)

    assert viewer.get(f"/admin/jobs/{address}").status_code == 400
    assert viewer.get("/admin/jobs/job/?paused__exact=1&group=a").status_code == 200
    assert viewer.get("/admin/jobs/task/?state=waiting").status_code == 200


def test_runs_are_found_by_part_of_a_name_and_by_period(listed):
    daily, monthly, other = save("daily-report"), save("report", group="ops"), save("tidy")
    recent, old = add_run(daily, ago=60), add_run(monthly, ago=7200)
    add_run(other)
    add_run(daily, ago=2 * 86400)
    delete_jobs(ADMIN, [monthly])

    day = listed("runs", "job=REP&last=24h", "q=REP&last=24h", "--search=REP", "--last=24h")
    hour = listed("runs", "job=rep&last=1h", "q=rep&last=1h", "--search=rep", "--last=1h")

    assert (day, hour) == ([recent.pk, old.pk], [recent.pk])
    assert "No job has “rep” in" in signed_in(Role.VIEWER, "other").get("/runs/?job=rep").text


def test_failures_of_the_last_hour_are_not_said_to_be_of_the_whole_history():
    add_run(save(), "failed", reason="HTTP 503")

    assert "In the whole history" in signed_in().get("/runs/").text
    assert "In the whole history" not in signed_in().get("/runs/?last=1h").text


def test_tasks_are_found_by_name_in_any_state_however_far_back(listed, monkeypatch):
    monkeypatch.setattr(paging, "MOST_READ", 3)
    names = ["Spring sale", *["other"] * 7, "sale of spring", "other"]
    tasks = schedule(*(task(name=name) for name in names), task(key="spring-sale-7"))
    Task.objects.filter(pk=tasks[0].pk).update(outcome="failed", planned=True)

    in_any = listed("tasks", "q=spring+sale", "q=spring+sale", "--search=spring sale")
    query = "q=sale&state=waiting"
    waiting = listed("tasks", query, query, "--search=sale", "--state=waiting")

    assert in_any == [tasks[n].pk for n in (10, 8, 0)]
    assert waiting == [tasks[n].pk for n in (8, 10)]
    assert Caller().get("tasks?q=absent").json()["next"]


def test_filtering_tasks_keeps_the_tab():
    assert form_in(signed_in().get("/tasks/?state=failed"))["state"] == ["failed"]


def test_audit_entries_are_found_by_part_of_a_name_and_by_period(listed, monkeypatch):
    monkeypatch.setattr(paging, "MOST_READ", 2)
    for name in ("old-report", "a", "b", "report", "c"):
        save(name, http="http://127.0.0.1:1/?key=hidden")
    set_group_paused(Actor("joanna", "test"), "reports", True)
    AuditEntry.objects.filter(subject="default/old-report").update(at=F("at") - timedelta(hours=2))
    pause, _, new, _, _, old = AuditEntry.objects.values_list("pk", flat=True)

    assert listed("audit", "job=repo", "q=repo", "--search=repo") == [pause, new, old]
    hour = listed("audit", "job=repo&last=1h", "q=repo&last=1h", "--search=repo", "--last=1h")
    assert hour == [pause, new]
    assert listed("audit", "job=default/report", "job=report", "--job=report") == [new]
    assert listed("audit", "by=ANN", "q=ANN", "--search=ANN") == [pause]
    schedule(task(name="spring sale"))
    assert len(listed("audit", "job=spring", "q=spring", "--search=spring")) == 1
    assert listed("audit", "job=hidden", "q=hidden", "--search=hidden") == []


def test_a_groups_viewer_sees_who_paused_it_and_nothing_of_another_groups_pause():
    for group, by in (("ops", "olga"), ("payroll", "paul")):
        save(group=group)
        set_group_paused(Actor(by, "test"), group, True)
    viewer = signed_in(Role.VIEWER, "ops")

    audit, jobs = collapsed(viewer.get("/audit/")), collapsed(viewer.get("/jobs/"))
    entries = Caller("viewer", "ops").every("audit?q=paused")

    assert "<b>olga</b> paused the group ops" in audit
    assert "olga paused" in jobs
    assert "paul" not in audit + jobs
    assert [(entry["actor"], entry["subject"]) for entry in entries] == [("olga", "the group ops")]
