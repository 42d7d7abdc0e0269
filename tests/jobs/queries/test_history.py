import json
import random
from collections import Counter
from datetime import timedelta
from itertools import product

import pytest

from jobs.engine.sql import database_now
from jobs.exceptions import NotFound
from jobs.models import Role, Run, State
from jobs.models.run import LIVE
from jobs.operations.access import Actor
from jobs.queries import history, runs_of_jobs
from jobs.queries.history import Filters, History, job_to_search
from tests.rig.jobs import ADMIN, save

pytestmark = pytest.mark.django_db

VIEWER_OF_OPS = Actor("ana", "test", ((Role.VIEWER, "ops"),))


@pytest.fixture
def runs():
    """Newest first, in every state, with many at each instant."""
    rng, now = random.Random(1), database_now()
    jobs = [save("a"), save("b", group="ops"), save("c", group="ops")]
    made = []
    for number in range(120):
        state, at = rng.choice([*State, *LIVE]), now - timedelta(seconds=rng.randrange(1, 9))
        has_started = state != State.WAITING
        made.append(
            Run(
                job=rng.choice(jobs),
                slot=f"{number:032x}",
                state=state,
                exclusive=False,
                node=rng.choice("xy"),
                scheduled_for=at,
                due_at=at,
                owner=1 if has_started else None,
                started_at=at if has_started else None,
                finished_at=None if state in LIVE else at,
            )
        )
    Run.objects.bulk_create(made)
    return sorted(made, key=lambda run: (run.scheduled_for, run.pk), reverse=True)


def ids_of_every_page(search, size):
    rows, cursor = search.page_of_rows(None, size)
    while cursor:
        more, cursor = search.page_of_rows(cursor, size)
        rows += more
    return [row["id"] for row in rows]


@pytest.mark.parametrize("most_searched", [10, 40])  # Fewer than the live runs, and more.
def test_paging_finds_what_a_scan_of_everything_would(runs, monkeypatch, most_searched):
    monkeypatch.setattr(history, "MOST_SEARCHED", most_searched)
    rng = random.Random(most_searched)
    mixes = [(), LIVE, *([state] for state in State), *(rng.sample([*State], 3) for _ in range(8))]
    for states in mixes:
        narrowed = (rng.choice([ADMIN, VIEWER_OF_OPS]), rng.choice([None, runs[0].job]), "x")
        for actor, job, node in [(ADMIN, None, ""), narrowed]:
            expected = [
                run.pk
                for run in runs
                if run.state in (states or State)
                and job in (None, run.job)
                and node in ("", run.node)
                and actor.may(Role.VIEWER, run.job.group)
            ]
            search = History(actor, Filters(job=job, states=states, node=node))
            assert ids_of_every_page(search, 7) == expected, states


@pytest.mark.parametrize("most_jobs", [1, 3])  # Fewer than the jobs that match, and more.
def test_part_of_a_name_finds_what_a_scan_of_everything_would(runs, monkeypatch, most_jobs):
    monkeypatch.setattr(history, "MOST_SEARCHED", 40)
    monkeypatch.setattr(runs_of_jobs, "MOST_JOBS", most_jobs)
    monkeypatch.setattr(runs_of_jobs, "MOST_RETURNED", 7)
    since, until = runs[90].scheduled_for, runs[20].scheduled_for
    for name, states, node in product(
        ("OPS", "ops/b", "absent"), ((), [State.SUCCEEDED], [State.LOST], LIVE), ("", "x")
    ):
        expected = [
            run.pk
            for run in runs
            if name.lower() in str(run.job)
            and run.state in (states or State)
            and node in ("", run.node)
            and since <= run.scheduled_for <= until
        ]
        filters = Filters(name=name, states=states, node=node, since=since, until=until)
        assert ids_of_every_page(History(ADMIN, filters), 1000) == expected, filters


@pytest.mark.parametrize("most_jobs", [1, 3])
def test_the_runs_of_jobs_with_part_of_a_name_are_counted(runs, monkeypatch, most_jobs):
    monkeypatch.setattr(runs_of_jobs, "MOST_JOBS", most_jobs)
    search = History(ADMIN, Filters(name="ops"))

    assert search.counts() == Counter(run.state for run in runs if run.job.group == "ops")
    assert not search.counts_are_partial


def test_a_search_that_no_index_serves_stops_early(runs, monkeypatch):
    monkeypatch.setattr(history, "MOST_SEARCHED", 10)

    for filters in (Filters(node="x"), Filters(states=[State.WAITING, State.FAILED])):
        _, cursor = History(ADMIN, filters).page(None, 1000)
        assert cursor.id == runs[10].pk


def test_the_command_gives_its_limit_however_many_pages_that_takes(runs, monkeypatch, capsys, call):
    monkeypatch.setattr(history, "MOST_SEARCHED", 10)

    call("runs", "--json", "--state=waiting", "--state=lost", "--node=x", "--limit=8")

    expected = [run.pk for run in runs if run.state in ("waiting", "lost") and run.node == "x"]
    assert len(expected) > 8
    assert [run["id"] for run in json.loads(capsys.readouterr().out)] == expected[:8]


def test_a_name_needs_no_group_while_the_actor_sees_only_one_job_with_it():
    ours, _ = save("tidy", group="ops"), save("tidy", group="payroll")

    assert job_to_search(VIEWER_OF_OPS, "tidy") == ours
    with pytest.raises(NotFound, match="no job default/tidy"):
        job_to_search(ADMIN, "tidy")
    with pytest.raises(NotFound, match="no job payroll/tidy"):
        job_to_search(VIEWER_OF_OPS, "payroll/tidy")
    default = save("tidy")
    assert job_to_search(ADMIN, "tidy") == default
