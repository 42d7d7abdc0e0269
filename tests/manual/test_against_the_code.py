"""What can be checked of every page without running it: links, job files, commands and keys."""

import re
from argparse import _SubParsersAction
from functools import cache
from importlib import import_module

import pytest
import yaml

from jobs.jobfile.schema import json_schema
from jobs.schedules.triggers import parse_trigger
from scheduler_site.management.catalogue import product_commands
from tests.jobs.jobfile.files import parsed
from tests.rig.manual import DOCS, FENCED
from tests.rig.nodes import ROOT

PAGES = sorted([*DOCS.glob("*.md"), *ROOT.glob("*.md")])
MANUAL = "".join(page.read_text() for page in sorted(DOCS.glob("*.md")))
DJANGOS = {"check", "dbshell", "makemigrations"}
DJANGO_QS = {"qcluster", "qinfo", "qmemory", "qmonitor"}  # Each only points to `node`.
# Where a shell would start a command, or in backticks.
TYPED = re.compile(r"(?:^ *|[`(]|[$|&] |=\S+ )tickwell ([a-z]+)\b([^`|#&;)\n]*)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?://)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def options_of(parser):
    for action in parser._actions:
        yield from action.option_strings
        if isinstance(action, _SubParsersAction):
            for inner in action.choices.values():
                yield from options_of(inner)


@cache
def options(name):
    command = import_module(product_commands()[name].module).Command()
    return set(options_of(command.create_parser("tickwell", name)))


@each_page
def test_its_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path.name


@each_page
def test_its_job_files_and_triggers_are_valid(page):
    keys = json_schema()["properties"].keys()
    for language, text in FENCED.findall(page.read_text()):
        # Files with variables are run whole, in test_pipeline.
        if language != "yaml" or "vars." in text:
            continue
        content = yaml.safe_load(text)
        if isinstance(content, dict) and keys & content.keys():
            parsed(text)
        elif isinstance(content, list) and "name" in content[0]:
            parsed(f"jobs:\n{text}")
        elif isinstance(content, list) and "job_name" not in content[0]:  # That is Prometheus's.
            parse_trigger(*content)


@each_page
def test_its_commands_and_their_options_exist(page):
    for name, rest in TYPED.findall(page.read_text()):
        if name not in DJANGOS:
            assert set(re.findall(r"(?<= )--[a-z-]+", rest)) <= options(name), name


def test_the_index_has_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.glob("*.md")) - {path for path, _ in links(index)} == {index}


def test_every_command_is_in_the_manual():
    mentioned = set(re.findall(r"(?:`|tickwell )(\w+)", MANUAL))
    assert product_commands().keys() - mentioned <= DJANGO_QS


def test_every_key_of_a_job_file_is_in_the_manual():
    models = [json_schema(), *json_schema()["$defs"].values()]
    keys = {key for model in models for key in model.get("properties", ())}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`:.]|\b{key}: ", MANUAL)} == set()
