import json
import re

from tests.rig.jobs import outcome


def test_a_run_that_fails_gets_a_line_and_one_that_succeeds_does_not(nodes):
    node = nodes.start("a")
    outcome("good")
    run = outcome("bad", shell="exit 3")
    line = rf"^[\d-]+T[\d:.]+Z WARNING a \S+ run {run.pk} of default/bad failed: .*3$"
    assert re.search(line, node.log, re.MULTILINE)
    assert "default/good" not in node.log


def test_json_logs_name_the_run_and_the_node(nodes):
    node = nodes.start("a", env={"TICKWELL_LOG_FORMAT": "json", "TICKWELL_LOG_LEVEL": "debug"})
    run = outcome("good")
    node.stop()
    entries = [json.loads(line) for line in node.log.splitlines()]
    assert {entry["node"] for entry in entries} == {"a"}
    [entry] = [entry for entry in entries if entry.get("run") == run.pk]
    assert (entry["job"], entry["state"], entry["level"]) == ("default/good", "succeeded", "debug")


def test_an_unknown_format_is_refused(tickwell):
    done = tickwell("nodes", env={"TICKWELL_LOG_FORMAT": "xml"})
    assert done.stderr == "TICKWELL_LOG_FORMAT must be one of text, json, not 'xml'.\n"
