"""What counts as a success, and which failures are retried."""

import json

import pytest

from jobs.actions.attempt import Failure
from jobs.actions.expectations import LARGEST_REPLY, Expectation
from jobs.exceptions import Invalid
from jobs.models import Run
from tests.cluster.database.loopback import unused_port
from tests.rig.jobs import outcome, spec

REPLY = {"ok": True, "count": 1, "none": None, "user": {"name": "Zoë", "roles": [{"id": 1}, 2]}}


def verdict(expect, status=200, body=REPLY):
    try:
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        return Expectation.parse(expect).check(status, body)
    except Failure as failure:
        return str(failure)


@pytest.mark.parametrize(
    ("expect", "status", "reason"),
    [
        ({}, 204, None),
        ({}, 404, "HTTP 404 Not Found"),
        ({"status": [200, "404"]}, 404, None),
        ({"status": 404}, 200, "HTTP 200 OK"),
        ({"status": "3XX"}, 302, None),
        ({"json": {"ok": True}}, 500, "HTTP 500 Internal Server Error"),
        ({"json": {"ok": True, "count": 1.0, "none": None}}, 200, None),
        ({"json": {"user": {"roles": [2, {}]}}}, 200, None),
        ({"json": {"ok": 1}}, 200, "the reply's ok is not 1"),
        ({"json": {"absent": None}}, 200, "the reply's absent is not null"),
        ({"json": {"user": {"name": "Al"}}}, 200, 'the reply\'s user.name is not "Al"'),
        ({"json": {"user": {"roles": [3]}}}, 200, "the reply's user.roles does not contain [3]"),
        ({"json": False}, 200, "the reply is not false"),
    ],
)
def test_a_reply_is_held_to_what_is_expected(expect, status, reason):
    assert verdict(expect, status) == reason


def test_a_reply_that_cannot_be_compared_fails_with_the_cause():
    assert verdict({"json": {}}, body=b"<html>") == "the reply is not JSON"
    assert "over 1 MiB" in verdict({"json": {}}, body=b" " * LARGEST_REPLY + b"{}")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"retry_on": ["timeout"]}, "did you mean 'timed_out'"),
        ({"retry_on": [0]}, "0 is not an exit code"),
        ({"retry_on": [True]}, "True is not an exit code"),
        ({"http": {"url": "http://a", "expect": {"status": 20}}}, "20 is not a status"),
    ],
)
def test_a_code_that_nothing_has_is_refused(settings, cause):
    with pytest.raises(Invalid, match=cause):
        spec(**settings)


def test_only_the_failures_that_are_named_are_retried(nodes, target):
    nodes.start("a")
    named = [429, "5xx", 75, "timed_out", "unreachable"]

    def is_retried(retry_on=named, **settings):
        name = f"j{Run.objects.count()}"
        run = outcome(name, retries=1, retry_delay="1h", retry_on=retry_on, **settings)
        assert run.state != "succeeded"
        return Run.objects.filter(slot=run.slot, attempt=2).exists()

    def status(code):
        return is_retried(http=f"{target.url}/status/{code}")

    assert [status(code) for code in (429, 503, 400)] == [True, True, False]
    assert [is_retried(shell=f"exit {code}") for code in (75, 1)] == [True, False]
    assert is_retried(http=f"http://127.0.0.1:{unused_port()}")
    assert not is_retried(http=f"{target.url}/drop")
    assert is_retried(http=f"{target.url}/hold", timeout="100ms")
    assert not is_retried(python="tests.rig.functions.die")
    assert is_retried("lost", python="tests.rig.functions.die")
    assert outcome(http={"url": f"{target.url}/status/404", "expect": {"status": 404}}).code == 404
    assert (
        outcome(http={"url": target.url, "expect": {"json": {}}}).reason == "the reply is not JSON"
    )
