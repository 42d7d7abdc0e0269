"""What becomes of each kind of work in a restored database."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connections
from django.db.models import F

from cluster.duties import planner
from cluster.models import Event, Node
from cluster.restores import origin
from cluster.restores.pausing import RestoreUnderWay, pause_if_copy
from cluster.runner.postgres.results import record
from jobs.engine import holding, lines
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict
from jobs.models import AuditEntry, Job, Pause, Run, State, Task
from jobs.operations import holds, pausing, running
from jobs.operations.saving import save_job
from jobs.operations.tasks import move_task, replace_task, schedule_tasks
from jobs.queries.held import all_held, kind_of
from jobs.queries.waiting import explain
from jobs.specs.held import HeldFilter
from jobs.specs.task import Move, TaskSpec
from tests.cluster.database.conftest import ask
from tests.cluster.restores.conftest import restored, rewrite_origin
from tests.jobs.workflows import driving
from tests.jobs.workflows.driving import step
from tests.rig import alerts
from tests.rig.engine import end, go_back, lead, node, reserve, take
from tests.rig.jobs import ADMIN, history, save, spec, start

EVERYTHING = HeldFilter()
HOURLY = {"every": "1h"}


def resume():
    pausing.set_group_paused(ADMIN, "", False)
    return node("b")


def held():
    return sorted((run.job.name, kind_of(run.cause)) for run in all_held())


def task(job, key, **later):
    at = database_now() + timedelta(**later)
    return schedule_tasks(ADMIN, [TaskSpec.parse({"job": job.name, "key": key, "at": at})])[0]


def test_an_original_is_left_alone(a):
    assert not pause_if_copy()
    assert not Pause.objects.exists()


def test_every_kind_of_earlier_work_is_held_through_resumes_until_it_is_released(a):
    start(save("retried", retries=1, retry_delay="1s"))
    end(take(a)[0], "failed")
    leader = save("leader")
    save("follower", {"after": "leader"})
    Run.objects.update(due_at=F("due_at") + timedelta(minutes=1))
    start(leader)
    end(take(a)[0])
    Run.objects.filter(cause="follower").update(due_at=F("due_at") + timedelta(minutes=1))
    start(save("started"))
    take(a)
    start(save("reserved"))
    reserve(a)
    start(save("asked"))
    task(save("tasked"), "due", seconds=-1)
    old = save("backfilled", {"cron": "0 0 1 1 *"})
    running.backfill(ADMIN, old, database_now() - timedelta(days=365), database_now())
    save("hourly", HOURLY)
    go_back(minutes=90)

    restored()
    b = resume()
    for paused in (True, False):
        pausing.set_jobs_paused(ADMIN, list(Job.objects.all()), paused)
    lead()

    assert held() == [
        ("asked", "manual"),
        ("backfilled", "backfill"),
        ("follower", "follower"),
        ("hourly", "slot"),
        ("reserved", "manual"),
        ("retried", "retry"),
        ("started", "started"),
        ("tasked", "task"),
    ]
    assert not take(b)
    ids = set(all_held().values_list("pk", flat=True))
    assert "until someone releases it" in explain([all_held()[0]], database_now())[0][1]

    assert holds.release(ADMIN, EVERYTHING) == 8
    lead()
    assert {run.pk for run in take(b)} == ids
    assert holds.release(ADMIN, EVERYTHING) == 0


@pytest.mark.parametrize(("misfire", "kept"), [("skip", 0), ("run_once", 1), ("run_all", 6)])
def test_the_slots_that_the_misfire_policy_would_run_are_held_and_none_is_called_missed(
    a, misfire, kept
):
    job = save("job", {"every": "10m", "misfire": misfire})
    go_back(minutes=9, seconds=55)
    planner.plan_batch()  # The backup has a planned slot.
    go_back(minutes=55)

    restored()

    assert all_held().count() == kept
    others = [run for run in history(job) if run.state != "waiting"]
    assert {(run.state, run.reason) for run in others} <= {("skipped", holding.MAY_HAVE_RUN)}
    assert sum(run.count for run in history(job)) == 6


def test_a_slot_that_fell_due_this_moment_is_held_too(a):
    save("job", {"every": "1s"})
    planner.plan_batch()
    go_back(seconds=3)

    restored()

    assert not Run.objects.filter(state="waiting", hold=None).exists()
    assert all_held().count() >= 3


def test_a_slot_that_is_released_during_the_pause_waits_for_the_resume_and_then_runs(a):
    save("job", HOURLY, overlap="skip")
    go_back(minutes=90)
    restored()
    [slot] = all_held()

    holds.release(ADMIN, EVERYTHING)
    go_back(minutes=5)
    lead()
    assert not take(node("early"))
    b = resume()
    lead()

    assert take(b) == [slot]


def test_later_slots_start_while_earlier_work_of_their_job_is_held(a):
    for name, trigger in (("clock", HOURLY), ("delay", {"delay": "1h"})):
        save(name, trigger)
    go_back(minutes=60, seconds=1)
    lead()
    assert len(take(a)) == 2
    restored()
    b = resume()

    go_back(minutes=60, seconds=1)
    lead()

    assert sorted((run.job.name, run.attempt) for run in take(b)) == [("clock", 1), ("delay", 1)]
    assert held() == [("clock", "started"), ("delay", "started")]


def test_a_running_run_is_lost_with_nothing_following_and_its_next_attempt_has_its_key(a):
    alerts.rule()
    job = save("job", retries=3, recover=True)
    save("on-failure", {"after": "job", "outcome": "any"})
    its_task = task(job, "key", seconds=-1)
    [run] = take(a)

    restored()

    assert driving.fate(run) == ("lost", holding.WAS_RUNNING)
    [again] = Run.objects.exclude(pk=run.pk)
    assert (again.slot, again.attempt, again.task, again.held) == (run.slot, 2, its_task, True)
    assert (Job.objects.get(pk=job.pk).failures, Task.objects.get().outcome) == (0, "")
    assert alerts.raised() == [("restored", "The database", 1)]


def test_a_run_that_was_being_cancelled_gets_no_other_attempt(a):
    start(save())
    [run] = take(a)
    running.cancel(ADMIN, [run])

    restored()

    assert driving.fate(run) == ("cancelled", "cancelled by tester")
    assert not held()


def test_a_run_that_awaits_its_result_does_not_time_out_into_a_retry(a):
    start(save(retries=1))
    [run] = take(a)
    record([Result(run.pk, run.owner, State.RUNNING, database_now(), command="", output="")])

    restored()

    assert (driving.fate(run)[0], held()) == ("lost", [("job", "started")])


def test_a_result_that_its_node_still_has_takes_the_place_of_the_held_attempt(a):
    start(save())
    [run] = take(a)
    restored()

    driving.end(run)

    assert (driving.fate(run)[0], Run.objects.count(), held()) == ("succeeded", 1, [])


def test_a_workflow_goes_on_from_its_unfinished_steps_and_only_when_released(a):
    steps = (
        step("first"),
        step("each", needs=["first"], for_each=["x", "y", "z"]),
        step("tidy", needs=["each"], when="always"),
    )
    flow = driving.opened(a, *steps)
    driving.end(driving.begin(a)[0])
    x, y, _ = driving.begin(a)
    driving.end(x)

    restored()
    b = resume()

    assert (driving.fate(flow)[0], driving.fate(y)[0]) == ("lost", "lost")
    assert held() == [("flow", "started")]
    assert not driving.begin(b) + driving.open_due(b)
    holds.release(ADMIN, EVERYTHING)
    [again] = driving.open_due(b)
    assert driving.play(b) == [["each[y]", "each[z]"], ["tidy"]]
    assert driving.fate(again)[0] == "succeeded"


def test_the_resume_holds_the_backups_tasks_that_are_due_by_then_and_no_others(a):
    job = save(overlap="allow")
    task(job, "before the restore", days=1)
    task(job, "before the resume", days=3)
    task(job, "later", days=5)
    days = timedelta(days=2)
    Task.objects.update(at=F("at") - days, created_at=F("created_at") - days)
    restored()
    holds.release(ADMIN, EVERYTHING)
    Task.objects.update(at=F("at") - days, created_at=F("created_at") - days)
    Pause.objects.update(restored_at=F("restored_at") - days)
    task(job, "new", seconds=-1)

    b = resume()

    assert [run.task.key for run in all_held()] == ["before the resume"]
    assert {run.task.key for run in take(b)} == {"before the restore", "new"}
    assert not Task.objects.get(key="later").planned


def test_dropping_cancels_in_batches_and_is_audited(a, monkeypatch):
    monkeypatch.setattr(holds, "BATCH", 2)
    job = save()
    for key in "abc":
        task(job, key, seconds=-1)
    restored()

    assert holds.drop(ADMIN, EVERYTHING) == 3

    fate = ("cancelled", "dropped by tester after a restore")
    assert set(Run.objects.values_list("state", "reason")) == {fate}
    assert set(Task.objects.values_list("outcome", "reason")) == {fate}
    entries = AuditEntry.objects.filter(verb="dropped", job=job).values_list("subject", flat=True)
    assert sorted(entries) == ["1 held run", "2 held runs"]


def test_a_held_task_is_neither_moved_nor_replaced_until_it_is_released(a):
    job = save()
    held_task = task(job, "key", seconds=-1)
    restored()
    b, move = resume(), Move.parse({"at": database_now()})

    with pytest.raises(Conflict, match="release it first"):
        move_task(ADMIN, job.group, "key", move)
    with pytest.raises(Conflict, match="release it first"):
        replace_task(ADMIN, held_task, TaskSpec.parse({"job": job.name, "at": move.at}))

    assert (held(), take(b)) == ([("job", "task")], [])
    holds.release(ADMIN, EVERYTHING)
    assert move_task(ADMIN, job.group, "key", move).at == move.at


def test_a_request_that_comes_again_runs_no_task_that_is_held_or_was_dropped(a):
    request = TaskSpec.parse({"job": save().name, "key": "key", "at": database_now()})
    schedule_tasks(ADMIN, [request])
    restored()
    b = resume()

    assert schedule_tasks(ADMIN, [request])[0].repeated
    holds.drop(ADMIN, EVERYTHING)
    assert schedule_tasks(ADMIN, [request])[0].repeated

    assert (Task.objects.count(), take(b)) == (1, [])


def test_an_edit_or_a_move_to_another_group_frees_nothing(a):
    job = save("job", HOURLY)
    go_back(minutes=90)
    start(job)
    restored()
    b = resume()

    save_job(ADMIN, spec("renamed", {"every": "2h"}, group="other", overlap="allow"), job)
    lead()

    assert (held(), take(b)) == ([("renamed", "manual"), ("renamed", "slot")], [])


def test_the_back_of_a_long_line_runs_if_it_is_released_and_the_front_is_not(a):
    job = save(overlap="queue")
    ids = [task(job, str(n), seconds=n - 60).pk for n in range(lines.FRONT + 2)]
    go_back(seconds=5)
    lead()
    back = list(Run.objects.filter(parked=True).values_list("pk", flat=True))
    assert len(back) == 2
    restored()
    b = resume()

    holds.release(ADMIN, HeldFilter(runs=back))
    go_back(seconds=5)
    lead()

    assert [run.task_id for run in take(b)] == [ids[lines.FRONT]]


def test_a_copy_of_a_paused_cluster_or_of_another_copy_is_held_as_well(a):
    pausing.set_group_paused(ADMIN, "", True)
    start(save("first"))
    restored()
    start(save("second"))

    restored()

    assert held() == [("first", "manual"), ("second", "manual")]
    assert Pause.objects.get().by == "tester"


def test_the_backups_nodes_are_stopped_and_not_dead(a):
    restored()

    assert Node.objects.with_status().get().state == "stopped"
    assert [*Event.objects.values_list("kind", flat=True)] == ["restored", "paused"]
    assert not pause_if_copy()


def test_a_second_restore_of_one_backup_gives_out_no_id_of_a_node_of_the_first(a):
    def joins_a_copy():
        ask(f"SELECT setval(pg_get_serial_sequence('cluster_node', 'id'), {a.pk})")
        restored()
        return node("new").pk

    first = joins_a_copy()
    Node.objects.filter(pk=first).delete()

    assert joins_a_copy() > first


def test_a_dump_that_left_out_the_table_of_origin_is_paused_by_migrate(a):
    ask(f"DROP TABLE {origin.TABLE}")

    with pytest.raises(RestoreUnderWay, match="tickwell migrate"):
        pause_if_copy()
    assert pause_if_copy(is_finished=True)
    assert origin.is_original()


def test_it_waits_for_no_lock_of_a_restore_that_is_adding_foreign_keys(a):
    rewrite_origin()

    with closing(connections.create_connection("default")) as restoring:
        restoring.cursor().execute("BEGIN; LOCK jobs_trigger IN SHARE ROW EXCLUSIVE MODE")
        with pytest.raises(RestoreUnderWay, match="has a table locked"):
            pause_if_copy()
        restoring.cursor().execute("COMMIT")

    assert pause_if_copy()


def test_it_waits_for_a_restore_that_has_not_loaded_every_table(a):
    rewrite_origin()
    ask("ALTER TABLE jobs_hold DROP CONSTRAINT jobs_hold_pkey")
    try:
        with pytest.raises(RestoreUnderWay, match="jobs_hold"):
            pause_if_copy(is_finished=True)
    finally:
        ask("ALTER TABLE jobs_hold ADD PRIMARY KEY (run_id)")
    ask(f"DELETE FROM {origin.TABLE}")

    with pytest.raises(RestoreUnderWay, match="tickwell migrate"):
        pause_if_copy()
    assert pause_if_copy(is_finished=True)
