import json

import pytest
from django.contrib.auth.models import User

from jobs.models import Job, Role
from jobs.operations.access import Actor
from jobs.operations.alerting import save_channels
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.saving import delete_jobs
from jobs.operations.secrets import set_secret
from jobs.queries.names import Names, every_kind
from jobs.specs.alerts import ChannelSpec
from tests.jobs.operations.test_tasks import schedule, task
from tests.jobs.pages.conftest import form_in, signed_in, submit
from tests.rig.api import Caller
from tests.rig.engine import node
from tests.rig.jobs import ADMIN, save

pytestmark = pytest.mark.django_db

VIEWER_OF_BILLING = Actor("ana", "test", ((Role.VIEWER, "billing"),))
CALL = {"http": {"url": "http://127.0.0.1:1/"}}
NO_GROUP = "no job is in the group 'biling' yet; did you mean 'billing'?"
NO_NODE = "there is no node 'all'; leave it out to mean any node"


@pytest.fixture(autouse=True)
def world(db):
    for key in ("billing/monthly-report", "billing/Report", "imports/feed", "payroll/wages"):
        save(key.partition("/")[2], group=key.partition("/")[0], description="nightly")
    node("web-1", labels=["gpu", "eu"])
    save_channels(ADMIN, [ChannelSpec(name="chat", url="json://127.0.0.1:1/")])


def test_each_kind_is_completed_from_any_part_with_the_closest_first():
    schedule(task(group="mail"))
    delete_jobs(ADMIN, [save("report-old", group="ill")])
    User.objects.create(username="testa")
    like = Names(ADMIN).like

    assert like("jobs", "REP") == ["billing/Report", "billing/monthly-report"]
    assert like("jobs", "bill/month") == ["billing/monthly-report"]
    assert like("jobs", "nightly") == like("jobs", "%") == []
    assert like("groups", "i") == ["imports", "billing", "mail"]
    assert (like("nodes", "1"), like("labels", "")) == (["web-1"], ["eu", "gpu"])
    assert like("users", "test") == ["testa", "tester"]
    assert like("zones", "berlin") == ["Europe/Berlin"]


def test_no_answer_depends_on_what_the_actor_cannot_view():
    def answers():
        names = Names(VIEWER_OF_BILLING)
        guesses = ("secret", "secrets", "secret/plan", "secret/plans", "plan", "billing/plan")
        return [
            (names.like(kind, ""), [names.warning(kind, guess) for guess in guesses])
            for kind in every_kind()
        ]

    before = answers()
    set_jobs_paused(Actor("spy", "test"), [save("plan", group="secret")], True)
    User.objects.create(username="spy")
    set_secret(ADMIN, "KEY", "value")

    assert answers() == before
    assert "payroll" not in str(before)


def test_a_definition_is_warned_of_each_name_that_nothing_has():
    warnings = Names(ADMIN).warnings

    assert warnings({"group": "billing", "nodes": ["web-1"], "labels": ["eu"]}) == []
    assert warnings({"groups": ["biling"], "nodes": ["all", "all"]}) == [NO_GROUP, NO_NODE]
    assert warnings({"labels": ["gpus"]}) == ["no node has the label 'gpus'; did you mean 'gpu'?"]
    [two_in_one] = warnings({"grants": [{"role": "viewer", "group": "billing, imports"}]})
    assert "a comma does not separate names here" in two_in_one


def test_apply_warns_and_saves_and_a_group_that_the_file_makes_is_known(tmp_path, capsys, call):
    alerts = [{"name": group, "channel": "chat", "group": group} for group in ("biling", "new")]
    file = {"jobs": [{"group": "new", "name": "job", "nodes": "all", **CALL}], "alerts": alerts}
    (tmp_path / "jobs.json").write_text(json.dumps(file))

    previewed = Caller().post("apply?dry_run=true", file).json()["items"]
    call("apply", str(tmp_path / "jobs.json"))

    assert [item["warnings"] for item in previewed] == [[NO_GROUP], [], [NO_NODE]]
    assert capsys.readouterr().err.splitlines() == [
        f"Warning: alert biling: {NO_GROUP}",
        f"Warning: job new/job: {NO_NODE}.",
    ]
    assert Job.objects.get(group="new").nodes == ["all"]


A_USER = {"password": "a long password", "grants": [{"role": "viewer", "group": "biling"}]}


@pytest.mark.parametrize(
    ("method", "path", "body", "warning"),
    [
        ("PUT", "jobs/new/job", {"nodes": "all", **CALL}, NO_NODE),
        ("PUT", "alerts/a", {"name": "a", "channel": "chat", "group": "biling"}, NO_GROUP),
        ("POST", "tokens", {"name": "a", "role": "viewer", "groups": ["biling"]}, NO_GROUP),
        ("PUT", "users/ann", A_USER, NO_GROUP),
        ("POST", "groups/biling/pause", b"", NO_GROUP),
        ("GET", "jobs?group=biling", b"", NO_GROUP),
        ("GET", "tasks?group=biling", b"", NO_GROUP),
        ("GET", "runs?node=all", b"", NO_NODE),
    ],
)
def test_the_api_does_what_it_is_asked_and_warns_in_a_header(method, path, body, warning):
    reply = Caller().send(method, path, body)

    assert reply.status_code < 300
    assert json.loads(reply["Tickwell-Warnings"]) == [warning]


def test_the_header_is_absent_with_nothing_to_say_and_short_with_much():
    admin = Caller()
    many = admin.put("jobs/new/job", {"nodes": [f"{n}-é" * 20 for n in range(99)], **CALL})

    assert "Tickwell-Warnings" not in admin.put("jobs/new/job", {"nodes": "web-1", **CALL})
    assert json.loads(many["Tickwell-Warnings"])
    assert len(many["Tickwell-Warnings"]) <= 2000


@pytest.mark.parametrize(
    ("address", "typed"),
    [
        ("/jobs/-/new/", {"name": "new", "http-url": "http://127.0.0.1:1/", "labels": "biling"}),
        ("/alerts/new/", {"name": "a", "group": "biling"}),
        ("/tokens/", {"name": "a", "groups": "biling"}),
        ("/accounts/users/new/", {"name": "a", "password": "long one", "grants": "viewer biling"}),
    ],
)
def test_a_form_that_is_saved_with_an_unknown_name_says_so(address, typed):
    browser = signed_in()
    typed = typed | {key: "0 9 * * *" for key in form_in(browser.get(address)) if "-cron" in key}

    reply = submit(browser, address, typed)

    shown = browser.get(reply.url) if reply.status_code == 302 else reply
    [warning] = [note for note in shown.context["messages"] if note.level_tag == "warning"]
    assert "'biling'" in warning.message


def test_the_page_the_api_and_the_command_complete_alike(capsys, call):
    expected = ["billing/Report", "billing/monthly-report"]

    call("names", "jobs", "rep")

    assert capsys.readouterr().out.splitlines() == expected
    assert Caller("viewer").get("names/jobs?q=rep").json()["items"] == expected
    assert signed_in(Role.VIEWER).get("/names/jobs/?q=rep").json()["names"] == expected
    assert Caller().get("names/cats").status_code == 404


def test_commands_warn_on_standard_error(capsys, call):
    call("token", "a", "--role=viewer", "--group=biling")
    call("jobs", "--group=biling", "--json")
    call("runs", "--node=all", "--json")

    warned = [line for line in capsys.readouterr().err.splitlines() if "Warning" in line]
    assert warned == [f"Warning: {text}" for text in (NO_GROUP, NO_GROUP, f"{NO_NODE}.")]
