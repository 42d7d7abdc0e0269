"""No test here but the one that compares with `apply` may reach the database."""

from datetime import date

import pytest

from jobs.exceptions import Invalid
from jobs.jobfile.applying import apply_file
from jobs.jobfile.reading import read_all
from jobs.jobfile.validating import validate
from tests.jobs.jobfile.files import SAMPLE, inputs
from tests.rig.jobs import ADMIN

JOB = "jobs:\n- {name: a, shell: {command: x}, %s}"
APP = "- {name: shop, interpreter: /bin/python, cwd: /srv}\n"
LINK = "- {name: c, url: 'http://a/', pool: p}\n"
CALL = "pools: {p: 1, q: 1}\nconnections:\n" + LINK
MONITOR = "channels:\n- {name: m, url: 'http://a/', ping_every: 1m}\n"
FOLLOWS = "jobs:\n- {name: %s, shell: {command: x}, triggers: [{after: %s}]}"

MISTAKES = {
    "61": [JOB % "triggers: [{cron: 61 25 * * *}]"],
    "is not a time zone": [JOB % "triggers: [{cron: 0 9 * * *, timezone: Berlin}]"],
    "default/a is defined twice": [JOB % "retries: 1" + "\n- {name: a, shell: {command: x}}"],
    "is defined in 0 too": [JOB % "retries: 1", JOB % "retries: 1"],
    "tasks run": ["jobs:\n- {name: (tasks), shell: {command: x}}"],
    "start each other for ever": [FOLLOWS % ("a", "b"), FOLLOWS % ("b", "a")],
    "would build on itself": ["calendars: [{name: a, base: b}]", "calendars: [{name: b, base: a}]"],
    "a is defined twice": ["calendars: [{name: a}, {name: a}]"],
    "shop is defined twice": ["apps:\n" + APP * 2],
    "c is defined twice": [CALL + LINK],
    "use the pool p": [CALL, "jobs:\n- {name: a, pool: q, http: {connection: c, url: /}}"],
    "Apprise does not take": ["channels:\n- {name: c, url: 'nonsense://x'}"],
    "takes only pings": [MONITOR, "alerts:\n- {name: a, channel: m}"],
}


def verdict_on(*texts):
    return validate(inputs({str(n): text for n, text in enumerate(texts)}), date(2027, 1, 1))


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_found_with_no_database(words):
    problems = verdict_on(*MISTAKES[words]).problems

    assert problems
    assert all(words in problem.message for problem in problems)


@pytest.mark.django_db
def test_apply_refuses_each_in_the_same_words_and_at_the_same_line():
    for texts in MISTAKES.values():
        with pytest.raises(Invalid) as caught:
            apply_file(ADMIN, read_all(inputs({str(n): text for n, text in enumerate(texts)})))

        assert caught.value.findings == verdict_on(*texts).problems


def test_the_mistakes_of_every_file_and_between_entries_are_told_together():
    twice = "calendars:\n- {name: a, timezone: Mars}\n- {name: b}\n- {name: b}"

    problems = verdict_on("jobs: [", twice, SAMPLE, JOB % "retires: 1").problems

    assert [(file, line) for file, line, _ in problems] == [("0", 2), ("1", 2), ("1", 4), ("3", 2)]


def test_a_name_that_only_the_cluster_can_have_is_no_mistake():
    call = "http: {connection: far, url: /, headers: {K: '${{ secrets.KEY }}'}}"
    job = f"jobs:\n- name: b\n  {call}\n  pool: warehose\n  triggers: [{{after: billing/café}}]"

    verdict = verdict_on(SAMPLE, job, "alerts: [{name: a, channel: ops, job: far/away}]")

    assert verdict.problems == []
    assert verdict.assumed == {
        "channel": ["ops"],
        "connection": ["far"],
        "job": ["far/away"],
        "pool": ["warehose"],
        "secret": ["KEY"],
    }
    assert [*map(str, verdict.warnings)] == [
        "1, line 4: job b: pool: these files have no pool 'warehose'; did you mean 'warehouse'?"
    ]


def test_holidays_that_are_not_known_are_a_warning():
    verdict = validate(inputs({"f": SAMPLE}), date(2300, 1, 1))

    assert [(w.line, "of NO for 2300" in w.message) for w in verdict.warnings] == [(5, True)]
