"""Triggers as they are written, stored, refused and put into words."""

import json

import pytest
import yaml

from jobs.schedules import TRIGGER_KINDS, AnyTrigger, cron_instants, parse_trigger
from jobs.specs.strict import Strict
from tests.jobs.schedules.building import NEW_YEAR, refusal


class Job(Strict):
    triggers: list[AnyTrigger]


SENTENCES = {
    "cron: '* * * * *'": "Every minute (UTC)",
    "cron: '*/10 * * * * *'": "Every 10 seconds (UTC)",
    "cron: '30 * * * * *'": "At second 30 of every minute (UTC)",
    "cron: '@hourly'": "At minute 0 of every hour (UTC)",
    "cron: '0 */2 * * *'": "At minute 0 of every 2nd hour (UTC)",
    "cron: '*/25 * * * *'": "At minutes 0, 25 and 50 of every hour (UTC)",
    "cron: '*/15 9-17 * * mon-fri'": (
        "Every 15 minutes from 09:00 to 17:59 on Monday to Friday (UTC)"
    ),
    "cron: '5 9-17 * * *'": "At minute 5 of each hour from 09:00 to 17:59 (UTC)",
    "cron: '23 0-20/2 * * *'": "Every 2 hours from 00:23 to 20:23 (UTC)",
    "cron: '*/15 */3 * * *'": "Every 15 minutes in every 3rd hour (UTC)",
    "cron: '*/15 1-23/2 * * *'": "Every 15 minutes in every 2nd hour from 01:00 to 23:59 (UTC)",
    "cron: '5 1,3-5,8,13,21 * * *'": "At minute 5 of hours 1, 3 to 5, 8, 13 and 21 (UTC)",
    "cron: '1-59/2 * * * *'": "At every 2nd minute from 1 to 59 of every hour (UTC)",
    "cron: '0 9 */2 * *'": "At 09:00 on every 2nd day from the 1st to the 31st of the month (UTC)",
    "cron: '30 4 1,15 * 5'": "At 04:30 on the 1st and 15th of the month and on Friday (UTC)",
    "cron: '0 0 9 13 * FRI'": "At 09:00 on the 13th of the month if it is Friday (UTC)",
    "cron: '0 9 1-7 * 0-6'": "At 09:00 every day (UTC)",
    "cron: '0 0 9 LW JAN,JUL ?'": (
        "At 09:00 on the last weekday of the month in January and July (UTC)"
    ),
    "cron: '0 0 9 L-3 * ?'": "At 09:00 on the day 3 days before the last of the month (UTC)",
    "cron: '0 0 9 ? * 6L 2020'": "At 09:00 on the last Friday of the month in 2020 (UTC)",
    "cron: '30 2 * * *', timezone: Europe/Berlin, dst_gap: skip, dst_repeat: both": (
        "At 02:30 every day, skipping a time that the clocks jump over, "
        "on both passes of a repeated hour (Europe/Berlin)"
    ),
    "cron: '0 9 L * *', calendar: bank, if_excluded: previous, jitter: 90s": (
        "At 09:00 on the last day of the month, or on the previous day that calendar bank allows, "
        "up to 1 minute 30 seconds later (UTC)"
    ),
    "every: 40s": "Every 40 seconds",
    "every: 24h": "Every 24 hours",
    "every: 1d": "Every day (UTC)",
    "every: P14D, calendar: bank": "Every 2 weeks, except when calendar bank excludes it (UTC)",
    "every: 1h, between: 9:00-17:00, weekdays: mon-fri": (
        "Every hour from 09:00 to 17:00 on Monday to Friday (UTC)"
    ),
    "every: 12 months, starts_at: 2027-03-01, ends_at: 2031-01-01 12:00, max_runs: 3": (
        "Every year, from 1 March 2027 at 00:00, until 1 January 2031 at 12:00, "
        "for at most 3 runs (UTC)"
    ),
    "at: 2027-03-01 09:00:00, timezone: Japan": "Once, on 1 March 2027 at 09:00 (Japan)",
    "delay: 5m, paused: no, params: {a: [1]}": "5 minutes after the previous run ends",
    "after: close": "When default/close succeeds",
    "after: a/b, outcome: failure, same_node: yes": "When a/b fails, on the same node",
}


def typed(text):
    return yaml.safe_load(f"{{{text}}}")


@pytest.mark.parametrize(("text", "sentence"), SENTENCES.items())
def test_a_trigger_reads_as_a_sentence(text, sentence):
    assert parse_trigger(typed(text)).sentence() == sentence


@pytest.mark.parametrize("text", SENTENCES)
def test_a_trigger_reads_back_from_what_is_stored(text):
    job = Job(triggers=[typed(text)])
    stored = json.loads(json.dumps(job.written()))
    assert stored == {"triggers": [job.triggers[0].written()]}
    assert Job(**stored) == job


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cron: ' 0  9 * * *'", "cron: '0 9 * * *', dialect: unix, misfire_threshold: 1m"),
        ("every: 90m", "every: PT1H30M, timezone: UTC, weekdays: []"),
        ("every: 7d, jitter: 0", "every: 1 week"),
        ("every: 1h, weekdays: [Sunday, sat]", "every: 60m, weekdays: sat-sun"),
        ("at: 2027-03-01T10:00:00+01:00", "at: 2027-03-01 09:00"),
        ("after: close", "after: default/close"),
    ],
)
def test_two_spellings_of_a_trigger_are_stored_alike(one, other):
    assert parse_trigger(typed(one)).written() == parse_trigger(typed(other)).written()


@pytest.mark.parametrize(
    ("cron", "dialect"),
    [
        ("0 9 * * 1", "unix"),
        ("@daily", "unix"),
        ("0 0 9 * * 1", "spring"),
        ("0 0 9 ? * MON", "quartz"),
        ("0 0 22-2 * * ?", "quartz"),
        ("0 0 9 ? * 2 2030", "quartz"),
    ],
)
def test_a_dialect_that_is_not_in_doubt_is_stored(cron, dialect):
    assert parse_trigger({"cron": cron}).written() == {"cron": cron, "dialect": dialect}


def test_an_expression_that_dialects_read_differently_shows_both_readings():
    message = refusal(parse_trigger, {"cron": "0 0 9 ? * 2"})
    assert 'quartz as "at 09:00 on Monday" and spring as "at 09:00 on Tuesday"' in message
    with pytest.raises(ValueError, match="set the dialect"):
        cron_instants("0 0 9 ? * 2", None, "UTC", NEW_YEAR)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("cron: '0 0 30 2 *'", ".cron: there is no such date"),
        ("cron: '0 0 0 29 2 ? 2027'", ".cron: there is no such date"),
        ("cron: '61 * * * *'", ".cron: in the minute field, 61 is not from 0 to 59"),
        ("cron: '0 9 * * monday'", ".cron: in the weekday field, 'MONDAY' is not a number"),
        ("cron: '0 9 1,,2 * *'", ".cron: in the day-of-month field, '' is not a value"),
        ("cron: '0 0 0 1 JAN/3 ?', dialect: quartz", ".cron: in the month field, Quartz ignores"),
        ("cron: '0 0 0 1W,15W * ?', dialect: quartz", ".cron: in the day-of-month field, Quartz"),
        ("cron: '0 9 * * 1\N{EN DASH}5'", ".cron: '\N{EN DASH}' has no meaning"),
        ("cron: '@dayly'", ".cron: '@dayly' is not a macro; did you mean '@daily'?"),
        ("cron: ''", ".cron: cron has 5 fields"),
        (f"cron: '{'1,' * 500}1 * * * *'", ".cron: a cron expression has at most 1,000"),
        ("cron: '* * * * *', timezon: UTC", ".timezon: unknown key; did you mean 'timezone'?"),
        ("corn: '* * * * *'", ".corn: unknown key; did you mean 'cron'?"),
        ("name: x", ": needs one of cron, every, at, delay, after or webhook"),
        ("every: 1m, delay: 1m", ": has every and delay"),
        ("every: 60", ".every: 60 has no unit"),
        ("every: 0", ".every: must be a whole number of seconds, at least 1s"),
        ("every: 500ms", ".every: must be at least 1s"),
        ("every: 1500ms", ".every: must be a whole number of seconds"),
        ("every: 1d12h", ".every: write it in whole months"),
        ("every: 1d, between: 09:00-17:00", ".between: needs an interval under 24h"),
        ("every: 1h, between: 09:00-25:00", ".between: a window lies between"),
        ("every: 2w, weekdays: [mon]", ".weekdays: needs an interval of a day or less"),
        ("every: 1h, weekdays: [1]", ".weekdays: systems disagree"),
        ("every: 1h, dst_gap: skip", ".dst_gap: every 1h is real time"),
        ("every: 1h, misfire_threshold: 0", ".misfire_threshold: must be at least 1s"),
        ("every: 1h, misfire_limit: 10001", ".misfire_limit: "),
        ("every: 1h, starts_at: 2027-02-01, ends_at: 2027-01-01", ".ends_at: is before starts_at"),
        ("at: 2027-03-14 02:30, timezone: America/New_York", ".at: 2027-03-14 02:30:00 does not"),
        ("at: 2027-03-01, ends_at: 2027-02-01", ".at: is not between"),
        ("delay: 10ms", ".delay: must be at least 1s"),
        ("after: a/b/c", ".after: write a job as group/name"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_trigger_is_refused_at_its_field(text, problem):
    message = refusal(Job.model_validate, {"triggers": [typed(text)]})
    assert message.startswith(f"triggers[0]{problem}")


def test_the_schema_describes_every_field_of_every_kind():
    definitions = Job.model_json_schema()["$defs"]
    for kind, spec in TRIGGER_KINDS.items():
        schema = definitions[spec.__name__]
        assert schema["required"] == [kind]
        assert all(field["description"] for field in schema["properties"].values())
