"""Starting, limiting and stopping a job's processes, on a real node."""

import asyncio
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from jobs.actions import processes
from jobs.actions.attempt import Attempt
from jobs.actions.output import Output
from jobs.actions.process_family import Lister
from jobs.actions.shell import ShellAction
from jobs.exceptions import Invalid
from jobs.models import Run
from jobs.operations.pools import save_pools
from jobs.operations.running import cancel, run_now
from tests.rig.jobs import ADMIN, ended, outcome, save, save_all, spec, start, until_exists
from tests.rig.processes import named
from tests.rig.waiting import wait_for

PAGE = Path(__file__).parents[3] / "docs/variables-and-headers.md"
HOLD = "held = b'x' * {} * 2**20"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.fixture
def node(nodes):
    env = {"SHOP_REGION": "eu", "OTHER": "x", "PGPASSWORD": "hush", "DB": nodes.env["DATABASE_URL"]}
    return nodes.start("a", env=env)


def has_printed(run, text):
    wait_for(Run.objects.filter(pk=run.pk, output__contains=text).exists, f"it prints {text}")
    return run


def test_a_stopped_shell_never_goes_on_to_its_next_command(node):
    scripts = ["sleep 30; echo next", "setsid -w bash -c 'sleep 30; echo next'; echo next"]
    jobs = save_all(spec(f"j{n}", shell=scripts[n % 2]) for n in range(60))
    runs = run_now(ADMIN, jobs)
    wait_for(lambda: len(named("sleep", node.family())) == 60, "all sleep")

    cancel(ADMIN, runs)

    assert {(ended(run).state, "next" in ended(run).output) for run in runs} == {
        ("cancelled", False)
    }
    assert not named("sleep", node.family())


def test_runs_that_end_together_share_one_list_of_processes():
    lister = Lister()

    async def ask():
        time.sleep(0.002)  # noqa: ASYNC251 - A thread that had work would begin it now.
        return await lister.sessions()

    async def together():
        return await asyncio.gather(*(ask() for _ in range(8)))

    first, *others = asyncio.run(together())

    assert all(other is first for other in others)


def test_a_trap_has_time_to_finish_and_its_run_keeps_its_job_and_its_pool(node, tmp_path):
    save_pools(ADMIN, {"one": 1})
    trap = f"trap 'echo tidying; {until_exists(tmp_path / 'go')}; exit' TERM"
    job = save(shell=f"{trap}; echo up; sleep 600 & wait", kill_after="10m", pool="one")
    run = has_printed(start(job), "up")
    behind = [start(job), start(save("other", pool="one"))]

    cancel(ADMIN, [run])

    has_printed(run, "tidying")
    assert outcome("free", shell="sleep 1").state == "succeeded"
    assert [Run.objects.get(pk=each.pk).state for each in behind] == ["waiting"] * 2
    (tmp_path / "go").touch()
    assert (ended(run).state, ended(run).output) == ("cancelled", "up\ntidying\ndone\n")


def test_what_ignores_sigterm_is_killed_after_kill_after(node):
    run = has_printed(start(save(shell="trap '' TERM; echo up; sleep 600", kill_after="1s")), "up")

    cancel(ADMIN, [run])

    assert ended(run).state == "cancelled"
    assert not named("sleep", node.family())


def test_a_second_stop_signal_cuts_short_a_wait_that_has_begun(node):
    script = "trap 'echo tidying' TERM; echo up; while :; do sleep 0.1; done"
    run = has_printed(start(save(shell=script, kill_after="1h")), "up")
    cancel(ADMIN, [run])
    has_printed(run, "tidying")
    node.process.terminate()
    wait_for(lambda: "waiting for 1 run" in node.log, "it is stopping")

    assert node.stop() == 0
    assert ended(run).state == "cancelled"


@pytest.mark.parametrize("own_process", [{}, {"cwd": "."}], ids=["worker", "own process"])
def test_a_function_ends_at_sigterm_unless_it_has_a_handler(node, own_process):
    def stopped(function):
        python = {"function": f"tests.rig.functions.{function}"} | own_process
        run = has_printed(start(save(python=python, kill_after="1h")), "up")
        cancel(ADMIN, [run])
        return ended(run).state, ended(run).output

    assert stopped("sleep_for_long") == ("cancelled", "up\n")
    assert stopped("tidy_at_sigterm") == ("cancelled", "up\ntidied\n")
    assert outcome(python="os.getpid").state == "succeeded"


@pytest.mark.parametrize("own_process", [{}, {"cwd": "."}], ids=["worker", "own process"])
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("divide", "ZeroDivisionError: division by zero"),
        ("generate", "TypeError: it is a generator function, so calling it runs none of it"),
        ("generate_later", "TypeError: it is a generator function, so calling it runs none of it"),
    ],
)
def test_a_function_fails_with_its_exception(nodes, own_process, function, reason):
    nodes.start("a")

    run = outcome(python={"function": f"tests.rig.functions.{function}"} | own_process)

    assert (run.state, run.reason) == ("failed", reason)


def test_a_run_that_uses_too_much_memory_fails_and_says_so(node):
    def result(script, memory):
        run = outcome(shell={"command": script.replace("python", sys.executable), "memory": memory})
        return run.state, run.reason

    lasting = f'python -c "{HOLD.format(30)}; import time; time.sleep(600)"'
    too_much = "it used more than its {} of memory"

    assert result(f"{lasting} & {lasting} & wait", "50M") == ("failed", too_much.format("50M"))
    assert result(f'python -c "{HOLD.format(400)}"', "300M") == ("failed", too_much.format("300M"))
    assert result(f'python -c "{HOLD.format(5)}"; sleep 0.5', "50M") == ("succeeded", "")
    assert not named(Path(sys.executable).name, node.family())


def test_inherited_variables_never_include_the_nodes_own(node):
    def names(*patterns):
        run = outcome(shell={"command": "env | cut -d= -f1", "inherit_env": patterns})
        return set(run.output.split())

    assert names("SHOP_*") - names() == {"SHOP_REGION"}
    everything = names("*")
    assert {"SHOP_REGION", "OTHER"} <= everything
    assert everything.isdisjoint({"DATABASE_URL", "DB", "TICKWELL_SECRET_KEY", "PGPASSWORD"})
    python = {"function": "tests.rig.functions.environment", "inherit_env": "SHOP_*"}
    assert "SHOP_REGION" in outcome(python=python).output


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"inherit_env": ["DATABASE_URL"]}, "never passed on"),
        ({"inherit_env": ["A=b"]}, "a variable's name"),
        ({"memory": 512}, "with its unit"),
        ({"memory": "1K"}, "at least 1M"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(settings, cause):
    with pytest.raises(Invalid, match=cause):
        spec(shell={"command": "true"} | settings)


@needs_root
def test_a_command_runs_as_its_user_who_cannot_read_the_nodes_environment(node):
    script = f'id -un > /dev/stderr; echo "$USER $HOME"; cat /proc/{node.pid}/environ'

    run = outcome(shell={"command": script, "user": "nobody", "cwd": "/"})

    assert run.output.startswith("nobody\nnobody /nonexistent\n")
    assert "Permission denied" in run.output
    unknown = outcome(shell={"command": "true", "user": "no-such"})
    assert unknown.reason == "this node's machine has no user no-such"


def test_a_node_that_is_not_root_refuses_another_user(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 12345)

    with pytest.raises(processes.Failure, match="only a node that runs as root"):
        processes._account("nobody")


def test_the_docs_list_every_variable_and_header(node, target):
    variables = outcome(shell="env -u _ -u PWD -u SHLVL | cut -d= -f1", params={"name": 1})
    outcome(http={"url": target.url.replace("//", "//me:pw@"), "method": "POST", "json": {}})
    outcome(remote_method={"url": target.url, "bean": "b", "method": "m"})

    given = {*variables.output.lower().split(), *target.calls[0].headers, *target.calls[1].headers}
    assert given <= set(re.findall(r"`([\w-]+)`", PAGE.read_text().lower()))


def test_a_child_that_is_slow_to_start_does_not_hold_up_the_loop(monkeypatch):
    asked, loop_ran, real = threading.Event(), threading.Event(), subprocess.Popen

    def slow(*arguments, **options):
        asked.set()
        assert loop_ran.wait(10)
        return real(*arguments, **options)

    async def beside_other_work():
        attempt = Attempt(1, "key", 1, "job", "", {}, {}, None, Output())
        running = asyncio.create_task(ShellAction(command="true").perform(attempt))
        await asyncio.to_thread(asked.wait, 10)
        loop_ran.set()
        await running
        return attempt.code

    monkeypatch.setattr(subprocess, "Popen", slow)

    assert (asyncio.run(beside_other_work()), asked.is_set()) == (0, True)
