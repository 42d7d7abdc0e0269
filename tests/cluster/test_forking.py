import subprocess
import sys

FORK_WHILE_A_THREAD_HOLDS_THE_LOCKS = """
import contextlib, os, signal, sys, threading
import django, pydantic.main
django.setup()
from cluster.forking import retire_shared_locks
from jobs.models import Job

retire_shared_locks()
held = threading.Event()

def hold():
    with pydantic.main._rebuild_lock, getattr(Job.spec, "lock", contextlib.nullcontext()):
        held.set()
        threading.Event().wait()

threading.Thread(target=hold, daemon=True).start()
held.wait()
if not os.fork():
    signal.alarm(10)
    definition = {"name": "a", "shell": {"command": "true"}, "triggers": [{"every": "1h"}]}
    print(Job(definition=definition).spec.key, flush=True)
    os._exit(0)
os.wait()
"""


def test_a_child_reads_a_job_whatever_its_parents_threads_were_doing():
    command = [sys.executable, "-c", FORK_WHILE_A_THREAD_HOLDS_THE_LOCKS]

    assert subprocess.check_output(command, text=True) == "default/a\n"
