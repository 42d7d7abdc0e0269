"""NAME_FILE, for each setting that holds a secret."""

import json
from pathlib import Path

import pytest
from django.contrib.auth import authenticate
from django.core.exceptions import ImproperlyConfigured

from cluster.database.url import database_settings
from jobs import secret_settings
from scheduler_site.accounts.first_user import create_first_user
from scheduler_site.accounts.provider import configured_provider
from scheduler_site.configuration import amqp_variables, environment
from tests.rig.jobs import outcome

PAGE = Path(__file__).parents[2] / "docs/configuration.md"


@pytest.fixture
def in_files(tmp_path):
    """The variables that give these settings through files."""

    def write(**settings):
        for name, value in settings.items():
            (tmp_path / name).write_text(f"{value}\n")
        paths = {f"{name}_FILE": str(tmp_path / name) for name in settings}
        return dict.fromkeys(settings, "") | paths

    return write


def test_a_node_works_from_files_and_its_jobs_inherit_neither_path_nor_value(nodes, in_files):
    url, key = nodes.env["DATABASE_URL"], nodes.env["TICKWELL_SECRET_KEY"]
    files = in_files(DATABASE_URL=url, TICKWELL_SECRET_KEY=key)
    aliases = {"DB": url, "KEY": key, "DB_PATH": files["DATABASE_URL_FILE"], "OTHER": "x"}
    nodes.start("a", env=files | aliases)

    for run in (
        outcome("shell", shell={"command": "env", "inherit_env": "*"}),
        outcome("py", python={"function": "tests.rig.functions.environment", "inherit_env": "*"}),
    ):
        assert "OTHER" in run.output
        for hidden in (url, key, "DATABASE_URL", "TICKWELL_SECRET_KEY", "DB_PATH"):
            assert hidden not in run.output


def test_the_other_settings_are_read_from_files(db, monkeypatch, in_files):
    variables = in_files(
        TICKWELL_ADMIN_PASSWORD=" spaces stay ",
        TICKWELL_AMQP_URL="amqp://user:hush@rabbit/",
        TICKWELL_DATABASE_PASSWORD="for the database",
        TICKWELL_OIDC_CLIENT_SECRET="for the provider",
        TICKWELL_TOKEN="for the API",
        TICKWELL_TRENDYOL_APPLICATIONS="a=http://a\nb=http://b",
    ) | {
        "TICKWELL_OIDC_ISSUER": "https://id.example.com",
        "TICKWELL_OIDC_CLIENT_ID": "tickwell",
        "TICKWELL_OIDC_ROLES": "ops=admin",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    create_first_user()

    assert authenticate(username="admin", password=" spaces stay ")
    assert amqp_variables.read().url == "amqp://user:hush@rabbit/"
    assert amqp_variables.read().applications == {"a": "http://a", "b": "http://b"}
    assert database_settings("postgresql://db/name")["PASSWORD"] == "for the database"
    assert environment.token() == "for the API"
    assert configured_provider().client_secret == "for the provider"


def test_the_old_key_is_read_from_a_file(tickwell, in_files):
    code = "import django.conf, json; print(json.dumps(django.conf.settings.SECRET_KEY_FALLBACKS))"
    shown = tickwell("shell", "-v0", "-c", code, env=in_files(TICKWELL_OLD_SECRET_KEY="old"))
    assert json.loads(shown.stdout) == ["old"]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"\n", "is empty"),
        (b" \r\n", "is empty"),
        (b"\xff\xfeh\0", "not UTF-8"),
        (b"x" * 100_000, "not a short text"),
    ],
    ids=["missing", "empty", "blank", "binary", "long"],
)
def test_a_bad_file_is_refused_without_quoting_its_path(monkeypatch, tmp_path, contents, cause):
    if contents:
        (tmp_path / "hush").write_bytes(contents)
    monkeypatch.setenv("DATABASE_URL_FILE", str(tmp_path / "hush"))

    with pytest.raises(ImproperlyConfigured, match=f"DATABASE_URL_FILE.*{cause}") as refused:
        secret_settings.read("DATABASE_URL")
    assert "hush" not in str(refused.value)


def test_a_file_from_windows_gives_the_same_value(monkeypatch, tmp_path):
    (tmp_path / "url").write_bytes(b"\xef\xbb\xbfvalue\r\n")
    monkeypatch.setenv("DATABASE_URL_FILE", str(tmp_path / "url"))
    assert secret_settings.read("DATABASE_URL") == "value"


def test_a_setting_that_is_given_both_ways_is_refused(tickwell):
    refused = tickwell("migrate", env={"DATABASE_URL_FILE": "/dev/null"})
    assert (refused.returncode, refused.stderr) == (
        1,
        "Both DATABASE_URL and DATABASE_URL_FILE are set. Keep one of them.\n",
    )


def test_the_docs_list_every_one():
    section = PAGE.read_text().split("## Secrets in files")[1].split("\n## ")[0]
    assert [name for name in secret_settings.NAMES if f"`{name}`" not in section] == []
