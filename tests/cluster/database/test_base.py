import threading
from contextlib import closing

import pytest
from django.db import OperationalError, connection, connections, transaction
from django.db.utils import ConnectionHandler

from cluster.database.deadlines import limit_waits
from cluster.database.url import database_settings
from tests.cluster.database.loopback import proxy_to_test_database, unused_port


@pytest.fixture
def proxy(transactional_db):
    """Until the test ends, this thread's connection goes through it."""
    direct = connections["default"]
    with proxy_to_test_database() as proxy, closing(connect(proxy.url)) as proxied:
        connections["default"] = proxied
        yield proxy
        connections["default"] = direct


def connect(url):
    return ConnectionHandler({"default": database_settings(url)})["default"]


def ask(sql="SELECT 1", through=connection):
    with through.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def test_a_silent_server_is_given_up_on_after_every_reconnection(proxy):
    limit_waits(0.5)
    for _ in range(2):
        assert ask() == 1
        proxy.stall()
        with pytest.raises(OperationalError, match=r"did not answer within 0\.5 s"):
            ask()
        proxy.restore()


def test_a_commit_has_the_deadline_too(proxy):
    def lose_the_commit():
        with transaction.atomic():
            ask()
            proxy.stall()

    ask()
    limit_waits(0.5)
    with pytest.raises(OperationalError):
        lose_the_commit()
    proxy.restore()
    assert ask() == 1


def test_a_broken_transaction_never_continues_on_a_new_connection(proxy):
    with transaction.atomic():
        with pytest.raises(OperationalError):
            ask("SELECT pg_terminate_backend(pg_backend_pid())")
        with pytest.raises(OperationalError, match="closed"):
            ask()
        transaction.set_rollback(True)
    assert ask() == 1


def test_one_threads_deadline_is_not_anothers(proxy):
    answers = []

    def ask_slowly():
        answers.append(ask("SELECT 1 FROM pg_sleep(0.4)"))
        connection.close()

    limit_waits(0.1)
    thread = threading.Thread(target=ask_slowly)
    thread.start()
    thread.join()
    assert answers == [1]


def test_listening_for_longer_than_the_deadline_is_not_a_failure(proxy):
    ask("LISTEN quiet")
    limit_waits(0.1)
    assert list(connection.connection.notifies(timeout=0.4)) == []
    assert not connection.connection.closed


def test_a_server_that_turns_read_only_is_left(proxy):
    turn = "SET default_transaction_read_only = on"
    with pytest.raises(OperationalError, match="read-only"):
        ask(f"{turn}; COMMIT; DELETE FROM auth_user")
    assert ask("SHOW transaction_read_only") == "off"
    ask(turn)
    assert ask("SHOW transaction_read_only") == "off"


def test_of_several_hosts_the_one_that_answers_is_used(proxy):
    with closing(connect(proxy.url.replace("@", f"@127.0.0.1:{unused_port()},"))) as either:
        assert ask(through=either) == 1
        assert either.connection.info.port == proxy.port
