import re

import pytest

from jobs.exceptions import Invalid
from jobs.specs.job import JobSpec

URL = "http://127.0.0.1:1/"
SHELL = {"shell": {"command": "true"}}


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({}, "needs an action"),
        (SHELL | {"http": {"url": URL}}, "shell: a job has one action"),
        (SHELL | {"retrys": 1}, "retrys: unknown key; did you mean 'retries'?"),
        (SHELL | {"name": "a/b"}, "name: a name is one line with no /"),
        (SHELL | {"timeout": 0}, "timeout: must be longer than 0"),
        (SHELL | {"description": "a\0b"}, "description: holds a NUL character"),
        (SHELL | {"params": {"a": float("nan")}}, "params.a"),
        (SHELL | {"triggers": [{"every": "1s", "params": {"a=b": 1}}]}, "triggers[0].params.a=b"),
        (SHELL | {"triggers": [{"cron": "0 0 30 2 *"}]}, "triggers[0].cron:"),
        ({"shell": {"command": "echo ${{ params.a }}"}}, "a command is never filled in"),
        ({"http": {"url": "example.test/a"}}, "http.url: must start with http://"),
        ({"http": {"url": "http://a:b/"}}, "http.url:"),
        ({"http": {"url": URL, "headers": {"a": "1\n2"}}}, "http.headers.a: a header can't hold"),
        ({"http": {"url": URL + "${{ 1 + 1 }}"}}, "with nothing to evaluate"),
        ({"http": {"url": URL + "${{ run.atempt }}"}}, "did you mean 'attempt'?"),
        (
            {"http": {"url": URL + "${{ params.a }}"}, "triggers": [{"every": "1h"}]},
            "http.url: params has no 'a'",
        ),
        ({"python": {"function": "digest"}}, "python.function: must be a module and a function"),
        ({"python": {"function": "jobs.digest"}}, "set interpreter to your virtualenv's python"),
    ],
)
def test_a_bad_job_is_refused_with_the_place_and_the_cause(job, message):
    with pytest.raises(Invalid, match=re.escape(message)):
        JobSpec.parse({"name": "job"} | job)


def test_a_definition_reads_back_as_the_same_job():
    job = JobSpec.parse({
        "name": "job",
        "http": {"url": URL, "method": "post", "json": {"a": [None, 1.5]}},
        "triggers": [{"cron": "@daily"}, {"after": "other"}],
        "nodes": "only",
        "timeout": "90 seconds",
    })  # fmt: skip

    assert JobSpec.parse(job.definition).definition == job.definition
    assert (job.definition["nodes"], job.definition["http"]["json"]) == (
        ["only"],
        {"a": [None, 1.5]},
    )
