import getpass

import psycopg
import pytest
from django.urls import reverse

from cluster.attention.acknowledging import acknowledge
from cluster.database.health import replication
from cluster.duties.standbys import note_standbys
from cluster.duties.takeovers import notice_takeover
from tests.cluster.attention.conftest import listed
from tests.cluster.database.elsewhere import models_in
from tests.cluster.database.loopback import unused_port
from tests.jobs.pages.conftest import signed_in
from tests.rig.jobs import ADMIN
from tests.rig.waiting import wait_for


def test_a_lone_server_has_no_backup_and_is_no_worry(db):
    facts = replication()
    assert [server.role for server in facts.servers] == ["main"]
    assert (facts.can_take_over, facts.obstacle, facts.worry) == (False, "there is no backup", "")


def test_an_asynchronous_standby_is_a_worry_until_commits_wait_for_it(pair):
    with models_in(pair.url):
        facts = replication()
        main, standby = facts.servers
        assert (main.address, standby.name) == (pair.main.address, "copy")
        assert standby.synchronous is False
        assert standby.lag_bytes is not None
        assert facts.can_take_over is None
        assert "may forget a claim" in facts.worry

        pair.main.set("synchronous_standby_names", "copy")
        wait_for(lambda: replication().backups[0].synchronous, "it is synchronous")
        assert not replication().worry

        pair.main.set("synchronous_commit", "local")
        assert not replication().worry  # Tickwell's commits wait whatever the default is.


@pytest.mark.parametrize(("names", "synchronous"), [("", False), ("copy", None)])
def test_a_user_without_pg_monitor_is_told_only_what_is_certain(pair, names, synchronous):
    pair.main.ask("CREATE ROLE plain LOGIN")
    pair.main.admit("local all plain peer map=owner", getpass.getuser(), "plain")
    pair.main.set("synchronous_standby_names", names)
    with models_in(pair.url.replace("//tickwell@", "//plain@")):
        (standby,) = replication().backups
    assert (standby.synchronous, standby.lag_bytes) == (synchronous, None)


def test_the_cluster_page_says_that_a_standby_is_asynchronous(pair, tickwell):
    assert tickwell("migrate", env={"DATABASE_URL": pair.url}).returncode == 0
    with models_in(pair.url):
        page = signed_in().get(reverse("cluster")).text
    assert "A standby is asynchronous" in page
    assert pair.main.address in page


def test_a_standby_that_has_gone_needs_attention_until_it_is_back_or_acknowledged(pair, tickwell):
    def notice(standbys):
        wait_for(lambda: len(replication().backups) == standbys, "the main has noticed")
        notice_takeover()
        note_standbys()
        return "The database's standby has gone" in listed()

    assert tickwell("migrate", env={"DATABASE_URL": pair.url}).returncode == 0
    following = pair.standby.ask("SHOW primary_conninfo")
    with models_in(pair.url):
        browser = signed_in()
        assert not notice(1)
        for _ in range(2):
            pair.standby.set("primary_conninfo", "")
            assert notice(0)
            assert "At risk" in browser.get(reverse("cluster")).text
            acknowledge(ADMIN, ["standbys"])
            assert not notice(0)
            assert "At risk" not in browser.get(reverse("cluster")).text
            pair.standby.set("primary_conninfo", following)
            assert not notice(1)


def test_a_copy_that_is_being_taken_is_no_standby(pair):
    pair.standby.set("primary_conninfo", "")
    wait_for(lambda: not pair.main.ask("SELECT count(*) FROM pg_stat_replication"), "it has gone")
    copying = {"replication": "true", "application_name": "pg_basebackup"}
    with psycopg.connect(pair.main.database.url, **copying), models_in(pair.url):
        assert pair.main.ask("SELECT count(*) FROM pg_stat_replication") == 1
        assert replication().backups == []


def test_without_its_witness_it_still_says_what_the_main_knows(pair):
    witness = f"127.0.0.1:{unused_port()}"
    with models_in(f"{pair.url}?options=-ctickwell.witness%3D{witness}"):
        facts = replication()
    assert [server.role for server in facts.servers] == ["main", "backup"]
    assert facts.can_take_over is False
    assert f"the witness at {witness} cannot be reached" in facts.worry
