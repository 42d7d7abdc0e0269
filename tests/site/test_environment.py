import stat

import pytest
from django.core.exceptions import ImproperlyConfigured

from scheduler_site.configuration import environment


@pytest.mark.parametrize("text", ["soon", "0", "-1", "nan", "inf"])
def test_a_heartbeat_is_a_positive_number(monkeypatch, text):
    monkeypatch.setenv("TICKWELL_HEARTBEAT", text)
    with pytest.raises(ImproperlyConfigured, match="TICKWELL_HEARTBEAT must be a number"):
        environment.heartbeat_and_lease()


def test_a_lease_of_exactly_three_heartbeats_is_enough(monkeypatch):
    monkeypatch.setenv("TICKWELL_HEARTBEAT", "0.1")
    monkeypatch.setenv("TICKWELL_LEASE", "0.3s")
    assert environment.heartbeat_and_lease() == (0.1, 0.3)


def test_a_switch_is_never_guessed_at(monkeypatch):
    monkeypatch.setenv("TICKWELL_DEBUG", "nope")
    with pytest.raises(ImproperlyConfigured, match="must be 1 or 0"):
        environment.switch("TICKWELL_DEBUG")


def test_the_generated_key_is_private_and_only_for_the_private_database(monkeypatch, tmp_path):
    monkeypatch.setenv("TICKWELL_HOME", str(tmp_path))
    monkeypatch.delenv("TICKWELL_SECRET_KEY")
    assert environment.secret_key() == ""

    key = environment.generate_secret_key()

    assert environment.secret_key() == key
    assert stat.S_IMODE((tmp_path / "secret-key").stat().st_mode) == 0o600
    monkeypatch.setenv("DATABASE_URL", "postgresql:///shared")
    assert environment.secret_key() == ""
