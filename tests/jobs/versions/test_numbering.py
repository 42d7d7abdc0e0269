"""Every save that changes a job is a version, and old ones are let go."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from cluster.duties import pruner
from jobs.exceptions import Invalid
from jobs.models import Job, JobVersion
from jobs.models.version import VERSIONS_KEPT
from jobs.operations.access import Actor
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.rollback import roll_back
from jobs.operations.saving import delete_jobs, save_jobs
from jobs.queries.versions import version_rows
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save, save_all, spec

pytestmark = pytest.mark.django_db


def story():
    rows = version_rows(list(Job.with_deleted.get().versions.all()))
    return [(row["version"], row["summary"]) for row in rows[::-1]]


def test_each_change_is_numbered_with_who_made_it_when_and_through_what():
    save(shell="one")
    [change] = save_jobs(Actor("ann", "browser"), [spec(shell="two", retries=1)])

    second, first = change.job.versions.all()

    assert story() == [(1, "created"), (2, "changed retries, shell")]
    assert (second.actor, second.interface, first.actor) == ("ann", "browser", "tester")
    assert first.at < second.at == change.job.updated_at
    assert (first.spec.shell.command, second.definition) == ("one", change.job.definition)


def test_what_changes_no_definition_is_no_version():
    set_jobs_paused(ADMIN, [save()], True)
    save()
    with pytest.raises(Invalid):
        save(pool="none such")
    Caller().post("apply?dry_run=true", {"jobs": [spec(shell="other").definition]})

    assert story() == [(1, "created")]


def test_a_flag_that_becomes_a_number_is_a_change():
    save(params={"a": True})
    save(params={"a": 1})

    assert story()[-1] == (2, "changed params")


def test_a_deletion_is_a_version_and_a_new_job_of_that_name_goes_on_from_it():
    delete_jobs(ADMIN, [save(shell="one")])
    save(shell="two")

    assert story() == [(1, "created"), (2, "deleted"), (3, "created")]


def test_a_pause_that_a_file_adopts_becomes_part_of_the_current_version():
    set_jobs_paused(ADMIN, [save()], True)

    Caller().post("apply", {"jobs": [spec(paused=True).definition]})

    assert JobVersion.objects.get().definition == Job.objects.get().definition
    assert not roll_back(ADMIN, Job.objects.get(), 1).is_change


def test_a_save_by_the_first_release_is_kept_before_it_is_replaced():
    job = save(shell="one")
    Job.objects.update(definition=spec(shell="two").definition, version=2)

    roll_back(ADMIN, job)

    assert [(v.spec.shell.command, v.actor) for v in job.versions.all()] == [
        ("one", "tester"),
        ("two", ""),
        ("one", "tester"),
    ]


def test_many_jobs_take_no_more_statements_than_one():
    def statements(jobs, command):
        with CaptureQueriesContext(connection) as made:
            save_all(spec(f"job {n}", shell=command) for n in range(jobs))
        return sum("jobs_jobversion" in query["sql"] for query in made)

    assert [statements(50, "one"), statements(50, "two"), statements(50, "two")] == [1, 2, 0]
    assert JobVersion.objects.count() == 100


@pytest.mark.django_db(transaction=True)
def test_the_latest_versions_stay_and_so_do_those_that_were_in_use_lately():
    quiet = save("quiet")
    for number in range(1, VERSIONS_KEPT + 6):
        busy = save("busy", description=str(number))
    JobVersion.objects.filter(number__lte=3).update(at=F("at") - timedelta(days=91))

    list(pruner.tidy())
    assert busy.versions.last().number == 3  # It was saved long ago, and replaced only now.

    JobVersion.objects.update(at=F("at") - timedelta(days=91))
    list(pruner.tidy())
    assert (busy.versions.count(), quiet.versions.count()) == (VERSIONS_KEPT, 1)
    [oldest] = version_rows([busy.versions.last()])
    assert (oldest["version"], oldest["summary"]) == (6, "changed")
