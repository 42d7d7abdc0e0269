import pytest
from django.core.exceptions import ImproperlyConfigured

from cluster.database.url import database_settings


def test_several_hosts_are_kept_and_the_writable_one_is_asked_for():
    database = database_settings("postgres://app:p%40ss@one:5432,two:5433/jobs?sslmode=require")

    assert [database[key] for key in ("USER", "PASSWORD", "HOST", "PORT", "NAME")] == [
        "app",
        "p@ss",
        "one,two",
        "5432,5433",
        "jobs",
    ]
    assert database["OPTIONS"]["sslmode"] == "require"
    assert database["OPTIONS"]["target_session_attrs"] == "read-write"


def test_the_urls_own_options_win():
    options = database_settings("postgresql://db/jobs?connect_timeout=9")["OPTIONS"]
    assert options["connect_timeout"] == "9"


def test_the_database_is_named_after_the_user_unless_given():
    assert database_settings("postgresql://app@db")["NAME"] == "app"


@pytest.mark.parametrize(
    "url",
    [
        "mysql://app:hunter2@db/jobs",
        "postgresql://app:hunter2%zz@db/jobs",
        "postgresql://app:x@hunter2@db/jobs",
        "postgresql://app:hunter2/x@db/jobs",
        "postgresql://app:12/hunter2@db/jobs",
        "postgresql://app:hunter2@db/jobs?colour=red",
    ],
)
def test_a_malformed_url_is_refused_without_its_password(url):
    with pytest.raises(ImproperlyConfigured, match="DATABASE_URL") as refusal:
        database_settings(url)
    assert "hunter2" not in str(refusal.value)
