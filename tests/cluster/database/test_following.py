"""Following a failover that someone else makes."""

import time

import pytest
from django.db import OperationalError, connection

from cluster.database.deadlines import limit_waits
from cluster.duties.takeovers import notice_takeover
from cluster.models import Event
from tests.cluster.database.elsewhere import (
    doubled,
    eventually,
    first_call_after,
    models_in,
    two_nodes,
)
from tests.rig.jobs import EVERY_SECOND, save
from tests.rig.waiting import wait_for


def port_in_use():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return connection.connection.info.port


def test_the_writable_host_is_found_in_either_order(pair):
    backwards = f"postgresql://tickwell@{pair.standby.address},{pair.main.address}/tickwell"
    for url in (pair.url, backwards):
        with models_in(url):
            assert port_in_use() == pair.main.proxy.port


def test_a_silent_first_host_is_not_waited_for(pair):
    pair.standby.promote()
    pair.main.proxy.stall()
    with models_in(f"{pair.url}?connect_timeout=600"):
        assert port_in_use() == pair.standby.proxy.port


def test_with_no_writable_host_the_error_gives_each_hosts_cause(pair):
    pair.main.proxy.stall()
    with models_in(pair.url), pytest.raises(OperationalError) as raised:
        port_in_use()
    assert f"port {pair.main.proxy.port}, did not answer" in str(raised.value)
    assert "read-only" in str(raised.value)


def test_a_host_that_goes_silent_is_left_as_soon_as_another_takes_over(pair):
    with models_in(pair.url):
        limit_waits(600)
        port_in_use()
        pair.main.proxy.stall()
        pair.standby.promote()
        with pytest.raises(OperationalError, match="another host answers"):
            port_in_use()
        assert port_in_use() == pair.standby.proxy.port


def test_a_slow_statement_on_a_host_that_answers_is_left_to_finish(pair):
    pair.standby.promote()
    with models_in(pair.url), connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_sleep(1.5)")
        assert cursor.fetchone() == (1,)


def test_a_host_that_accepts_connections_and_commits_nothing_is_tried_last(pair):
    pair.standby.promote()
    pair.main.set("synchronous_standby_names", "copy")
    with models_in(pair.url):
        limit_waits(1)
        with pytest.raises(OperationalError, match="did not answer"), connection.cursor() as cursor:
            cursor.execute("CREATE TABLE unconfirmed ()")
        assert port_in_use() == pair.standby.proxy.port


def test_a_host_that_turns_read_only_is_left_by_those_that_only_read_too(pair):
    with models_in(pair.url):
        port_in_use()
        pair.standby.promote()
        pair.main.set("default_transaction_read_only", "on")
        wait_for(lambda: port_in_use() == pair.standby.proxy.port, "it moves")


def test_once_one_connection_has_moved_no_other_reads_from_the_former_main(pair):
    """There, recording a result would match no run, and so seem to be done."""
    with models_in(pair.url):
        assert port_in_use() == pair.main.proxy.port
        pair.standby.promote()
        pair.main.proxy.refusing = True
        with models_in(pair.url):
            assert port_in_use() == pair.standby.proxy.port
        pair.main.proxy.restore()
        assert port_in_use() == pair.standby.proxy.port


def turn_read_only(main):
    main.set("default_transaction_read_only", "on")


def go_silent(main):
    main.proxy.stall()


@pytest.mark.slow
@pytest.mark.parametrize("fault", [turn_read_only, go_silent])
def test_nodes_fire_from_the_new_main(pair, tickwell_env, tmp_path, target, fault):
    pair.main.set("synchronous_standby_names", "copy")
    with models_in(pair.url), two_nodes(tickwell_env | {"DATABASE_URL": pair.url}, tmp_path):
        save("tick", EVERY_SECOND, http=target.url, overlap="allow")
        first_call_after(time.time() + 1, target)

        fault(pair.main)
        pair.standby.promote()
        promoted = time.time()

        call = first_call_after(promoted, target)
        print(f"fired {call.at - promoted:.2f} s after the promotion")
        takeovers = Event.objects.filter(kind=Event.Kind.TAKEOVER)
        assert eventually(takeovers.count, "the takeover is recorded") == 1
        assert port_in_use() == pair.standby.proxy.port
        assert not doubled(target)
        assert not Event.objects.filter(kind=Event.Kind.DIED)


@pytest.mark.parametrize("refused", [[], ["pg_current_wal_lsn"]], ids=["plain", "as on Aurora"])
def test_a_takeover_is_recorded_once_and_a_restart_is_none(pair, tickwell, refused):
    assert tickwell("migrate", env={"DATABASE_URL": pair.url}).returncode == 0
    for function in refused:
        pair.main.ask(f"ALTER FUNCTION {function} RENAME TO gone")
    with models_in(pair.url):
        notice_takeover()
        pair.main.database.start()
        eventually(lambda: notice_takeover() is None, "the main is back")
        assert not Event.objects.exists()

        written = pair.main.ask("SELECT pg_current_wal_flush_lsn()")
        pair.main.admit_standbys()
        replayed = f"SELECT pg_last_wal_replay_lsn() >= '{written}'"
        wait_for(lambda: pair.standby.ask(replayed), "the standby catches up")
        pair.main.database.stop()
        pair.standby.promote()
        for _ in range(2):
            eventually(lambda: notice_takeover() is None, "the standby takes over")
        assert [event.kind for event in Event.objects.all()] == ["takeover"]
