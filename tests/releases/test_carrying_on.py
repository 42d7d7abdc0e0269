"""A new node takes up the work that a cluster of 0.1.0 left when it went down."""

import shutil
from contextlib import closing
from datetime import datetime
from hashlib import blake2b
from uuid import UUID

import pytest

from cluster.duties import planner
from cluster.models import Node
from jobs.models import Job, Run, Secret, Task
from jobs.operations.saving import save_jobs
from jobs.specs.job import JobSpec
from tests.releases.conftest import FACTS, RELEASE, with_token
from tests.rig.engine import go_back
from tests.rig.jobs import ADMIN, ended, reaches
from tests.rig.nodes import QUICK, Nodes
from tests.rig.waiting import wait_for

SCHEDULED = ("clock", "catch_up", "delay")


def slot_in_0_1_0(trigger, instant):
    """The release's formula, kept here so that a change to the product's can't change it too."""
    cause = (
        trigger["id"],
        datetime.fromisoformat(trigger["anchor"]).timestamp(),
        instant.timestamp(),
    )
    digest = blake2b(repr(cause).encode(), digest_size=16).hexdigest()
    return UUID(f"{round(instant.timestamp() * 1000):012x}8{digest[13:16]}8{digest[17:]}")


def runs_of(key):
    group, name = key.split("/")
    return Run.objects.filter(job__group=group, job__name=name).order_by("scheduled_for", "attempt")


def post(path, body=""):
    reply = with_token("deploy").post(f"/api/v1/{path}", body, "application/json")
    assert reply.status_code < 300, reply.text


@pytest.fixture
def node(upgraded, service, tmp_path):
    for secret in Secret.objects.all():  # Channels' addresses, which the dump has encrypted.
        secret.seal(secret.reveal().replace(FACTS.service, service.address))
        secret.save()
    shutil.copytree(RELEASE / "results", tmp_path / "home" / "results")
    service.calls.clear()
    with closing(Nodes(upgraded.env | QUICK, tmp_path)) as nodes:
        yield nodes.start("new", "--label", "gpu")


def test_it_makes_the_calls_that_the_release_made_with_the_same_keys(node, service):
    def calls():
        due = (call for call in service.calls_to("/") if "/due/" in call.path)
        return sorted([call.path, call.headers["idempotency-key"], call.attempt] for call in due)

    wait_for(lambda: len(calls()) >= len(FACTS.calls), "all that was due is called")
    assert node.stop() == 0

    assert calls() == FACTS.calls
    assert service.calls_to("/due/stranded")[0].headers["x-key"] == FACTS.secrets["API_KEY"]


def test_triggers_go_on_with_the_slot_ids_of_the_release(node, service, migrated):
    triggers = {trigger["id"]: trigger for trigger in migrated.as_released["jobs_trigger"]}
    on_time = runs_of("default/tick").filter(cause="clock", state="succeeded")

    wait_for(lambda: on_time.count() >= 2, "it fires by the clock again")
    assert node.stop() == 0

    # Those that the release made are among them, which shows that the formula is the release's.
    slots = Run.objects.filter(cause__in=SCHEDULED)
    assert {run.pk: run.slot for run in slots} == {
        run.pk: slot_in_0_1_0(triggers[run.trigger_id], run.scheduled_for) for run in slots
    }
    keys = {call.headers["idempotency-key"] for call in service.calls_to("/tick")}
    assert {str(run.slot) for run in on_time} <= keys
    ticks = list(runs_of("default/tick"))  # However long the outage, each of its slots is counted.
    first, last = ticks[0].scheduled_for, ticks[-1].scheduled_for
    assert sum(run.count for run in ticks) == (last - first).total_seconds() / 2 + 1
    assert not service.calls_to("/parked")


def test_an_edit_keeps_a_released_triggers_slot_ids(upgraded, migrated):
    job = Job.objects.get(name="tick")
    [released] = [row for row in migrated.as_released["jobs_trigger"] if row["job_id"] == job.pk]
    trigger = released["definition"] | {"jitter": "900ms", "timezone": "Asia/Tokyo"}

    save_jobs(ADMIN, [JobSpec.parse(job.definition | {"triggers": [trigger]})])
    planner.plan_batch()

    planned = job.runs.filter(scheduled_for__gt=job.triggers.get().edited_at)
    offset = job.triggers.get().offset
    assert len(planned) > 1
    assert [run.slot for run in planned] == [
        slot_in_0_1_0(released, run.scheduled_for - offset) for run in planned
    ]


def test_a_pause_of_the_release_is_counted_from_the_upgrade(upgraded):
    go_back(hours=7)

    planner.record_pauses()

    [run] = runs_of("paused/parked")
    assert (run.state, run.count, run.reason) == ("skipped", 7, "it was paused before an upgrade")


def test_it_records_the_result_on_disk_and_settles_the_dead_nodes_runs(node, tmp_path):
    spooled = reaches(runs_of("open/spooled").get(), "succeeded")
    lost = ended(runs_of("open/lost").get())
    wait_for(runs_of("open/recovered").filter(state="succeeded").exists, "it is recovered")

    assert (spooled.node, spooled.code, spooled.output) == ("main", 0, "fertig ✓\n")
    wait_for(lambda: not list(tmp_path.glob("home/results/*/*")), "the file is removed")
    assert (lost.state, lost.reason, lost.output) == ("lost", "its node died", "begun\n")
    assert list(runs_of("open/recovered").values_list("state", "cause", "node")) == [
        ("lost", "manual", "main"),
        ("succeeded", "recovery", "new"),
    ]
    assert Task.objects.get(key="running").outcome == "lost"
    assert Node.objects.with_status().get(name="main").state == "dead"


def test_runs_that_wait_for_someone_go_on_waiting_and_then_end(node, service):
    awaiting, retry = runs_of("open/awaiting").get(), runs_of("open/held").get(attempt=2)
    task = Run.objects.get(task__key="held")
    ended(runs_of("open/lost").get())  # By now the leader has looked at every old run.
    waiting = Run.objects.filter(pk__in=(retry.pk, task.pk), state="waiting")
    assert waiting.count() == 2

    post(f"runs/{awaiting.slot}/result", {"success": True})
    post("jobs/open/held/resume")
    post("groups/paused/resume")

    assert [ended(run).state for run in (awaiting, retry, task)] == [
        "succeeded",
        "failed",
        "succeeded",
    ]
    calls = service.calls_to("/status/503") + service.calls_to("/resumed")
    assert [call.headers["idempotency-key"] for call in calls] == [str(retry.slot), str(task.slot)]
    assert runs_of("open/patient").get(attempt=2).state == "waiting"
