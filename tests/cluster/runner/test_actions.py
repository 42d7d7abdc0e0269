"""Each kind of action, on a real node."""

import json
import signal
import socket
import sys
from collections import Counter

import psutil
import pytest

from jobs.actions.output import HEAD_BYTES, TAIL_BYTES
from jobs.models import Run
from jobs.operations.running import cancel, run_now
from tests.rig.jobs import (
    ADMIN,
    ended,
    history,
    in_seconds,
    outcome,
    reaches,
    save,
    save_all,
    spec,
    start,
)
from tests.rig.processes import is_running, named
from tests.rig.waiting import wait_for

FUNCTIONS = "tests.rig.functions"


@pytest.fixture
def node(nodes):
    return nodes.start("a", env={"A_PASSWORD": "not for jobs", "TZ": "Asia/Tokyo"})


def processes_in(pid_file, count):
    wait_for(lambda: pid_file.exists() and len(pid_file.read_text().split()) == count, "pids")
    return [psutil.Process(int(pid)) for pid in pid_file.read_text().split()]


def test_a_call_carries_its_identity_and_its_params_stay_values(node, target):
    at = in_seconds(0)
    job = save(
        "call",
        {"at": at, "timezone": "Europe/Istanbul", "params": {"region": 'a/b?c=d&"é"'}},
        params={"region": "emea", "days": 7},
        http={
            "method": "post",
            "url": target.url + "/report/${{ params.region }}?days=${{params.days}}",
            "headers": {"X-Job": "${{ run.job }} #${{ run.attempt }}"},
            "json": {
                "regions": ["${{ params.region }}"],
                "days": "${{ params.days }}",
                "all": True,
            },
        },
    )
    [run] = wait_for(lambda: history(job, state="succeeded"), "it runs")

    [call] = target.calls
    assert (call.method, call.path) == ("POST", "/report/a%2Fb%3Fc%3Dd%26%22%C3%A9%22?days=7")
    assert json.loads(call.body) == {"regions": ['a/b?c=d&"é"'], "days": 7, "all": True}
    assert call.headers["content-type"] == "application/json"
    assert call.headers["x-job"] == "default/call #1"
    assert call.headers["tickwell-run-id"] == str(run.pk)
    assert call.headers["idempotency-key"] == str(run.slot)
    assert call.headers["tickwell-scheduled-for"].endswith("+03:00")
    assert call.slot == at.timestamp()
    assert (run.code, run.output, run.node) == (200, "ok", "a")


def test_only_a_2xx_reply_is_a_success(node, target):
    def result(url, **settings):
        run = outcome(http=url, **settings)
        return run.state, run.reason

    assert result(f"{target.url}/status/202") == ("succeeded", "")
    assert result(f"{target.url}/status/302") == ("failed", "HTTP 302 Found")
    assert not target.calls_to("/elsewhere")
    assert result(f"{target.url}/status/503") == ("failed", "HTTP 503 Service Unavailable")
    assert result(f"{target.url}/hold", timeout="300ms") == (
        "timed_out",
        "it ran for longer than 300ms",
    )
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "Connection refused" in result(f"http://127.0.0.1:{deaf.getsockname()[1]}")[1]


def test_a_param_that_is_missing_or_breaks_a_header_sends_nothing(node, target):
    job = save(http={"url": target.url, "headers": {"X-Note": "${{ params.note }}"}})

    assert ended(start(job)).reason == "no value was given for params.note"
    assert "has a line break" in ended(start(job, note="a\r\nX-Admin: 1")).reason
    assert not target.calls


def test_endless_output_keeps_its_head_and_its_tail(node, target):
    flood = save("a", shell="echo first; head -c 1G /dev/zero; echo; echo last")
    printed = ended(start(flood), seconds=120)
    answered = outcome("b", http=f"{target.url}/endless", timeout="500ms")

    assert printed.output.startswith("first\n")
    assert printed.output.endswith("\nlast\n")
    assert f"[… {2**30 + 12 - HEAD_BYTES - TAIL_BYTES:,} bytes cut …]" in printed.output
    assert (answered.state, "bytes cut" in answered.output) == ("timed_out", True)
    assert max(len(printed.output), len(answered.output)) < HEAD_BYTES + TAIL_BYTES + 100


def test_a_command_gets_its_params_as_values_and_none_of_the_nodes_secrets(node, tmp_path):
    shell = {
        "command": 'echo "$TICKWELL_PARAM_WHO|$GREETING|$PWD|$TZ|$(cat)"; env -u _ | cut -d= -f1',
        "env": {"GREETING": "hi ${{ params.who }}"},
        "cwd": str(tmp_path),
        "stdin": "fed",
    }
    first, *names = ended(start(save(shell=shell), who="$(touch x); y")).output.splitlines()

    assert first == f"$(touch x); y|hi $(touch x); y|{tmp_path}|Asia/Tokyo|fed"
    assert set(names) - {
        "PATH",
        "HOME",
        "USER",
        "LANG",
        "TZ",
        "PWD",
        "SHLVL",
        "GREETING",
        "PYTHONUNBUFFERED",
    } == {
        f"TICKWELL_{name}"
        for name in (
            "PARAM_WHO",
            "RUN_ID",
            "OUTPUT",
            "JOB",
            "SCHEDULED_FOR",
            "ATTEMPT",
            "IDEMPOTENCY_KEY",
        )
    }
    assert not list(tmp_path.glob("x"))


def test_a_command_fails_with_its_cause(node):
    def result(shell):
        run = outcome(shell=shell)
        return run.state, run.reason, run.code

    assert result("(exit 3) | cat") == ("failed", "exit code 3", 3)
    assert result({"command": "false | cat", "program": "sh"}) == ("succeeded", "", 0)
    assert result("kill -INT $$") == ("failed", "killed by signal 2 (Interrupt)", -signal.SIGINT)
    assert (
        result({"command": "true", "cwd": "/no/such"})[1] == "No such file or directory: /no/such"
    )
    assert outcome(shell=r"printf 'a\0b\377c'").output == "a\ufffdb\ufffdc"


@pytest.mark.parametrize("how", ["timed_out", "cancelled"])
def test_stopping_a_command_leaves_none_of_its_descendants(node, tmp_path, how):
    pids = tmp_path / "pids"
    command = f"""
        sleep 600 & echo $! >> {pids}
        (trap '' TERM; exec sleep 600) & echo $! >> {pids}
        (setsid sleep 600 & echo $! >> {pids})
        setsid env -i sleep 600 & echo $! >> {pids}
        echo started; wait
    """
    run = start(
        save(shell=command, timeout="2s" if how == "timed_out" else None, kill_after="500ms")
    )
    descendants = processes_in(pids, 4)
    if how == "cancelled":
        cancel(ADMIN, [run])

    assert (ended(run).state, ended(run).output) == (how, "started\n")
    wait_for(lambda: not any(process.is_running() for process in descendants), "none is left")


def test_a_command_that_leaves_a_child_behind_ends_at_once_and_leaves_no_zombie(node):
    run = outcome(shell="sleep 600 & echo $!; exit 0")

    assert run.state == "succeeded"
    wait_for(lambda: not psutil.pid_exists(int(run.output)), "the child is gone")


def test_each_of_a_thousand_instant_commands_has_its_output_and_exit_code(node):
    run_now(ADMIN, save_all(spec(f"{n}", shell=f"echo {n}; exit {n % 3}") for n in range(1000)))
    wait_for(lambda: not Run.objects.filter(finished_at=None).exists(), "all end", 60)

    assert set(Run.objects.values_list("job__name", "output", "code")) == {
        (f"{n}", f"{n}\n", n % 3) for n in range(1000)
    }


def test_output_is_shown_while_a_run_goes_on(node):
    run = start(save(shell="echo so far; sleep 600"))

    wait_for(Run.objects.filter(pk=run.pk, state="running", output="so far\n").exists, "output")


def test_a_function_is_called_and_all_it_prints_is_kept(node):
    def result(function, **more):
        run = outcome(python={"function": function, **more}, params={"who": "Zoë"})
        return run.state, run.reason, run.output

    greeting = {"args": ["${{ params.who }}"], "kwargs": {"punctuation": "!"}}
    assert result(f"{FUNCTIONS}.greet", **greeting) == (
        "succeeded",
        "",
        "hello Zoë\nto stderr\ndone!\n",
    )
    assert result(f"{FUNCTIONS}:greet_later")[2] == "awaited\n"
    assert result(f"{FUNCTIONS}.square_in_processes")[2] == "[4, 9]\n"
    assert "A_PASSWORD" not in result(f"{FUNCTIONS}.environment")[2]
    assert result("sys.exit", args=[2])[:2] == ("failed", "SystemExit: 2")
    assert result("no_such.thing")[:2] == (
        "failed",
        "ModuleNotFoundError: No module named 'no_such'",
    )
    state, reason, output = result(f"{FUNCTIONS}.divide")
    assert (state, reason) == ("failed", "ZeroDivisionError: division by zero")
    assert "return 1 / 0" in output
    assert "tickwell node" in result("django_q.tasks.async_task", args=["time.time"])[1]


def test_a_function_of_ones_own_project_runs_in_a_process_of_its_own(node, tmp_path):
    (tmp_path / "jobs.py").write_text("def report(days):\n    return f'{days} days'\n")
    python = {"function": "jobs.report", "kwargs": {"days": 7}, "cwd": str(tmp_path)}

    run = outcome(python=python | {"interpreter": sys.executable})

    assert (run.state, run.output) == ("succeeded", "7 days\n")


def test_a_function_that_times_out_is_killed_with_its_children(node, tmp_path):
    python = {"function": f"{FUNCTIONS}.spin_with_a_child", "args": [str(tmp_path / "pids")]}
    run = start(save(python=python, timeout="1s"))
    family = processes_in(tmp_path / "pids", 2)

    assert ended(run).state == "timed_out"
    wait_for(lambda: not any(map(is_running, family)), "both are gone")


def test_one_node_holds_500_calls_and_32_commands_while_every_worker_is_busy(node, target):
    sleeper = {"function": "time.sleep", "args": [600]}
    slow = run_now(ADMIN, save_all(spec(f"py{n}", python=sleeper) for n in range(5)))
    wait_for(lambda: Run.objects.filter(state="running").count() == 4, "the workers are busy")

    calls = [spec(f"call{n}", http=f"{target.url}/hold/{n}") for n in range(500)]
    run_now(ADMIN, save_all([*calls, *(spec(f"sh{n}", shell="sleep 600") for n in range(32))]))

    wait_for(lambda: len(target.calls) == 500, "every call is open")
    wait_for(lambda: len(named("sleep", node.family())) == 32, "every command runs")
    [waiting] = Run.objects.filter(state="waiting")
    assert waiting in slow
    cancel(ADMIN, [next(run for run in slow if run != waiting)])
    reaches(waiting, "running")


def test_quick_functions_claimed_ahead_are_given_back_when_the_workers_turn_slow(nodes):
    sleeper = {"function": "time.sleep", "args": [600]}
    early = [spec(f"early{n}", python="time.time", priority=9) for n in range(300)]
    slow = [spec(f"slow{n}", python=sleeper) for n in range(4)]
    # Not so quick that the other workers could end them all while a batch holds the slow ones.
    napper = {"function": "time.sleep", "args": [0.05]}
    late = [spec(f"late{n}", python=napper, priority=1) for n in range(50)]
    run_now(ADMIN, save_all([*early, *slow, *late]))
    nodes.start("a")

    def states():
        return Counter(Run.objects.values_list("state", flat=True))

    running = Run.objects.filter(state="running").values_list("job__name", flat=True)
    wait_for(lambda: set(running.all()) == {job.name for job in slow}, "it holds only the slow")
    assert states()["waiting"]
    nodes.start("b")

    wait_for(lambda: states() == {"succeeded": 350, "running": 4}, "another node takes them")


def test_a_call_that_is_stopped_hangs_up(node, target):
    assert outcome("a", http=f"{target.url}/until-hang-up", timeout="500ms").state == "timed_out"
    run = start(save("b", http=f"{target.url}/until-hang-up"))
    wait_for(lambda: len(target.calls) == 2, "the call arrives")

    cancel(ADMIN, [run])

    wait_for(lambda: len(target.hang_ups) == 2, "both connections are closed")


def test_a_call_that_gets_no_reply_is_not_sent_again(node, target):
    assert outcome("warm", http=target.url).state == "succeeded"

    assert outcome(http=f"{target.url}/drop").reason == "the server hung up before it had replied"
    assert len(target.calls_to("/drop")) == 1


def test_what_a_python_script_prints_is_seen_while_it_runs(node):
    script = "import time; print('half way'); time.sleep(600)"
    run = start(save(shell=f'{sys.executable} -c "{script}"'))

    wait_for(Run.objects.filter(pk=run.pk, output="half way\n").exists, "the print arrives", 10)

    cancel(ADMIN, [run])
    assert ended(run).state == "cancelled"
