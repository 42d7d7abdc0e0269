"""Watermarks, and what a follower gets from its leader."""

from datetime import timedelta

import pytest

from jobs.engine.sql import database_now
from jobs.exceptions import Forbidden, Invalid, NotFound
from jobs.models import Job, Role, Run
from jobs.operations.access import Actor
from jobs.operations.running import backfill, rerun
from jobs.operations.saving import delete_jobs, save_jobs
from jobs.operations.secrets import set_secret
from jobs.operations.watermarks import reset_watermarks
from jobs.queries.workflows import watermark_rows
from tests.jobs.workflows.driving import begin, end, inputs, open_due, opened, step
from tests.rig.jobs import ADMIN, save, save_all, spec, start

SYNC = {"command": "true", "env": {"A": "${{ last.cursor }}", "B": "${{ run.last_success }}"}}
EDITOR = Actor("ed", "tests", ((Role.EDITOR, ""),))
READS = "http://h/${{ after.rows }}"
SECRET_CALL = {"url": "http://h/", "headers": {"Key": "${{ secrets.KEY }}"}}


@pytest.fixture
def job(a):
    return save("sync", {"cron": "0 0 * * *"}, shell=SYNC, params={"cursor": "0"})


def run_once(a, job, state="succeeded", **outputs):
    start(job)
    [run] = begin(a)
    end(run, state, **outputs)
    return run


def marks(job):
    return {row["name"]: row["value"] for row in watermark_rows(ADMIN, job)}


def test_a_run_starts_from_the_latest_success_that_gave_the_value(a, job):
    first = run_once(a, job, cursor=5)
    run_once(a, job, "failed", cursor=9)
    quiet = run_once(a, job)
    Run.objects.exclude(pk=first.pk).delete()

    assert inputs(first) == {"last": {}, "run": {}}
    Run.objects.all().delete()
    expected = {"last": {"cursor": 5}, "run": {"last_success": quiet.scheduled_for.isoformat()}}
    assert inputs(run_once(a, job)) == expected


def test_it_is_read_as_the_run_starts_and_not_as_it_is_queued(a, job):
    start(job), start(job)
    end(begin(a)[0], cursor=1)

    assert inputs(begin(a)[0])["last"] == {"cursor": 1}


def test_a_late_retry_keeps_what_it_first_read_and_moves_nothing_back(a, job):
    run_once(a, job, cursor=1)
    failed = run_once(a, job, "failed")
    run_once(a, job, cursor=3)
    before = marks(job)

    rerun(ADMIN, [failed])
    [again] = begin(a)
    end(again, cursor=2)

    assert inputs(again)["last"] == {"cursor": 1}
    assert marks(job) == before
    assert before["last.cursor"] == 3


def test_of_runs_with_one_time_each_moves_it_on_but_a_late_retry_does_not(a, job):
    for _ in range(3):
        start(job)
    Run.objects.update(scheduled_for=database_now())
    end(failed := begin(a)[0], "failed")
    end(begin(a)[0], cursor=2)
    end(begin(a)[0], cursor=3)

    rerun(ADMIN, [failed])
    end(begin(a)[0], cursor=1)

    assert marks(job)["last.cursor"] == 3


def test_a_backfill_and_its_retry_do_not_count(a, job):
    now = database_now()
    assert backfill(ADMIN, job, now - timedelta(days=2), now) == 2
    end(begin(a)[0], cursor=1)
    end(failed := begin(a)[0], "failed")
    rerun(ADMIN, [failed])
    end(begin(a)[0], cursor=2)

    assert marks(job) == {"last.cursor": None, "run.last_success": None}


def test_a_job_that_begins_to_refer_to_one_gets_it_from_its_history(a):
    run_once(a, save("sync"), cursor=4)

    job = save("sync", shell=SYNC)

    assert inputs(run_once(a, job))["last"] == {"cursor": 4}


def test_a_reset_holds_against_a_run_that_is_going(a, job):
    run_once(a, job, cursor=1), start(job)
    [going] = begin(a)

    reset_watermarks(ADMIN, job)
    end(going, cursor=2)

    assert inputs(run_once(a, job, cursor=3)) == {"last": {}, "run": {}}
    assert marks(job)["last.cursor"] == 3
    reset_watermarks(ADMIN, job, "cursor", "7")
    assert inputs(run_once(a, job))["last"] == {"cursor": "7"}
    with pytest.raises(NotFound, match=r"no watermark 'last\.curser'; did you mean 'last\.cursor'"):
        reset_watermarks(ADMIN, job, "last.curser")


def test_a_workflows_steps_share_one_reading_and_give_the_next(a):
    run = opened(a, step("fetch", shell=SYNC), step("save"))
    end(begin(a)[0], cursor=1), end(begin(a)[0])
    start(run.job), open_due(a)

    assert inputs(begin(a)[0])["last"] == {"cursor": 1}


def test_a_follower_gets_its_leaders_time_and_the_outputs_that_it_refers_to(a):
    leader = save("leader", {"cron": "0 23 * * *", "timezone": "America/Lima"})
    save("next", {"after": "leader"}, http=READS)
    now = database_now()
    backfill(ADMIN, leader, now - timedelta(days=3), now - timedelta(days=2))

    end(run := begin(a)[0], rows=10, other=1)

    [follower] = begin(a, "call")
    assert (follower.scheduled_for, follower.timezone) == (run.scheduled_for, "America/Lima")
    assert inputs(follower) == {"after": {"rows": 10}}


def test_a_job_keeps_its_replies_only_while_something_refers_to_them(a):
    def kept():
        return list(Job.objects.filter(needs_outputs=True).values_list("name", flat=True))

    save("leader"), save("next", {"after": "leader"})
    assert kept() == []
    follower = save("next", {"after": "leader"}, http=READS)
    save("leader", description="edited")
    assert kept() == ["leader"]
    delete_jobs(ADMIN, [follower])
    assert kept() == []


def test_outputs_of_a_job_with_a_secret_need_the_role_to_save_it(a):
    set_secret(ADMIN, "KEY", "a long secret"), save("leader", http=SECRET_CALL)

    with pytest.raises(Invalid, match="only who may save it gets its outputs"):
        save_jobs(EDITOR, [spec("next", {"after": "leader"}, http=READS)])
    save_jobs(EDITOR, [spec("next", {"after": "leader"}, http="http://h/")])
    save("next", {"after": "leader"}, http=READS)
    with pytest.raises(Invalid, match="only who may save it"):
        save_jobs(EDITOR, [spec("next", {"after": "leader"}, http=READS.replace("//h", "//mine"))])
    save("leader", http=SECRET_CALL, description="an edit that adds no credential")


def test_a_job_cannot_gain_a_secret_behind_an_editors_follower(a):
    set_secret(ADMIN, "KEY", "a long secret"), save("leader", http="http://h/")
    save_jobs(EDITOR, [follower := spec("next", {"after": "leader"}, http=READS)])

    with pytest.raises(Invalid, match="default/next takes this job's outputs"):
        save("leader", http=SECRET_CALL)
    save_all([spec("leader", http=SECRET_CALL), follower])


def test_an_editor_cannot_get_at_what_an_admins_follower_was_handed(a):
    """Its runs keep their inputs, so one could be retried with an address of the editor's."""
    set_secret(ADMIN, "KEY", "a long secret"), save("leader", http=SECRET_CALL)
    follower = save("next", {"after": "leader"}, http=READS)

    with pytest.raises(Forbidden, match="default/next takes the outputs of a job with a secret"):
        save_jobs(EDITOR, [spec("next", http=READS.replace("//h", "//mine"))])
    with pytest.raises(Forbidden, match="default/next takes the outputs"):
        delete_jobs(EDITOR, [follower])
