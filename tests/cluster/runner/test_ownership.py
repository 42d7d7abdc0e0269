from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.db.utils import OperationalError

from cluster.duties import reaper
from cluster.models import Node
from cluster.runner.postgres import ownership
from cluster.runner.postgres.ownership import release, take_back
from cluster.runner.postgres.results import record
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Run
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.pools import save_pools
from jobs.operations.running import run_now
from jobs.operations.saving import delete_jobs
from tests.rig.engine import end, node, take
from tests.rig.jobs import ADMIN, save, save_all, spec, start
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


def reaped(**where):
    owner = node("gone")
    runs = take(owner, 1000, **where)
    Node.objects.update(ended_at=database_now())
    reaper.reap_orphans()
    return runs


def test_any_number_of_reaped_runs_are_taken_back_in_a_few_statements(
    django_assert_max_num_queries,
):
    run_now(ADMIN, save_all(spec(f"j{n}", recover=True) for n in range(200)))
    runs = reaped()
    [again] = take(node("other"), 1)

    results = [Result(run.pk, run.owner, "succeeded", database_now()) for run in runs]
    with django_assert_max_num_queries(20):
        record(results)

    assert Run.objects.filter(state="succeeded").count() == 199
    rest = Run.objects.exclude(state="succeeded").order_by("attempt")
    assert [(run.slot, run.state) for run in rest] == [
        (again.slot, "lost"),
        (again.slot, "running"),
    ]


def test_a_run_is_not_taken_back_beside_a_rival_or_into_a_full_pool():
    save_pools(ADMIN, {"pool": 3})
    jobs = [save(name, pool="pool") for name in "abc"]
    run_now(ADMIN, jobs)
    runs = sorted(reaped(pool="pool"), key=lambda run: run.pk)
    start(jobs[0]), start(save("d", pool="pool"))
    take(node("other"), pool="pool")

    with transaction.atomic():
        assert take_back({run.pk: run.owner for run in runs}) == {runs[1].pk}

    record([Result(runs[0].pk, runs[0].owner, "succeeded", database_now())])
    assert Run.objects.get(pk=runs[0].pk).state == "succeeded"


def test_a_late_result_is_recorded_although_a_rival_starts_at_that_moment(monkeypatch):
    job = save(overlap="queue")
    start(job)
    [run] = reaped()
    start(job)
    other, unrivalled = node("other"), ownership._unrivalled

    def claim():
        take(other)
        connection.close()

    def then_a_rival_starts(runs):
        found = list(unrivalled(runs))
        with ThreadPoolExecutor() as elsewhere:
            elsewhere.submit(claim).result()
        return found

    monkeypatch.setattr(ownership, "_unrivalled", then_a_rival_starts)

    assert record([Result(run.pk, run.owner, "succeeded", database_now())]) == set()
    assert [each.state for each in Run.objects.order_by("pk")] == ["succeeded", "running"]


@pytest.mark.parametrize(("overlap", "goes_on"), [("queue", False), ("allow", True)])
def test_nor_does_it_go_on_after_a_rival_that_has_come_and_gone(overlap, goes_on):
    job = save(overlap=overlap)
    start(job)
    [run] = reaped()
    start(job)
    end(take(node("other"))[0])

    with transaction.atomic():
        assert bool(take_back({run.pk: run.owner})) == goes_on


def test_a_transaction_that_the_server_ended_for_idling_is_an_outage():
    def idle_too_long():
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 1")
            wait_for(lambda: cursor.execute("SELECT 1") and False, "it is ended")

    with pytest.raises(OperationalError, match=r"idle-in-transaction|closed the connection"):
        idle_too_long()


def test_a_released_run_obeys_a_pause_or_a_deletion_made_since_its_claim():
    owner, (paused, deleted, other) = node(), (save(name) for name in "abc")
    run_now(ADMIN, [paused, deleted, other])
    Run.objects.update(cause="retry")
    runs = take(owner)
    set_jobs_paused(ADMIN, [paused], True)
    delete_jobs(ADMIN, [deleted])

    release([run.pk for run in runs], owner.pk)

    assert [run.job for run in take(owner)] == [other]
    assert Run.objects.get(job=deleted).stop_request == "its job was deleted"
