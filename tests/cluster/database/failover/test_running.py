"""A witness, a main and a backup, with nothing wrong."""

from contextlib import suppress

import psutil
import psycopg
import pytest

from cluster.database.health import replication
from tests.cluster.database.elsewhere import models_in
from tests.cluster.database.failover.machines import PASSWORD

pytestmark = pytest.mark.slow


@pytest.fixture
def site(running_site):
    return running_site


def test_the_first_is_the_main_and_the_next_its_synchronous_backup(site, transactional_db):
    status = site.run("status")
    assert status.returncode == 0
    assert f"db-1  127.0.0.1:{site.first.port}  main    taking writes" in status.stdout
    assert f"A takeover is possible.\nDATABASE_URL='{site.printed_url}'" in status.stdout
    with models_in(site.url):
        facts = replication()
    assert [(each.name, each.role, each.synchronous) for each in facts.servers] == [
        ("db-1", "main", None),
        ("db-2", "backup", True),
    ]
    assert (facts.can_take_over, facts.worry) == (True, "")


@pytest.mark.parametrize("name", ["witness", "first", "second"])
@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"password": "", "channel_binding": "disable"}, "no password supplied"),
        ({"password": "another"}, "password authentication failed"),
        ({"sslmode": "disable", "channel_binding": "disable"}, "no encryption"),
        ({"user": "pgautofailover_monitor", "password": "pgautofailover_monitor"}, "no pg_hba"),
    ],
)
def test_a_connection_needs_the_password_and_tls(site, name, options, refusal):
    with pytest.raises(psycopg.OperationalError, match=refusal):
        getattr(site, name).connect(dbname="postgres", **options)


def test_no_rule_trusts_anyone_and_replication_is_encrypted(site):
    rules = "SELECT array_agg(DISTINCT type || ' ' || auth_method) FROM pg_hba_file_rules"
    assert (
        site.first.ask(rules)
        == site.second.ask(rules)
        == ["hostssl scram-sha-256", "local scram-sha-256"]
    )
    assert site.first.ask("SELECT ssl FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)")


def test_the_password_is_in_no_output_log_or_command_line(site):
    texts = [path.read_text() for kind in ("out", "log") for path in site.folder.rglob(f"*.{kind}")]
    for process in (*site.witness.family(), *site.first.family(), *site.second.family()):
        with suppress(psutil.NoSuchProcess):
            texts += process.cmdline()
    assert len(texts) > 9
    assert not [text for text in texts if PASSWORD[-12:] in text]


def test_a_switch_to_the_main_changes_nothing(site):
    assert site.run("switch").stdout == "db-1 is the main already.\n"


def test_mistakes_are_refused_with_the_cause(site):
    def refusal(*arguments, **options):
        result = site.run(*arguments, **options)
        assert result.returncode == 1
        return result.stderr

    serve = ("serve", "--port", site.third.port)
    assert "It has: db-1, db-2" in refusal("switch", "--to", "db-3")
    assert "the same TICKWELL_DATA" in refusal("status", TICKWELL_DATABASE_PASSWORD="x" * 16)
    assert "add --replace NAME" in refusal(*serve)
    assert "Only the first server can adopt" in refusal(*serve, "--adopt")
    assert "only while it is down" in refusal(*serve, "--replace", "db-2")
    assert "Another `tickwell db`" in refusal(*serve, home="first")
    assert "Address already in use" in refusal("serve", "--port", site.first.port)
