"""What `tickwell db` says before it has started anything."""

import pytest

from cluster.database.failover import programs
from cluster.database.failover.address import Address
from cluster.database.failover.witness import Member, why_no_takeover
from jobs.exceptions import Refusal
from tests.cluster.database.loopback import unused_port

PASSWORD = {"TICKWELL_DATABASE_PASSWORD": "long enough for a test"}


@pytest.mark.parametrize("password", ["", "short", "long enough, but\nin two lines"])
def test_there_is_no_default_password(tickwell, password):
    result = tickwell("db", "witness", env={"TICKWELL_DATABASE_PASSWORD": password})
    assert result.returncode == 1
    assert result.stderr.startswith("Set TICKWELL_DATABASE_PASSWORD")


@pytest.mark.parametrize("action", ["serve", "status", "switch"])
def test_a_witness_that_is_not_there_is_named(tickwell, action):
    witness = f"127.0.0.1:{unused_port()}"
    port = ["--port", unused_port()] if action == "serve" else []
    result = tickwell("db", action, "--witness", witness, *port, env=PASSWORD)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Cannot use the witness at {witness}: Connection refused.")


def test_a_wait_too_short_to_be_safe_is_refused(tickwell):
    result = tickwell("db", "witness", "--takeover-after", "1s", env=PASSWORD)
    assert "--takeover-after: must be from 3s to 1h" in result.stderr


def test_missing_programs_are_named_with_their_packages(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "installed_versions", lambda: {16: tmp_path})
    with pytest.raises(Refusal, match="apt install pg-auto-failover-cli"):
        programs.pg_autoctl(tmp_path)
    with pytest.raises(Refusal, match="postgresql-16-auto-failover"):
        programs.newest_version_with_extension()
    with pytest.raises(Refusal, match="apt install postgresql-15"):
        programs.programs_of(15)


@pytest.mark.parametrize("text", ["db:5", "[::1]:5", "127.0.0.1:5"])
def test_an_address_is_written_as_it_is_read(text):
    assert str(Address.parse(text)) == text


@pytest.mark.parametrize("text", ["", "db:x", "db:70000", "user@db", "postgres://db", "db/x"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(ValueError, match=r"HOST|Port"):
        Address.parse(text)


@pytest.mark.parametrize(
    ("states", "obstacle"),
    [
        (["primary", "secondary"], None),
        (["single"], "there is no backup"),
        (["wait_primary", "catchingup"], "the backup, db-2, is catching up"),
        (["wait_primary", "secondary"], "the main does not wait for the backup yet"),
        (["draining", "prepare_promotion"], "one is under way"),
    ],
)
def test_a_takeover_needs_a_backup_that_commits_wait_for(states, obstacle):
    members = [
        Member(f"db-{number}", Address("db", number), state, state, True, 0, number)
        for number, state in enumerate(states, 1)
    ]
    assert why_no_takeover(members) == obstacle
