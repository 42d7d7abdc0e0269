"""Runs the examples of docs/services.md as they are written."""

import json
import re
import socket
import subprocess
import sys

import pytest

from cluster.consumer.models import Inbox
from jobs.models import Job, Task
from jobs.operations.secrets import set_secret
from tests.rig.api import new_token
from tests.rig.broker import free_ports
from tests.rig.jobs import ADMIN, ended, outcome, start
from tests.rig.nodes import ROOT
from tests.rig.processes import TICKWELL
from tests.rig.waiting import wait_for

PAGE = (ROOT / "docs/services.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def serve(tickwell_env):
    started = []

    def listening(command, env):
        [port] = free_ports(1)
        started.append(subprocess.Popen([*command, str(port)], env=tickwell_env | env))

        def answers():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(answers, "it listens", 60)
        return f"http://127.0.0.1:{port}"

    yield listening
    for process in started:
        process.terminate()
        process.wait()


@pytest.fixture
def service_env(serve):
    url = serve([TICKWELL, "web", "--workers", "1", "--port"], {})
    return {"TICKWELL_URL": url, "TICKWELL_TOKEN": new_token("editor"), "no_proxy": "*"}


def test_a_task_is_scheduled_and_cancelled_with_curl(service_env, tickwell_env):
    [script] = examples("sh")

    subprocess.run(["bash", "-ec", script], env=tickwell_env | service_env, check=True)

    task = Task.objects.get()
    assert (str(task), task.outcome) == ("shop/orders/1042", "cancelled")


def test_the_receiver_runs_only_what_it_lists_and_reports(serve, service_env, nodes, tickwell):
    receiver = [sys.executable, ROOT / "docs/examples/receiver.py"]
    url = serve(receiver, service_env | {"RECEIVER_TOKEN": "open-sesame"})
    set_secret(ADMIN, "BILLING", "open-sesame")
    file = examples("yaml")[0].replace("http://127.0.0.1:6060", url)
    assert tickwell("apply", "-", input=file).returncode == 0
    nodes.start("a")
    job = Job.objects.get()

    def reason(name, **changes):
        call = job.definition["remote_method"] | changes
        return outcome(name, remote_method=call, await_result=True).reason

    run = ended(start(job))
    assert (run.state, run.output) == ("succeeded", "sent 3 invoices")
    assert reason("failing", method="closeBooks") == "the ledger is locked"
    assert reason("unlisted", method="send_invoices") == "HTTP 404 Not Found"
    assert reason("stranger", headers={}) == "HTTP 401 Unauthorized"


def test_messages_go_both_ways(broker, nodes, tickwell, tickwell_env):
    queue = broker.listen("triggeredJobEvent", "REINDEX")
    assert tickwell("apply", "-", input=examples("yaml")[1]).returncode == 0
    nodes.start("a", env={"TICKWELL_AMQP_QUEUE": ""})
    wait_for(Inbox.objects.exists, "the queue is read")

    subprocess.run([sys.executable, "-c", examples("python")[0]], env=tickwell_env, check=True)
    assert ended(start(Job.objects.get())).state == "succeeded"

    wait_for(Task.objects.filter(key="sale", outcome="cancelled").exists, "it is unscheduled")
    sent, shown = json.loads(broker.take(queue)[0][1]), json.loads(examples("json")[0])
    assert sent | {"run": [*sent["run"]]} == shown | {"run": [*shown["run"]]}
