import json
import os
import shutil
import subprocess

import pytest

from jobs.schedules import parse_duration
from tests.cluster.database.loopback import unused_port
from tests.deploy.conftest import DEPLOY, SERVERS_USER, tool
from tests.rig.waiting import wait_for

COMPOSE = DEPLOY / "compose"
NODES = ("node-1", "node-2")


@pytest.fixture(scope="module")
def services():
    read = tool("docker-compose", "config", "--format=json", cwd=COMPOSE)
    assert (read.returncode, read.stderr) == (0, "")
    return json.loads(read.stdout)["services"]


def make_secrets(db, tickwell):
    owners = (db, SERVERS_USER or str(os.getuid()), tickwell, str(os.getuid()))
    subprocess.run(["sh", COMPOSE / "make-secrets.sh", *owners], check=True, capture_output=True)
    return {path: path.read_bytes() for folder in (db, tickwell) for path in folder.iterdir()}


def test_nodes_have_time_to_stop_a_home_that_lasts_and_no_privileges(services):
    for name in NODES:
        node = services[name]
        grace = parse_duration(node["command"][node["command"].index("--grace") + 1])
        assert (parse_duration(node["stop_grace_period"]) - grace).total_seconds() == 60
        mounts = {volume["target"]: volume["source"] for volume in node["volumes"]}
        assert mounts["/var/lib/tickwell"] == node["hostname"] == name
    for name in (*NODES, "web", "migrate"):
        assert (services[name]["read_only"], services[name]["cap_drop"]) == (True, ["ALL"])
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in published] == ["127.0.0.1"]


def test_the_web_server_can_write_in_its_home(services):
    """Single sign-on keeps the merged certificate authorities there."""
    writable = [each["target"] for each in services["web"]["volumes"] if not each.get("read_only")]
    assert writable == ["/var/lib/tickwell"]


def test_secrets_are_made_once_and_each_side_gets_only_its_own(tmp_path):
    db, tickwell = tmp_path / "db", tmp_path / "tickwell"
    db.mkdir(), tickwell.mkdir()

    made = make_secrets(db, tickwell)

    assert make_secrets(db, tickwell) == made
    assert {path.name for path in db.iterdir()} == {"database-password", "db.crt", "db.key"}
    assert {p.name for p in tickwell.iterdir()} == {"database-password", "db.crt", "secret-key"}
    assert {path.stat().st_mode & 0o777 for path in made} == {0o600}


@pytest.mark.slow
def test_its_commands_make_a_cluster_that_verifies_the_database(services, machine):
    db, own = machine.owned_by_the_server("db"), machine.folder / "secrets"
    own.mkdir()
    make_secrets(db, own)
    options = (option.replace("/etc/tickwell", str(db)) for option in services["db"]["command"][1:])
    machine.start_database(db / "database-password", *options)
    env = machine.environment(services["web"]["environment"], {"/etc/tickwell": own})
    port = str(unused_port())

    def is_healthy(name):
        check = [word.replace("8000", port) for word in services[name]["healthcheck"]["test"][1:]]
        return machine.run(check, env).returncode == 0

    migrated = machine.run(["tickwell", *services["migrate"]["command"]], env)
    assert migrated.returncode == 0, migrated.stderr
    assert not is_healthy("node-1")
    assert not is_healthy("web")
    machine.start(["tickwell", *services["node-1"]["command"]], env)
    on_loopback = ("--host=127.0.0.1", f"--port={port}")
    machine.start(["tickwell", *services["web"]["command"], *on_loopback], env)
    wait_for(lambda: is_healthy("node-1") and is_healthy("web"), "both are healthy", 60)

    for command in (["backup"], ["restore", "--replace"]):
        done = machine.run(["tickwell", *command, machine.folder / "backup.dump"], env)
        assert done.returncode == 0, done.stderr

    (other := machine.folder / "other").mkdir()
    make_secrets(machine.owned_by_the_server("other-db"), other)
    shutil.copy(other / "db.crt", own)
    assert "certificate verify failed" in machine.run(["tickwell", "nodes"], env).stderr
