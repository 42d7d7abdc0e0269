"""Real nodes keep every result, and begin nothing twice, whatever stands in the way."""

import signal
from contextlib import closing

import psutil
import pytest
from django.db import connection

from jobs.engine.slots import NewRun, insert, slot_of
from jobs.models import Run
from tests.rig.jobs import (
    ended,
    history,
    in_seconds,
    outcome,
    reaches,
    save,
    save_all,
    spec,
    start,
    until_exists,
)
from tests.rig.nodes import QUICK
from tests.rig.processes import is_running, named
from tests.rig.waiting import wait_for

MARK = b"INSERT INTO jobs_startmark"


def command_of(node):
    return wait_for(lambda: named("bash", node.family()), "the command starts")[0]


def running_until_go(node, tmp_path, *triggers, **settings):
    job = save("long", *triggers, shell=until_exists(tmp_path / "go"), **settings)
    run = reaches(start(job), "running")
    return run, command_of(node)


def test_a_stop_waits_for_a_result_whose_first_write_meets_a_stale_connection(nodes, tmp_path):
    node = nodes.start("a")
    run, _ = running_until_go(node, tmp_path, recover=True)
    wait_for(Run.objects.exclude(command="").exists, "the recorder has a connection")
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    node.process.terminate()
    wait_for(lambda: "waiting for 1 run" in node.log, "it is stopping")

    (tmp_path / "go").touch()

    assert node.process.wait(20) == 0
    assert [(each.pk, each.state) for each in history(run.job)] == [(run.pk, "succeeded")]


@pytest.mark.slow
@pytest.mark.parametrize("then", ["the database returns", "a second signal"])
def test_a_stop_waits_for_a_result_that_the_disk_will_not_take(nodes, proxy, tmp_path, then):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/results").touch()  # No folder can be made there.
    node = nodes.start("a", env=proxy.env | QUICK)
    run, _ = running_until_go(node, tmp_path, recover=True)
    proxy.refuse()
    node.process.terminate()
    (tmp_path / "go").touch()

    wait_for(lambda: "waiting to record 1 result that the disk" in node.log, "it says so")
    wait_for(lambda: node.row.state == "dead", "its lease ends")
    assert node.process.poll() is None

    if then == "a second signal":
        node.stop()
        assert "gave up recording 1 result" in node.log
    else:
        proxy.restore()
        assert node.process.wait(20) == 0
        assert [each.state for each in history(run.job)] == ["succeeded"]


def test_other_jobs_go_on_while_one_jobs_row_is_held(nodes, tmp_path):
    node = nodes.start("a")
    run, command = running_until_go(node, tmp_path)
    with closing(connection.copy()) as editor, editor.cursor() as cursor:
        cursor.execute(f"BEGIN; SELECT FROM jobs_job WHERE id = {run.job_id} FOR NO KEY UPDATE")
        (tmp_path / "go").touch()
        wait_for(lambda: "waits for a lock" in node.log, "its result is set aside")

        assert [outcome("other").state for _ in range(3)] == ["succeeded"] * 3
        assert not is_running(command)
        assert Run.objects.get(pk=run.pk).state == "running"

    assert (ended(run).state, ended(run).output) == ("succeeded", "done\n")
    wait_for(lambda: not list(tmp_path.glob("home/results/*/*")), "nothing is left on disk")


def test_a_run_whose_output_the_database_refuses_still_ends(nodes):
    refusal = "ALTER TABLE jobs_run ADD CONSTRAINT no_ticks CHECK (output NOT LIKE '%✓%')"
    with connection.cursor() as cursor:
        cursor.execute(refusal)
        try:
            node = nodes.start("a")
            run = outcome(shell="echo ✓")
        finally:
            cursor.execute("ALTER TABLE jobs_run DROP CONSTRAINT no_ticks")

    assert run.state == "succeeded"
    assert "would not store this run's output" in run.output
    assert "no_ticks" in node.log
    node.log_path.write_text("")  # It rightly holds the error's traceback.


def test_a_run_is_not_begun_again_when_working_out_its_result_fails(nodes, target, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import logging\n"
        "logging.getLogger('cluster.runner.execution').addFilter(lambda record: 1 / 0)\n"
    )
    nodes.start("a", env={"PYTHONPATH": str(tmp_path)})

    run = outcome(http=f"{target.url}/status/500")

    assert (run.state, len(target.calls)) == ("lost", 1)
    assert "ZeroDivisionError" in run.reason


@pytest.mark.slow
def test_a_node_that_dies_with_a_burst_reserved_loses_none_of_it(nodes, proxy, target):
    doomed = nodes.start("a", env=proxy.env | QUICK)
    sprung = proxy.on(MARK, then="swallow")
    jobs = save_all(spec(f"j{n}", http=f"{target.url}/{n}") for n in range(600))
    instant = in_seconds(2)
    insert([NewRun(job.pk, slot_of(job.pk), "clock", instant) for job in jobs])
    assert sprung.wait(20)

    doomed.kill()
    nodes.start("b", env=QUICK)

    wait_for(lambda: Run.objects.filter(state="succeeded").count() == len(jobs), "all end", 60)
    assert sorted(call.path for call in target.calls) == sorted(f"/{n}" for n in range(len(jobs)))
    assert set(Run.objects.values_list("attempt", "node")) == {(1, "b")}


def is_suspended(process):
    return process.status() == psutil.STATUS_STOPPED


@pytest.mark.slow
def test_a_run_in_the_way_of_its_next_slot_is_suspended_through_an_outage(nodes, proxy, tmp_path):
    node = nodes.start("a", env=proxy.env | QUICK)
    free = save("free", {"cron": "0 0 1 1 *"}, python={"function": "time.sleep", "args": [600]})
    untouched = reaches(start(free), "running")
    run, command = running_until_go(node, tmp_path, timeout="1h")
    waiting = start(run.job)
    assert outcome().state == "succeeded"  # By then it has read an agenda with all of these.

    proxy.refuse()

    wait_for(lambda: is_suspended(command), "the command is suspended")
    wait_for(lambda: node.row.state == "dead", "its lease ends")
    assert not any(map(is_suspended, node.workers))
    proxy.restore()
    wait_for(lambda: not is_suspended(command), "it goes on")
    (tmp_path / "go").touch()
    assert (ended(run).state, ended(run).output) == ("succeeded", "done\n")
    assert ended(waiting).started_at >= ended(run).finished_at
    assert Run.objects.get(pk=untouched.pk).state == "running"


@pytest.mark.slow
def test_a_node_that_is_cut_off_never_overlaps_the_next_slot(nodes, proxy, tmp_path):
    cut_off = nodes.start("a", env=proxy.env)
    ticks = tmp_path / "ticks"
    script = f"while :; do echo $TICKWELL_RUN_ID >> {ticks}; sleep 0.05; done"
    job = save("long", {"every": "2s"}, shell=script)
    command = command_of(cut_off)
    nodes.start("b")

    proxy.stall()

    [rival] = wait_for(lambda: history(job, node="b", state="running"), "the next slot starts", 30)
    wait_for(lambda: ticks.read_text().split().count(str(rival.pk)) > 10, "it has run for a while")
    proxy.restore()
    wait_for(lambda: not is_running(command), "the old one is stopped")
    order = ticks.read_text().split()
    assert set(order[order.index(str(rival.pk)) :]) == {str(rival.pk)}
    cut_off.process.send_signal(signal.SIGTERM)
    assert cut_off.process.wait(20) == 0
