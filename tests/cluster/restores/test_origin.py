"""What PostgreSQL's own programs make a copy, and what they leave an original."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from cluster.database import launching
from cluster.database.private import PrivateDatabase
from cluster.database.programs import installed_versions
from cluster.restores import origin
from tests.cluster.database.conftest import ask, pair  # noqa: F401
from tests.cluster.database.elsewhere import models_in
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow


def program(name, *arguments, version=None, **options):
    versions = installed_versions()
    command = [versions[version or max(versions)] / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_original(url):
    with models_in(url):
        ask(origin.CREATE_AS_COPY)
        origin.make_original()


def is_original(url):
    with models_in(url):
        return origin.is_original()


@pytest.fixture
def server(transactional_db, tmp_path):
    with PrivateDatabase(tmp_path / "first") as database:
        make_original(database.url)
        yield database


def test_a_restart_a_crash_and_rewriting_the_table_leave_an_original(server):
    with models_in(server.url):
        for statement in ("VACUUM FREEZE", "VACUUM FULL", "VACUUM (FULL, FREEZE)"):
            ask(f"{statement} {origin.TABLE}")
            assert origin.is_original(), statement
    server.stop()
    server.start()
    assert is_original(server.url)

    server.process.send_signal(signal.SIGQUIT)  # No checkpoint, so it must recover.
    server.process.wait()
    server.start()

    assert is_original(server.url)


def test_a_promoted_standby_is_an_original(pair):  # noqa: F811
    make_original(pair.main.database.url)
    lsn = pair.main.ask("SELECT pg_current_wal_lsn()")
    wait_for(lambda: pair.standby.ask(f"SELECT pg_last_wal_replay_lsn() >= '{lsn}'"), "it follows")
    pair.main.database.stop()

    pair.standby.promote()

    assert is_original(pair.standby.database.url)


def test_pg_upgrade_leaves_an_original(transactional_db, monkeypatch):
    """From the oldest PostgreSQL that is installed to the newest, which may be the same."""
    versions, user = installed_versions(), launching.server_user()
    with tempfile.TemporaryDirectory() as name:  # The server's user must be able to reach it.
        launching.give_to_server(folder := Path(name))
        old, new = PrivateDatabase(folder / "old"), PrivateDatabase(folder / "new")
        for database, version in ((old, min(versions)), (new, max(versions))):
            monkeypatch.setattr(launching, "installed_versions", {version: versions[version]}.copy)
            with database:
                if database is old:
                    make_original(old.url)
                else:
                    with models_in(new.url.replace("@/tickwell", "@/postgres")):
                        ask("DROP DATABASE tickwell")
            launching.give_to_server(database.home)
            (database.data / "pg_hba.conf").write_text("local all all trust\n")
        if max(versions) >= 18 > min(versions):  # It turned them on by default.
            program("pg_checksums", "--disable", new.data)

        program(
            *("pg_upgrade", "--username=tickwell", "--no-sync"),
            *("-b", versions[min(versions)], "-d", old.data, "-D", new.data),
            cwd=folder,
            user=user.pw_uid if os.geteuid() == 0 else None,
        )

        with new:
            assert is_original(new.url)


def test_a_dump_that_is_loaded_into_the_same_database_is_a_copy(server):
    for options in (["--clean"], ["--clean", "--inserts"], ["--data-only"]):
        make_original(server.url)
        dump = program("pg_dump", *options, server.url)

        program("psql", "-v", "ON_ERROR_STOP=1", server.url, input=dump)

        assert is_original(server.url) is False, options


@pytest.mark.parametrize("options", [[], ["--inserts"]], ids=["copy", "inserts"])
def test_a_new_server_that_comes_to_the_same_ids_holds_a_copy(server, tmp_path, options):
    with models_in(server.url):
        for _ in range(10):  # Ahead of the new server, which can then be brought level.
            ask("SELECT pg_current_xact_id()")
        origin.make_original()
        wanted = ask(f"SELECT array_agg(written_by::text::int) FROM {origin.TABLE}")[0]
        table = ask(f"SELECT '{origin.TABLE}'::regclass::oid")
    with PrivateDatabase(tmp_path / "second") as second, models_in(second.url):
        program("psql", second.url, input=program("pg_dump", "--schema-only", server.url))
        while int(ask("SELECT pg_current_xact_id()::text")) < wanted - 1:
            pass

        program("psql", second.url, input=program("pg_dump", "-a", *options, server.url))

        assert ask(f"SELECT min(xmin::text::int) FROM {origin.TABLE}") == wanted
        assert ask(f"SELECT '{origin.TABLE}'::regclass::oid") == table
        assert origin.is_original() is False
