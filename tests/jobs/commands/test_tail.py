import random
import signal
import subprocess
from contextlib import contextmanager

from jobs.actions.output import Output
from jobs.management.tail import OutputTail
from jobs.models import Run
from tests.rig.jobs import save, start
from tests.rig.processes import TICKWELL


@contextmanager
def waiting_for(job, env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([TICKWELL, "run", job, "--wait"], env=env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_wait_prints_the_output_while_the_job_runs(nodes, command_env, tmp_path):
    nodes.start("a")
    gate = tmp_path / "gate"
    save(shell=f"echo one; until [ -e {gate} ]; do sleep 0.05; done; echo two", timeout="20s")

    with waiting_for("job", command_env) as process:
        assert process.stdout.readline() == "one\n"
        gate.touch()

        assert process.stdout.read() == "two\n"
        assert process.wait() == 0


def test_wait_follows_retries_and_exits_as_the_last_attempt_does(nodes, cli):
    nodes.start("a")
    retried = {"retries": 1, "retry_delay": "100ms"}
    save("recovers", shell="echo $TICKWELL_ATTEMPT; [ $TICKWELL_ATTEMPT = 2 ]", **retried)
    save("fails", shell="exit 7", **retried)

    recovers, fails = cli("run", "recovers", "--wait"), cli("run", "fails", "--wait")

    assert (recovers.returncode, recovers.stdout) == (0, "1\n2\n")
    assert fails.returncode == 7
    assert "Attempt 2 is run" in fails.stderr


def test_wait_says_that_no_node_takes_the_run_and_ctrl_c_leaves_it(command_env):
    save()

    with waiting_for("job", command_env) as process:
        assert "is queued" in process.stderr.readline()
        assert "is waiting: no node has taken it" in process.stderr.readline()
        process.send_signal(signal.SIGINT)

        assert "tickwell cancel" in process.stderr.read()
        assert process.wait() == 130
    assert Run.objects.get().state == "waiting"


def test_wait_gives_the_reason_that_the_pages_give(command_env):
    start(save())

    with waiting_for("job", command_env) as process:
        process.stderr.readline()

        assert "is waiting: behind an earlier run of its job" in process.stderr.readline()


def test_a_long_output_is_streamed_whole_if_it_is_read_often_enough():
    chance, output, stream = random.Random(1), Output(), OutputTail()
    written = "".join(f"line {n}\n" for n in range(50_000)).encode()
    shown = ""
    while output.size < len(written):
        output.write(written[output.size :][: chance.choice([0, 1, 900, 40_000])])
        shown += stream.unseen_part(output.text(), ended=False)

    assert shown == written.decode()


def test_what_was_cut_between_two_readings_is_marked():
    output, stream = Output(), OutputTail()
    output.write(b"a" * 70_000)
    stream.unseen_part(output.text(), ended=False)
    output.write(b"b" * 50_000)

    assert stream.unseen_part(output.text(), ended=True) == "\n[… 848 bytes cut …]\n" + "b" * 49_152


def test_half_of_a_character_waits_for_the_rest():
    output, stream, shown = Output(), OutputTail(), ""
    for byte in "é😀\r\n".encode():
        output.write(bytes([byte]))
        shown += stream.unseen_part(output.text(), ended=False)

    assert shown == "é😀\r\n"
