"""What a Python job does to its process never reaches the next job."""

import re
import sys

import pytest

from jobs.models import Run
from tests.rig.jobs import outcome, save, start
from tests.rig.leftovers import CHANGES
from tests.rig.processes import named
from tests.rig.waiting import wait_for

JOBS = "tests.rig.leftovers"


@pytest.fixture
def node(nodes):
    return nodes.start("a", "--workers", 1, env={"PYTHONUNBUFFERED": ""})


def result(function, *args, **more):
    run = outcome(python={"function": function, "args": args, **more})
    return run.state, re.sub(r".*WARNING a look\[\d+]", "WARNING", run.output)  # A time and a pid.


@pytest.mark.slow
def test_the_job_succeeds_and_the_next_one_finds_nothing_changed(node):
    clean, wrong = result(f"{JOBS}.look"), {}
    assert clean[1].startswith("to stdout ✓\nto stderr\nto 1\nto 2\n")

    for name in CHANGES:
        (state, output), seen = result(f"{JOBS}.change", name), result(f"{JOBS}.look")
        if (state, "changed" in output, seen) != ("succeeded", True, clean):
            wrong[name] = (state, output[:200], seen)
            outcome(python="tests.rig.functions.die")

    assert not wrong, wrong


def test_a_worker_is_kept_after_ordinary_jobs(node):
    first = result("os.getpid")

    for function in (
        f"{JOBS}.look",
        "tests.rig.functions.greet_later",
        "tests.rig.functions.divide",
    ):
        result(function)
    assert result("subprocess.check_call", ["true"]) == ("succeeded", "0\n")
    assert result(f"{JOBS}.fork_and_exit") == ("succeeded", "0\n")
    assert result("time.strftime", "%z", env={"TZ": "Asia/Tokyo"})[1] == "+0900\n"

    assert result("os.getpid") == first


def test_a_jobs_fork_obeys_a_sigterm_that_comes_at_once(node):
    assert result(f"{JOBS}.terminate_new_forks") == ("succeeded", "{-15}\n")


def test_what_a_module_sets_up_as_it_is_imported_holds_for_each_run(nodes, tmp_path):
    (tmp_path / "report.py").write_text(
        "import os\nos.environ['REGION'] = 'emea'\ndef region(): return os.environ['REGION']\n"
    )
    nodes.start("a", "--workers", 1, env={"PYTHONPATH": str(tmp_path)})

    assert result("report.region") == result("report.region") == ("succeeded", "emea\n")
    assert result("os.getenv", "REGION") == ("succeeded", "")


def test_a_process_that_a_function_leaves_ends_with_the_run(node):
    result("os.system", "sleep 600 &")

    wait_for(lambda: not named("sleep", node.family()), "it is gone")


@pytest.mark.parametrize("where", [{}, {"interpreter": sys.executable, "cwd": "."}])
def test_the_traceback_is_kept_when_the_job_has_closed_its_streams(node, where):
    state, output = result(f"{JOBS}.fail_with_stdout_closed", **where)

    assert (state, output.splitlines()[-1]) == ("failed", "ValueError: the cause")


@pytest.mark.parametrize(
    "action",
    [
        {"python": f"{JOBS}.print_and_wait"},
        {"shell": f"{sys.executable} -c 'import {JOBS} as jobs; jobs.print_and_wait()'"},
    ],
    ids=["function", "script"],
)
def test_what_python_prints_is_shown_at_once(node, action):
    run = start(save(**action))

    wait_for(Run.objects.filter(pk=run.pk, output="so far").exists, "output", seconds=10)
