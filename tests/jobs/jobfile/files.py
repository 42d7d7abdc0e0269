from textwrap import dedent

import pytest

from jobs.exceptions import Invalid
from jobs.jobfile.applying import apply_file
from jobs.jobfile.inputs import Inputs
from jobs.jobfile.reading import read
from tests.rig.jobs import ADMIN

SAMPLE = """\
defaults: {timezone: Europe/Berlin, group: billing}
pools: {warehouse: 4}
calendars:
  - {name: weekdays, exclude: {weekdays: [sat, sun]}}
  - {name: trading, base: weekdays, exclude: {holidays: NO, dates: [2027-12-24]}}
jobs:
  - name: café
    description: Łódź 😀
    http: {method: POST, url: "http://127.0.0.1:6060/", json: {region: "${{ params.region }}"}}
    params: {region: no}
    pool: warehouse
    triggers:
      - {cron: "0 9 * * *", calendar: trading}
      - every: 40s
  - name: tidy
    group: chores
    shell:
      command: |
        echo one
        echo two
    triggers:
      - after: billing/café
"""


def parsed(content):
    return read(content if isinstance(content, bytes) else dedent(content).encode(), "f")


def inputs(texts):
    return Inputs({name: text.encode() for name, text in texts.items()})


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def definitions(content):
    return [job.definition for job in parsed(content).jobs]


def refusal(content):
    with pytest.raises(Invalid) as caught:
        parsed(content)
    return str(caught.value)


def apply(content, actor=ADMIN, **options):
    """What changed, by name."""
    outcomes = apply_file(actor, parsed(content), **options)
    return {outcome.name: outcome.verb for outcome in outcomes if outcome.verb != "unchanged"}
