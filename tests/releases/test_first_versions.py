"""Jobs from 0.1.0 start at version 1."""

from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from django.db import connection

from jobs.models import Job, JobVersion, Run
from jobs.operations.rollback import roll_back
from jobs.operations.saving import save_job
from jobs.specs.job import JobSpec
from tests.releases.conftest import with_token
from tests.rig.jobs import ADMIN

[MIGRATION] = (Path(__file__).parents[2] / "jobs/migrations").glob("*_first_versions.py")


def test_each_job_is_version_1_as_its_last_save_left_it(migrated, upgraded):
    released = migrated.as_released
    saves = [e for e in released["jobs_auditentry"] if e["verb"] in ("created", "changed")]
    authors = {
        e["job_id"]: (e["actor"], e["interface"]) for e in sorted(saves, key=lambda e: e["id"])
    }

    for job in Job.objects.all():
        [first] = job.versions.all()
        assert (job.version, first.number, first.at) == (1, 1, job.updated_at)
        assert (first.definition, first.actor, first.interface) == (
            job.definition,
            *authors[job.pk],
        )
    assert not JobVersion.objects.filter(job__carrier=True).exists()
    assert not Run.objects.exclude(version=None).exists()


def test_a_job_that_was_deleted_before_the_upgrade_can_be_brought_back(upgraded):
    deleted = Job.with_deleted.exclude(deleted_at=None).first()
    assert [*deleted.versions.values_list("number", "definition", "at")] == [
        (2, None, deleted.deleted_at),
        (1, deleted.definition, deleted.updated_at),
    ]

    roll_back(ADMIN, deleted)

    assert Job.objects.values_list("version", "definition").get(pk=deleted.pk) == (
        3,
        deleted.definition,
    )


def test_an_etag_from_before_the_upgrade_overwrites_nothing(upgraded):
    job = Job.objects.first()

    reply = with_token("deploy").put(
        f"/api/v1/jobs/{job}",
        job.definition | {"description": "stale"},
        content_type="application/json",
        headers={"If-Match": f'"{job.pk}.1"'},
    )

    assert reply.status_code == 409


def test_it_numbers_afresh_and_after_an_interruption_only_the_jobs_that_are_left(
    upgraded, monkeypatch
):
    migration = import_module(f"jobs.migrations.{MIGRATION.stem}")
    monkeypatch.setattr(migration, "BATCH", 3)
    first, *others = Job.objects.order_by("pk")
    save_job(ADMIN, JobSpec.parse(first.definition | {"description": "new"}), first)
    done = {*JobVersion.objects.values_list("job", "number", "job__version")}
    JobVersion.objects.filter(job__in=others).delete()
    Job.objects.exclude(pk=first.pk).update(version=7)

    migration.number_jobs(None, SimpleNamespace(connection=connection))

    assert {*JobVersion.objects.values_list("job", "number", "job__version")} == done
