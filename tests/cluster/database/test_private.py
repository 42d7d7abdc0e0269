import signal
import stat
from pathlib import Path

import psutil
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from cluster.database.private import PrivateDatabase
from jobs.exceptions import Refusal


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Too long for a socket, with awkward characters, inside a folder closed to other users."""
    closed = tmp_path_factory.mktemp("closed")
    closed.chmod(0o700)
    return closed / ("it's a lông name & " * 8) / "home"


@pytest.fixture
def database(home):
    with PrivateDatabase(home) as database:
        yield database


def ask(database, sql):
    with psycopg.connect(database.url) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def socket_folder(database):
    return Path(conninfo_to_dict(database.url)["host"])


def test_it_is_durable_speaks_unicode_and_opens_no_port(database):
    expected = {"fsync": "on", "timezone": "UTC", "jit": "off", "listen_addresses": ""}
    assert {name: ask(database, f"SHOW {name}") for name in expected} == expected
    assert ask(database, "SELECT upper('é')") == "É"


def test_it_admits_only_its_owner(database):
    assert stat.S_IMODE(socket_folder(database).stat().st_mode) == 0o700
    assert ask(database, "SELECT array_agg(auth_method) FROM pg_hba_file_rules") == ["peer"]


def test_other_processes_find_it_by_its_home(database, home):
    assert ask(PrivateDatabase(home), "SELECT current_database()") == "tickwell"


def test_a_second_owner_is_refused_and_disturbs_nothing(database, home):
    with pytest.raises(Refusal, match="Another `tickwell up`"):
        PrivateDatabase(home).start()
    assert ask(database, "SELECT 1") == 1


def test_stopping_leaves_no_process_and_no_socket_folder(database):
    server = psutil.Process(database.process.pid)
    processes = [server, *server.children()]
    database.stop()
    assert not any(process.is_running() for process in processes)
    assert not socket_folder(database).exists()


def test_after_kill_9_it_returns_at_the_same_url_with_what_was_committed(database):
    url = database.url
    ask(database, "CREATE TABLE kept AS SELECT 7")
    database.process.send_signal(signal.SIGKILL)
    database.process.wait()

    database.start()

    assert database.url == url
    assert ask(database, "SELECT * FROM kept") == 7


def test_a_server_left_running_is_replaced(database):
    left = database.process
    assert database.start() is not left
    assert left.wait(20) == 0
    assert ask(database, "SELECT 1") == 1


def test_a_socket_folder_that_is_open_to_others_is_not_reused(database):
    database.stop()
    spoiled = socket_folder(database)
    spoiled.mkdir(mode=0o755)
    try:
        database.start()
        assert socket_folder(database) != spoiled
    finally:
        spoiled.rmdir()


def test_a_server_that_cannot_start_says_why(database):
    database.stop()
    overrides = database.data / "postgresql.auto.conf"
    overrides.write_text("no_such_setting = 1\n")
    try:
        with pytest.raises(Refusal, match="no_such_setting"):
            database.start()
    finally:
        overrides.write_text("")


def test_data_from_a_version_that_is_not_installed_is_left_alone(tmp_path):
    (tmp_path / "database").mkdir()
    (tmp_path / "database" / "PG_VERSION").write_text("99\n")
    with pytest.raises(Refusal, match="needs PostgreSQL 99"):
        PrivateDatabase(tmp_path).start()
    assert (tmp_path / "database" / "PG_VERSION").exists()
