import signal
import time

import psycopg
import pytest

from cluster.database.health import replication
from cluster.models import Event
from jobs.models import Job, Run
from tests.cluster.database.elsewhere import (
    doubled,
    eventually,
    first_call_after,
    models_in,
    two_nodes,
)
from tests.rig.jobs import EVERY_SECOND, save, save_all, spec
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def firing(site, tickwell_env, tmp_path, target):
    """Two nodes that were given the URL as it was printed, and ten jobs due every second."""
    site.start()
    env = site.env | {"DATABASE_URL": site.printed_url, "TICKWELL_HOME": str(tmp_path)}
    with models_in(site.url), two_nodes(env, tmp_path):
        save_all(spec(f"j{n}", EVERY_SECOND, http=target.url, overlap="allow") for n in range(10))
        first_call_after(time.time() + 1, target)
        yield
        called = {call.headers["tickwell-run-id"] for call in target.calls_to("/")}
        started = Run.objects.filter(started_at__isnull=False).values_list("pk", flat=True)
        assert called <= set(map(str, eventually(lambda: list(started.all()), "it answers")))
        assert not doubled(target)
        assert not Event.objects.filter(kind=Event.Kind.DIED)


def fires_again_after(fault, target):
    """Waits for the call for a slot that came due after the fault, and prints how long it took."""
    began = time.time()
    fault()
    pause = first_call_after(time.time(), target, seconds=30).at - began
    print(f"{fault.__name__}: fired again after {pause:.1f} s")


def takeovers():
    return eventually(Event.objects.filter(kind=Event.Kind.TAKEOVER).count, "a takeover")


def test_the_main_dies_returns_as_the_backup_and_is_switched_back_to(site, firing, target):
    save("committed-last")
    fires_again_after(site.first.kill, target)
    assert eventually(Job.objects.filter(name="committed-last").exists, "nothing is lost")
    assert site.status() == {"db-1": ("backup", "down"), "db-2": ("main", "taking writes")}
    assert replication().worry == "No takeover is possible: the backup, db-1, is down."
    assert takeovers() == 1
    refused = site.run("switch")
    assert (refused.returncode, refused.stderr) == (1, "No switch is possible now: db-1 is down.\n")

    save("missed")
    began = time.time()
    site.first.start()
    site.settles_with_main("db-2")
    print(f"back in step after {time.time() - began:.1f} s")
    assert site.first.ask("SELECT pg_is_in_recovery()")
    wait_for(lambda: site.first.ask("SELECT count(*) FROM jobs_job") == 12, "it has what it missed")

    switched = site.run("switch")
    print(switched.stdout)
    assert switched.stdout.startswith("db-1 is the main."), switched.stderr
    assert site.status() == {"db-1": ("main", "taking writes"), "db-2": ("backup", "in step")}
    first_call_after(time.time(), target)
    wait_for(lambda: takeovers() == 2, "the switch is recorded")


def test_a_frozen_main_is_replaced_and_commits_nothing_when_it_thaws(site, firing, target):
    def freeze():
        site.first.signal_family(signal.SIGSTOP)

    with site.first.connect() as stale:
        fires_again_after(freeze, target)
        site.first.signal_family(signal.SIGCONT)
        with pytest.raises(psycopg.OperationalError):
            stale.execute("CREATE TABLE split_brain ()")
    site.settles_with_main("db-2")
    assert site.first.ask("SELECT to_regclass('split_brain')") is None


def test_the_main_goes_on_without_its_backup_and_then_without_the_witness(site, firing, target):
    fires_again_after(site.second.kill, target)
    site.second.start()
    site.settles_with_main("db-1")

    fires_again_after(site.witness.kill, target)
    assert "cannot be reached" in eventually(replication, "the main answers").worry
    site.first.says("Until then no takeover is possible")
    first_call_after(time.time(), target)
    site.witness.start()
    site.settles_with_main("db-1")
    assert not Event.objects.filter(kind=Event.Kind.TAKEOVER)


def test_a_backup_that_fell_behind_never_takes_over(site):
    site.start("--takeover-after", "3")
    site.second.kill()
    site.first.ask("CREATE TABLE only_on_the_main ()")
    site.first.kill()
    site.second.start().says("db-1 (main) is down")
    assert site.run("switch", "--to", "db-2").returncode == 1
    assert "only copy" in site.run("serve", "--replace", "db-1", "--port", site.third.port).stderr

    site.first.start()
    site.settles_with_main("db-1")
    assert site.first.ask("SELECT to_regclass('only_on_the_main')")


def test_a_lost_server_is_replaced_by_an_empty_one(site):
    site.start("--takeover-after", "3")
    site.first.ask("CREATE TABLE kept AS SELECT 7")
    site.first.kill()
    site.second.says("db-2 (main) is taking writes")
    site.third.start("--replace", "db-1")
    site.third.says("A takeover is possible")
    assert site.run("switch").returncode == 0
    assert site.third.ask("SELECT * FROM kept") == 7
