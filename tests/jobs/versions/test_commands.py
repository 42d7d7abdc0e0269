"""`versions` and `rollback`, on the database and with only a URL and a token."""

import json

import pytest

from jobs.exceptions import Refusal
from jobs.management.api import Api, Unavailable
from jobs.models import Job
from tests.rig.jobs import save

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _three_versions(db):
    for command in ("one", "two", "three"):
        save(shell=command, group="ops")


def now():
    job = Job.objects.get()
    return job.version, job.spec.shell.command


def changed_lines(text):
    return [line for line in text.splitlines() if line[0] in "+-"]


def test_they_are_listed_newest_first(command):
    heading, latest, _ = command("versions", "ops/job", "--limit", 2).splitlines()

    assert heading.split()[0] == "VERSION"
    assert latest.split()[:1] + latest.split()[3:] == ["3", "tester", "tests", "changed", "shell"]
    rows = json.loads(command("versions", "ops/job", "--json"))
    assert [row["version"] for row in rows] == [3, 2, 1]


def test_any_two_are_compared(command):
    def compared(*options):
        return changed_lines(command("versions", "ops/job", "--diff", 3, *options))

    assert compared() == ["-  command: two", "+  command: three"]
    assert compared("--against", 1) == ["-  command: one", "+  command: three"]
    assert compared("--against", 3) == []


def test_a_rollback_goes_to_the_version_before_or_to_the_one_named(command):
    tried = command("rollback", "ops/job", "--dry-run")
    assert tried.endswith("This would roll ops/job back to version 2, as version 4.\n")
    assert now() == (3, "three")

    done = command("rollback", "ops/job")
    assert changed_lines(done) == changed_lines(tried) == ["-  command: three", "+  command: two"]
    assert done.endswith("Rolled ops/job back to version 2, as version 4.\n")

    assert json.loads(command("rollback", "ops/job", "--to", 1, "--json"))["version"] == 5
    assert command("rollback", "ops/job", "--to", 1).startswith("Nothing changed")
    assert now() == (5, "one")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("rollback", "ops/jbo"), "there is no job ops/jbo"),
        (("rollback", "ops/job", "--to", 4), "has no version 4: its latest is 3"),
        (("versions", "ops/job", "--diff", 4), "has no version 4"),
        (("versions", "ops/job", "--against", 1), "--against needs --diff"),
    ],
)
def test_a_refusal_names_its_cause(command, arguments, cause):
    with pytest.raises(Refusal, match=cause):
        command(*arguments)


def test_with_no_reply_it_warns_against_a_blind_repeat(command, monkeypatch):
    def silence(*_, **__):
        raise Unavailable("no reply", may_have_arrived=True)

    monkeypatch.setattr(Api, "send", silence)

    with pytest.raises(Unavailable, match="A second rollback undoes the first"):
        command("rollback", "ops/job")
