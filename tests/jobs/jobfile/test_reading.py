import pytest

from jobs.jobfile.schema import json_schema
from jobs.jobfile.sections import SECTIONS
from tests.jobs.jobfile.files import parsed, refusal


def test_every_problem_is_told_at_once_with_its_line_job_and_field():
    message = refusal("""\
        pols: {}
        pools: {warehouse: 0}
        calendars:
          - {name: rest, timezone: Europe/Berln}
        jobs:
          - name: a
            group: billing
            shell: {command: x}
            retires: 3
          - name: b
            shell: echo
            triggers:
              - every: 1h
              - timezone: UTC
                every: 1:30
          - http: {url: "http://127.0.0.1/"}
          - just words
        """)

    assert [line.partition(";")[0] for line in message.splitlines()] == [
        "f, line 1: pols: unknown key",
        "f, line 2: pools.warehouse: must be at least 1",
        "f, line 4: calendar rest: timezone: 'Europe/Berln' is not a time zone",
        "f, line 9: job billing/a: retires: unknown key",
        "f, line 11: job b: shell: must be a mapping of keys to values",
        "f, line 15: job b: triggers[1].every: '1:30' is not a duration",
        "f, line 16: jobs[2]: name: is required",
        "f, line 17: jobs[3]: must be a mapping of keys to values, with a name",
    ]
    assert "did you mean 'retries'?" in message


def test_a_flood_of_problems_is_capped():
    lines = refusal("jobs:\n" + "  - {name: a}\n" * 500).splitlines()

    assert len(lines) == 51
    assert lines[-1] == "There are more problems; these are the first 50."


def test_defaults_fill_only_what_a_job_a_trigger_or_a_calendar_leaves_out():
    file = parsed("""
        defaults:
          timezone: Asia/Tokyo
          misfire: skip
          dst_gap: skip
          retries: 2
          pool: shared
          params: {a: 1, b: 1}
          http: {method: POST, headers: {A: "1"}}
        calendars: [{name: plain}, {name: own, timezone: UTC}]
        jobs:
          - name: call
            http: {url: "http://127.0.0.1/", headers: {B: "2"}}
            params: {b: 2}
            triggers:
              - {at: 2031-03-01 09:00}
              - {cron: "0 9 * * *", timezone: UTC, misfire: run_all}
              - {every: 40s}
              - {every: 1 day}
              - {after: command}
          - {name: command, shell: {command: x}, retries: 0, pool: null}
        """)
    call, command = file.jobs
    at, cron, seconds, daily, _ = call.triggers

    assert [calendar.timezone for calendar in file.calendars] == ["Asia/Tokyo", "UTC"]
    assert (call.retries, call.pool, call.params) == (2, "shared", {"a": 1, "b": 2})
    assert (call.http.method, call.http.headers) == ("POST", {"A": "1", "B": "2"})
    assert (at.at.isoformat(), at.misfire, at.params) == ("2031-03-01T00:00:00+00:00", "skip", {})
    assert (cron.timezone, cron.misfire, cron.dst_gap) == ("UTC", "run_all", "skip")
    assert (seconds.dst_gap, daily.dst_gap) == (None, "skip")
    assert (command.retries, command.pool, command.http) == (0, None, None)
    assert command.params == {"a": 1, "b": 1}


def test_a_bad_default_is_told_once_where_it_is_written():
    job = "  - {name: a, shell: {command: x}, triggers: [{every: 1h}]}\n"
    message = refusal("defaults:\n  timezone: Mars\n  retries: few\n  misfir: 1\njobs:\n" + job * 3)

    assert [line.split(": ")[:2] for line in message.splitlines()] == [
        ["f, line 2", "defaults.timezone"],
        ["f, line 3", "defaults.retries"],
        ["f, line 4", "defaults.misfir"],
    ]


@pytest.mark.parametrize("action", ["http: {", "remote_method: {bean: b, method: m, "])
def test_statuses_and_an_expected_reply_are_read_with_their_types(action):
    [job] = parsed(f"""
        jobs:
          - name: a
            {action} url: "http://a", expect: {{status: [404], json: {{ok: true, n: 1, s: "1"}}}} }}
            retry_on: [429, 5xx]
    """).jobs

    assert job.action.expect.written() == {"status": [404], "json": {"ok": True, "n": 1, "s": "1"}}
    assert job.retry_on == [429, "5xx"]


def test_the_schema_knows_each_key_and_allows_no_other():
    schema = json_schema()
    job, defaults = schema["$defs"]["JobSpec"], schema["properties"]["defaults"]
    kinds = job["properties"]["triggers"]["items"]["anyOf"]

    assert schema["properties"].keys() == SECTIONS.keys()
    assert {"$ref": "#/$defs/CronTrigger"} in kinds
    assert "json" in schema["$defs"]["HttpAction"]["properties"]
    assert {"timezone", "misfire", "retries"} <= defaults["properties"].keys()
    assert defaults["properties"].keys().isdisjoint({"name", "cron"})
    assert not any(part["additionalProperties"] for part in (schema, job, defaults))
