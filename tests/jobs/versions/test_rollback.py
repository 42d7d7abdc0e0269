"""A rollback is an ordinary save of an earlier version."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from jobs.exceptions import Conflict, Forbidden, NotFound, Refusal
from jobs.models import App, AuditEntry, Calendar, Connection, Job, JobVersion, Pool, Role, Secret
from jobs.operations.access import Actor
from jobs.operations.apps import delete_apps, save_apps
from jobs.operations.calendars import delete_calendars, save_calendars
from jobs.operations.connections import delete_connections, save_connections
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.pools import delete_pools, save_pools
from jobs.operations.rollback import may_roll_back, roll_back
from jobs.operations.saving import delete_jobs, save_job
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.schedules import CalendarSpec
from jobs.specs.app import AppSpec
from jobs.specs.connection import ConnectionSpec
from tests.rig.jobs import ADMIN, save, spec

pytestmark = pytest.mark.django_db

URL = "http://127.0.0.1:1/"
EDITOR = Actor("eve", "tests", ((Role.EDITOR, "default"),))


def commands(*each):
    return [save(shell=command) for command in each][-1]


def now():
    job = Job.objects.get(name="job")
    return job.version, job.spec.shell.command


def refusal(actor, job, *to, **options):
    before = [*Job.with_deleted.values()], JobVersion.objects.count(), AuditEntry.objects.count()
    with pytest.raises(Refusal) as raised:
        roll_back(actor, job, *to, **options)
    after = [*Job.with_deleted.values()], JobVersion.objects.count(), AuditEntry.objects.count()
    assert before == after
    return raised.type, str(raised.value)


def test_it_saves_the_version_before_as_a_new_one_and_a_second_undoes_it():
    job = commands("one", "two", "three")

    assert roll_back(ADMIN, job).sentence() == "Rolled default/job back to version 2, as version 4."
    assert (now(), job.versions.first().restores) == ((4, "two"), 2)
    assert AuditEntry.objects.first().after["shell"] == {"command": "two"}

    roll_back(ADMIN, job)
    assert now() == (5, "three")


def test_a_repeat_that_names_its_version_changes_nothing():
    job = commands("one", "two", "three")

    assert [roll_back(ADMIN, job, 1, seen=3).is_change for _ in range(2)] == [True, False]
    assert now() == (4, "one")


def test_it_does_not_undo_a_save_that_its_author_has_not_seen():
    job = commands("one", "two", "three")

    assert refusal(ADMIN, job, 1, seen=2) == (
        Conflict,
        "default/job has been changed since, and is now at version 3",
    )


@pytest.mark.django_db(transaction=True)
def test_of_two_people_who_roll_back_at_once_the_second_does_not_undo_the_first():
    def press(_):
        try:
            return roll_back(ADMIN, job, seen=2).is_change
        except Conflict:
            return False
        finally:
            connection.close()

    job = commands("one", "two")
    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(press, "ab")) == [False, True]
    assert now() == (3, "one")


def test_a_dry_run_changes_nothing():
    done = roll_back(ADMIN, commands("one", "two"), dry_run=True)

    assert (done.is_change, done.job.spec.shell.command, now()) == (True, "one", (2, "two"))


def test_the_schedule_comes_back_and_a_pause_made_by_hand_stays():
    save("job", {"cron": "0 9 * * *"})
    job = save("job", {"cron": "0 10 * * *"})
    trigger = job.triggers.get()
    set_jobs_paused(ADMIN, [job], True)

    assert roll_back(ADMIN, job).job.paused
    assert [*job.triggers.values_list("pk", "definition__cron")] == [(trigger.pk, "0 9 * * *")]


def test_a_deleted_job_comes_back_but_none_goes_back_to_its_deletion():
    delete_jobs(ADMIN, [job := save("job", {"cron": "0 9 * * *"}, shell="one")])

    roll_back(ADMIN, job)

    assert (now(), job.triggers.get().next_at.hour) == ((3, "one"), 9)
    assert refusal(ADMIN, job, 2)[1].endswith("can't go back to version 2, which is its deletion")


def test_it_undoes_a_rename_unless_the_name_has_been_taken():
    job = save_job(ADMIN, spec("new"), save("old"))
    assert str(roll_back(ADMIN, job).job) == "default/old"

    save("new")
    assert refusal(ADMIN, job, 2)[1].endswith("another job already has the name default/new")


def test_a_version_that_does_not_exist_is_named():
    job = save()
    assert refusal(ADMIN, job) == (NotFound, "default/job has no earlier version")
    assert refusal(ADMIN, job, 9) == (NotFound, "default/job has no version 9: its latest is 1")

    save(shell="two").versions.filter(number=1).delete()
    assert refusal(ADMIN, job, 1) == (NotFound, "version 1 of default/job is not kept")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"http": URL + "${{ secrets.KEY }}"}, "http.url: there is no secret 'KEY'"),
        ({"pool": "db"}, "pool: there is no pool 'db'"),
        ({"triggers": [{"every": "1h", "calendar": "work"}]}, "there is no calendar 'work'"),
        ({"triggers": [{"after": "default/first"}]}, "there is no job 'default/first'"),
        ({"http": {"connection": "partner", "url": "/"}}, "there is no connection 'partner'"),
        ({"python": {"app": "shop", "function": "a.b"}}, "there is no app 'shop'"),
    ],
)
def test_it_says_what_is_gone(settings, cause):
    set_secret(ADMIN, "KEY", "a value")
    save_pools(ADMIN, {"db": 1})
    save_calendars(ADMIN, [CalendarSpec(name="work")])
    save_connections(ADMIN, [ConnectionSpec.parse({"name": "partner", "url": URL})])
    save_apps(ADMIN, [AppSpec.parse({"name": "shop", "interpreter": "python", "cwd": "/srv"})])
    first = save("first")
    save(**settings)
    job = save()
    delete_secrets(ADMIN, [Secret.objects.get(name="KEY")])
    delete_pools(ADMIN, [*Pool.objects.all()])
    delete_calendars(ADMIN, [*Calendar.objects.all()])
    delete_connections(ADMIN, [*Connection.objects.all()])
    delete_apps(ADMIN, [*App.objects.all()])
    delete_jobs(ADMIN, [first])

    kind, words = refusal(ADMIN, job)

    assert (kind, words.partition(": ")[0]) == (Conflict, "default/job can't go back to version 1")
    assert cause in words


def test_a_node_that_is_gone_is_a_warning():
    save(nodes=["old-box"])

    [warning] = roll_back(ADMIN, save()).warnings

    assert "old-box" in warning


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"shell": "true"}, {"http": URL}),
        ({"http": URL + "${{ secrets.KEY }}"}, {"http": URL}),
        ({"steps": [{"name": "a", "python": "os.getpid"}]}, {"http": URL}),
        ({"http": URL, "group": "payroll"}, {"http": URL}),
        ({"http": URL}, {"shell": "true"}),
    ],
)
def test_an_editor_can_not_bring_back_or_replace_what_they_could_not_save(old, new):
    set_secret(ADMIN, "KEY", "a value")
    job = save_job(ADMIN, spec(**new), save(**old))

    kind, words = refusal(EDITOR, job)

    assert kind is Forbidden
    assert words.startswith("default/job can't go back to version 1: this needs the ")
    assert [may_roll_back(actor, job.versions.last()) for actor in (EDITOR, ADMIN)] == [False, True]


def test_an_editor_can_not_bring_back_a_connection_that_their_group_has_lost():
    partner = {"name": "partner", "url": URL}
    save_connections(ADMIN, [ConnectionSpec.parse(partner | {"groups": ["default"]})])
    save(http={"connection": "partner", "url": "/"})
    job = save(http=URL)
    assert roll_back(EDITOR, job, dry_run=True).is_change
    save_connections(ADMIN, [ConnectionSpec.parse(partner)])

    assert "partner" in refusal(EDITOR, job)[1]


def test_it_repairs_a_job_that_can_not_be_read_and_refuses_a_version_that_can_not():
    job = commands("one", "two")
    later = job.definition | {"from_the_future": 1}
    Job.objects.update(definition=later)
    job.versions.filter(number=2).update(definition=later)

    roll_back(ADMIN, job)

    assert now() == (3, "one")
    assert "from_the_future: unknown key" in refusal(ADMIN, job)[1]
