"""Dumps of a running cluster, restored with PostgreSQL's own programs."""

import time
from collections import Counter
from contextlib import closing

import pytest

from cluster.models import Event, Node
from jobs.engine.sql import database_now
from jobs.models import Pause, Run
from jobs.operations.tasks import schedule_tasks
from jobs.queries.held import all_held, kind_of
from jobs.specs.task import TaskSpec
from tests.cluster.database.conftest import ask, elsewhere  # noqa: F401
from tests.cluster.database.elsewhere import doubled, eventually, first_call_after, models_in
from tests.cluster.restores.test_origin import program
from tests.rig import alerts
from tests.rig.jobs import ADMIN, EVERY_SECOND, history, in_seconds, save, start
from tests.rig.nodes import QUICK
from tests.rig.target import Target
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow

SUCCEEDED = Run.objects.filter(state="succeeded").values_list("id", "slot", "output")


@pytest.fixture
def chat():
    with closing(Target()) as server:
        yield server


def ticking(target):
    return save("tick", EVERY_SECOND | {"misfire": "run_all"}, http=target.url, overlap="allow")


def keys(calls):
    return Counter(call.headers["idempotency-key"] for call in calls)


def test_a_plain_dump_restored_into_a_new_database_repeats_no_slot(
    nodes, target, chat, tickwell, tickwell_env, other_database
):
    job = ticking(target)
    alerts.channel(url=alerts.webhook(chat))
    alerts.rule()
    original = nodes.start("a")
    start(save("long", http=f"{target.url}/hold", recover=True))
    save("follower", {"after": "long"}, http=f"{target.url}/follower")
    wait_for(lambda: target.calls_to("/hold") and history(job, state="succeeded"), "it is at work")
    task = {"at": in_seconds(2), "http": {"url": f"{target.url}/task"}}
    schedule_tasks(ADMIN, [TaskSpec.parse(task)])
    kept = set(SUCCEEDED.all())
    dump = program("pg_dump", tickwell_env["DATABASE_URL"])
    target.release()
    first_call_after(time.time() + 1, target)
    wait_for(lambda: target.calls_to("/task") and target.calls_to("/follower"), "the rest runs")
    original.kill()

    with other_database() as url, models_in(url):
        env = {"DATABASE_URL": url}
        program("psql", "-v", "ON_ERROR_STOP=1", url, input=dump)
        b, c = nodes.start_all("b", "c", env=env)
        [alert] = wait_for(lambda: alerts.posted(chat), "it alerts")
        assert "restored copy" in alert["message"]
        assert (b.log + c.log).count("is a restored copy") == 1
        assert "The database is a restored copy" in tickwell("attention", env=env).stdout

        resumed = time.time()
        assert "still holds" in tickwell("resume", "--all", env=env).stderr
        first_call_after(resumed + 2, target)
        assert set(keys(target.calls).values()) == {1}
        assert {kind_of(run.cause) for run in all_held()} >= {"slot", "started"}
        assert kept < set(SUCCEEDED.all())
        ticks = history(job)
        span = ticks[-1].scheduled_for - ticks[0].scheduled_for
        assert sum(run.count for run in ticks if run.attempt == 1) == span.total_seconds() + 1

        assert tickwell("release", "long", env=env).stdout == "Released 1 run.\n"
        wait_for(lambda: len(target.calls_to("/follower")) == 2, "what is released runs")
        assert [*keys(target.calls_to("/hold")).values()] == [2]
        assert len(alerts.posted(chat)) == 1
        assert "vacuum_truncate=off" in ask(
            "SELECT reloptions FROM pg_class WHERE relname = 'jobs_run'"
        )
        assert (b.stop(), c.stop()) == (0, 0)


@pytest.mark.parametrize("at_once", [[], ["--single-transaction"]], ids=["stepwise", "at once"])
def test_nodes_that_run_through_a_restore_into_their_database_repeat_no_slot(
    elsewhere,  # noqa: F811
    nodes,
    target,
    tickwell,
    tickwell_env,
    at_once,
):
    elsewhere()
    url = tickwell_env["DATABASE_URL"]
    ticking(target)
    nodes.start("early", env=QUICK)
    first_call_after(0, target)
    dump = program("pg_dump", "--clean", url)
    dumped = time.time()
    nodes.start("late", env=QUICK)
    first_call_after(dumped + 3, target)  # The backup's lease has run out.

    program("psql", "-v", "ON_ERROR_STOP=1", *at_once, "-f", "-", url, input=dump)

    alive = Node.objects.with_status().filter(state="alive")
    eventually(lambda: Pause.objects.exists() and alive.count() == 2, "they pause it and rejoin")
    resumed = database_now().timestamp()
    assert tickwell("resume", "--all").returncode == 0
    first_call_after(resumed + 1, target)
    assert not doubled(target)
    assert all_held().count() >= 3
    assert Event.objects.filter(kind="restored").count() == 1
    assert not Event.objects.filter(kind="died").exists()
