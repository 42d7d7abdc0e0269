import getpass

import pytest
from django.urls import reverse

from cluster.database.health import replication
from tests.cluster.database.elsewhere import models_in
from tests.cluster.database.loopback import unused_port
from tests.jobs.pages.conftest import signed_in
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


def test_without_its_witness_it_still_says_what_the_main_knows(pair):
    witness = f"127.0.0.1:{unused_port()}"
    with models_in(f"{pair.url}?options=-ctickwell.witness%3D{witness}"):
        facts = replication()
    assert [server.role for server in facts.servers] == ["main", "backup"]
    assert facts.can_take_over is False
    assert f"the witness at {witness} cannot be reached" in facts.worry
