"""Errors are in the project's words, whatever pydantic calls them."""

from typing import Any

import pytest
from pydantic import Json, TypeAdapter, ValidationError

from jobs.exceptions import Invalid
from jobs.operations.tokens import TokenSpec
from jobs.schedules import CalendarSpec
from jobs.specs.job import JobSpec
from jobs.specs.names import Name
from jobs.specs.pool import PoolSize
from jobs.specs.task import TaskSpec

JOB = {"name": "a", "http": {"url": "http://h/"}}
TASK = {"at": "2100-01-01", "job": "a"}


def said(kind, data):
    with pytest.raises(ValidationError) as caught:
        TypeAdapter(kind).validate_python(data)
    return str(Invalid.of(caught.value))


@pytest.mark.parametrize(
    ("kind", "data", "words"),
    [
        (
            JobSpec,
            JOB | {"retries": "10,000"},
            "retries: must be a whole number, written in digits only",
        ),
        (JobSpec, JOB | {"retries": 1001}, "retries: must be at most 1,000"),
        (JobSpec, JOB | {"retries": -1}, "retries: must be at least 0"),
        (JobSpec, JOB | {"recover": "maybe"}, "recover: must be true or false"),
        (JobSpec, JOB | {"overlap": "x"}, "overlap: must be 'queue', 'skip', 'replace' or 'allow'"),
        (
            JobSpec,
            JOB | {"description": "x" * 10_001},
            "description: is longer than 10,000 characters",
        ),
        (JobSpec, JOB | {"triggers": [{"every": 5}] * 101}, "triggers: has more than 100 entries"),
        (JobSpec, {"name": "a", "http": "x"}, "http: must be a mapping of keys to values"),
        (TaskSpec, TASK | {"key": ""}, "key: can't be empty"),
        (TaskSpec, TASK | {"key": "a\tb"}, "key: has a character that is not allowed here"),
        (
            TokenSpec,
            {"name": "a", "role": "admin", "expires_at": "2100-01-01T00:00"},
            "expires_at: needs an offset, as in 2027-03-01T09:00:00Z",
        ),
        (
            CalendarSpec,
            {"name": "a", "exclude": {"dates": ["24.12.2027"]}},
            "exclude.dates[0]: '24.12.2027' is not a date; write it like 2027-12-24",
        ),
        (Json[Any], "{", "is not JSON: EOF while parsing an object at line 1 column 1"),
        (complex, "x", "is not valid"),
    ],
)
def test_an_error_is_in_plain_words(kind, data, words):
    assert said(kind, data) == words


def test_a_bad_key_is_named_as_it_was_written():
    assert said(dict[Name, PoolSize], {"a/b": 1}).startswith("a/b: a name is one line")
