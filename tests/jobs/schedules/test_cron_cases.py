"""Answers from Quartz, Spring and cronsim, and from the daylight-saving rule where they differ."""

import json
from datetime import datetime
from itertools import islice
from pathlib import Path

import pytest

from jobs.schedules import cron_instants

LINES = Path(__file__).with_name("cron-cases.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


def title(case):
    return f"{case['dialect']} {case['expression']} {case['timezone']}"


def instants(case):
    after = datetime.fromisoformat(case["after"])
    return cron_instants(case["expression"], case["dialect"], case["timezone"], after)


@pytest.mark.parametrize("case", [case for case in CASES if "next" in case], ids=title)
def test_an_expression_fires_when_its_own_program_would(case):
    assert list(islice(instants(case), 5)) == [datetime.fromisoformat(at) for at in case["next"]]


@pytest.mark.parametrize("case", [case for case in CASES if "next" not in case], ids=title)
def test_an_expression_that_its_own_program_refuses_is_refused(case):
    with pytest.raises(ValueError, match=r"field|macros|not a time"):
        instants(case)
