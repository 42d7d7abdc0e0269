"""docs/recipes.md, with the real programs where a machine with no network can have them."""

import getpass
import os
import subprocess
from datetime import date, timedelta

import psutil
import psycopg
import pytest
from django.db import transaction
from django.db.models.functions import Now
from psycopg.conninfo import conninfo_to_dict

from jobs.alerts.checks import watch
from jobs.models import AlertRule, AuditEntry, Job, Run
from jobs.operations.secrets import set_secret
from tests.jobs.jobfile.files import apply
from tests.rig.alerts import channel, posted, webhook
from tests.rig.jobs import ADMIN, ended, start
from tests.rig.manual import examples, script
from tests.rig.processes import is_running
from tests.rig.servers import sshd
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow

PASSWORD = "it's a $ecret"


def run_of(name):
    return ended(start(Job.objects.get(name=name)))


def prepare(terminal, section, replacing):
    terminal.type(*examples("recipes", "sh", section))
    apply(*examples("recipes", "yaml", section, replacing))


@pytest.fixture
def shop(private_database):
    """A connection to a database whose owner needs a password."""
    with (private_database.data / "pg_hba.conf").open("a") as rules:
        print("local shop shop scram-sha-256", file=rules)
    with psycopg.connect(private_database.url, autocommit=True) as admin:
        admin.execute("SELECT pg_reload_conf()")
        admin.execute(f"CREATE ROLE shop LOGIN PASSWORD $x${PASSWORD}$x$")
        admin.execute("CREATE DATABASE shop OWNER shop")
        login = {"dbname": "shop", "user": "shop", "password": PASSWORD}
        with psycopg.connect(private_database.url, autocommit=True, **login) as shop:
            shop.execute("CREATE TABLE orders (day date, amount int)")
            shop.execute("CREATE TABLE totals (day date, amount int CHECK (amount > 0))")
            shop.execute("INSERT INTO orders VALUES ('2026-03-01', 5), ('2026-03-01', 7)")
            yield shop
        admin.execute("DROP DATABASE shop WITH (FORCE)")
        admin.execute("DROP ROLE shop")


@pytest.fixture
def shop_host(private_database):
    return {"db.example.com": conninfo_to_dict(private_database.url)["host"]}


def test_a_dump_is_whole_or_absent_and_only_then_are_old_ones_deleted(
    shop, shop_host, nodes, terminal, folder
):
    (folder / "password.txt").write_text(f"{PASSWORD}\n")
    (old := folder / "shop-2020-01-01.dump").touch()
    os.utime(old, (0, 0))
    nodes.launch("files-1")
    prepare(terminal, "Dump a database", shop_host | {"/var/backups/shop": folder})

    shop.execute("ALTER ROLE shop PASSWORD 'another'")
    refused = run_of("dump-shop")
    assert refused.state == "failed"
    assert "password authentication failed" in refused.output
    assert list(folder.glob("*.dump")) == [old]

    shop.execute(f"ALTER ROLE shop PASSWORD $x${PASSWORD}$x$")
    Run.objects.filter(state="waiting", attempt=2).update(due_at=Now())
    wait_for(Run.objects.filter(state="succeeded", attempt=2).exists, "the retry succeeds")
    [dump] = folder.glob("*.dump")
    assert dump != old
    assert dump.stat().st_mode & 0o777 == 0o600
    assert b"2026-03-01\t7" in subprocess.check_output(["pg_restore", "--file", "-", dump])


def test_sql_replaces_one_day_or_changes_nothing(shop, shop_host, nodes, terminal):
    def backfill(options=""):
        [command] = examples("recipes", "sh", "Run SQL on a schedule")
        terminal.type(f"{command.strip()} {options}")
        runs = Run.objects.filter(scheduled_for__year=2026, scheduled_for__month=3)
        return [ended(run).state for run in runs.order_by("-pk")[:2]]

    def totals():
        return shop.execute("SELECT * FROM totals ORDER BY day").fetchall()

    nodes.launch("a")
    set_secret(ADMIN, "SHOP_PASSWORD", PASSWORD)
    apply(*examples("recipes", "yaml", "Run SQL on a schedule", shop_host))
    shop.execute("INSERT INTO orders VALUES ('2026-03-02', 3), ('2026-03-03', 100)")
    expected = [(date(2026, 3, 1), 12), (date(2026, 3, 2), 3)]

    assert (backfill(), totals()) == (["succeeded"] * 2, expected)
    shop.execute("INSERT INTO orders VALUES ('2026-03-02', -50)")
    assert (sorted(backfill("--again")), totals()) == (["failed", "succeeded"], expected)


def test_docker_gets_the_secret_in_its_environment_and_not_its_arguments(nodes, folder):
    script(folder / "docker", 'echo "$*"; echo "$DAY $API_KEY"; exit 3')
    nodes.launch("a", "--label", "docker", env={"PATH": f"{folder}:{os.defpath}"})
    set_secret(ADMIN, "REPORT_KEY", "key-of-the-report")
    apply(*examples("recipes", "yaml", "Run a container"))

    run = run_of("report")

    assert run.output.splitlines() == [
        "run --rm --init --env DAY --env API_KEY registry.example.com/report:1.4",
        f"{run.scheduled_for.date()} ***",
    ]
    assert (run.state, run.code) == ("failed", 3)


def test_a_command_over_ssh_gives_its_exit_code_and_ends_with_its_run(nodes, terminal, folder):
    nodes.launch("a")
    terminal.type("ssh-keygen -q -t ed25519 -N '' -f id_ed25519")
    with sshd(folder, folder / "id_ed25519.pub") as port:
        places = {"/etc/tickwell": folder, "/srv/site": folder, "-p 22": f"-p {port}"}
        login = {"deploy@web-1.example.com": f"{getpass.getuser()}@127.0.0.1"}
        prepare(terminal, "Run a command over SSH", places | login)
        (folder / "id_ed25519").unlink()

        unknown = run_of("clear-cache")
        assert (unknown.code, unknown.output.strip()) == (255, "Host key verification failed.")
        terminal.type(f"tickwell cancel {Run.objects.get(attempt=2).pk}")

        host_key = (folder / "host_key.pub").read_text()
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {host_key}")
        script(folder / "clear-cache", "echo cleared; exit 3")
        failed = run_of("clear-cache")
        assert failed.code == 3
        assert "cleared" in failed.output
        assert Run.objects.filter(slot=failed.slot).count() == 1

        script(folder / "clear-cache", f"cd {folder}; echo $$ > new; mv new pid; exec sleep 120")
        run = start(Job.objects.get())
        wait_for((folder / "pid").exists, "the command starts")
        remote = psutil.Process(int((folder / "pid").read_text()))
        terminal.type(f"tickwell cancel {run.pk}")
        wait_for(lambda: not is_running(remote), "the command ends")


def test_a_cron_job_elsewhere_is_told_of_when_it_fails_recovers_or_goes_silent(
    nodes, terminal, folder, target, site_url
):
    def cron_runs(program):
        places = {"/usr/local/bin/backup": program, "https://tickwell.example.com": site_url}
        [line] = examples("recipes", "crontab", section, places)
        assert "%" not in line  # cron would end the command there.
        subprocess.run(["/bin/sh", "-c", line.split(maxsplit=5)[5]], cwd=folder, check=True)

    def is_told(words):
        wait_for(lambda: any(words in each["message"] for each in posted(target)), words)

    section = "Watch a cron job that runs elsewhere"
    nodes.launch("a")
    channel("ops", webhook(target), at_most_every="1s")
    prepare(terminal, section, {})

    cron_runs("false")
    is_told("elsewhere/backup failed")
    assert Run.objects.get().output == "It exited with 1.\n"
    cron_runs("true")
    is_told("elsewhere/backup recovered")

    long_ago = Now() - timedelta(hours=26)
    Run.objects.update(finished_at=long_ago)
    AlertRule.objects.update(since=long_ago)
    AuditEntry.objects.update(at=long_ago)
    with transaction.atomic():
        watch()  # The leader would, within 15 s.
    is_told("elsewhere/backup has not succeeded for over 25h")
