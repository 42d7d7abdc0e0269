"""The examples that open the pages about running a cluster."""

import tempfile
import tomllib
from pathlib import Path

import psycopg
import pytest

from jobs.models import Job
from scheduler_site.management import preflight
from scheduler_site.models import KeyFingerprint
from tests.cluster.database.failover.conftest import pg_auto_failover  # noqa: F401
from tests.cluster.database.failover.machines import lasting_port
from tests.jobs.jobfile.files import apply
from tests.rig.jobs import outcome, save, start
from tests.rig.manual import opening
from tests.rig.nodes import QUICK, ROOT
from tests.rig.waiting import wait_for
from tests.site.conftest import empty_database  # noqa: F401
from tests.site.visiting import can_sign_in

pytestmark = pytest.mark.slow

STOP_THEM = "kill $(jobs -p); wait"


def test_availability(nodes, target):
    apply(opening("availability", {"http://127.0.0.1:6060": f"{target.url}/hold"})[0].text)
    dying = nodes.start("a", env=QUICK)
    start(Job.objects.get())
    wait_for(lambda: target.calls, "the call is made")
    nodes.start("b", env=QUICK)

    dying.kill()

    [first, second] = wait_for(lambda: target.calls[1:] and target.calls, "it is made again")
    assert first.headers["idempotency-key"] == second.headers["idempotency-key"]


def test_configuration(terminal, folder):
    port = lasting_port()
    [commands] = opening("configuration", {"9000": port})
    terminal.type(f"unset DATABASE_URL TICKWELL_SECRET_KEY; HOME={folder}")

    terminal.type(f"{commands.text.strip()} &")

    try:
        terminal.shows(f"Tickwell is at http://127.0.0.1:{port}")
        assert can_sign_in(f"http://127.0.0.1:{port}", "choose your own")
        assert (folder / "staging/database").is_dir()
    finally:
        terminal.type(STOP_THEM)


def test_deployment(terminal, empty_database):  # noqa: F811
    """tests/deploy/ checks such a URL against a server with a certificate."""
    port = lasting_port()
    [commands] = opening("deployment", {"8000": port})
    url = commands.text.split('"')[1]

    terminal.type(commands.text.replace(url, empty_database))

    terminal.type("until tickwell health; do sleep 0.2; done")
    terminal.type(f"until curl -fsS http://127.0.0.1:{port}/healthz; do sleep 0.2; done")
    terminal.type(STOP_THEM)


def test_backups(terminal, empty_database):  # noqa: F811
    KeyFingerprint.objects.create(digest=preflight.key_fingerprint())
    start(save("saved"))
    [commands] = opening("backups", {"2027-03-01": "2999-03-01"})
    saving, restoring = commands.text.split("\n\n")

    terminal.type(saving)
    printed = terminal.type(f"export DATABASE_URL='{empty_database}'\n{restoring}")

    assert "with 1 run held" in printed
    with psycopg.connect(empty_database) as restored:
        assert restored.execute("SELECT state FROM jobs_run").fetchall() == [("cancelled",)]
        assert restored.execute("SELECT * FROM jobs_pause").fetchall() == []


def test_backup_database(pg_auto_failover, terminal):  # noqa: F811
    with tempfile.TemporaryDirectory() as homes:
        Path(homes).chmod(0o711)  # pytest's own folders are closed to PostgreSQL's user.
        ports = {str(port): lasting_port() for port in (5440, 5441, 5442)}
        try:
            terminal.follow(opening("backup-database", ports | {"/tmp": homes}))
        finally:
            terminal.type(STOP_THEM)


def test_traces(collector, terminal):
    receiver = collector.env["OTEL_EXPORTER_OTLP_ENDPOINT"]
    [commands, _] = opening("traces", {"http://collector:4318": receiver})
    install, rest = commands.text.split("\n", 1)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert install.partition("[")[2].partition("]")[0] in project["optional-dependencies"]
    terminal.type("unset OTEL_EXPORTER_OTLP_ENDPOINT")

    terminal.type(f"{rest.strip()} &")

    assert collector.span_of(outcome("traced")).name == "default/traced"
    terminal.type(STOP_THEM)
