"""Starting an app's worker: the dispatcher asks, and the sentinel forks it and supervises it.

The dispatcher sends three descriptors: a file that says what to run, the worker's end of its
socket, and the pipe for its output. The new process writes its id to the socket, and then becomes
the app's interpreter. That reads the worker's source from the same file, so Tickwell need not be
installed there.
"""

import asyncio
import json
import os
import signal
import socket
from contextlib import ExitStack
from importlib.resources import files
from tempfile import TemporaryFile
from typing import NamedTuple

from cluster.node import process_tree
from cluster.node.children import Child, fork
from cluster.runner.python_workers.worker import Worker
from jobs.actions import worker
from jobs.actions.attempt import WorkerDied

# Each after those that it imports. Read now, so that an upgrade under a node changes none of them.
MODULES = ("calling", "process_state", "session", "code_watch", "targets", "app")
SOURCES = {name: (files(worker) / f"{name}.py").read_text(encoding="utf-8") for name in MODULES}
BOOTSTRAP = """import sys
sys.path[:] = filter(None, sys.path)
if sys.version_info < (3, 10): sys.exit("an app needs Python 3.10 or later")
import json, types
with open(int(sys.argv[2])) as file: given = json.load(file)
for name, source in {"": "", **given["sources"]}.items():
    name = ("tickwell_worker." + name).strip(".")
    module = sys.modules[name] = types.ModuleType(name)
    module.__package__ = "tickwell_worker"
    exec(compile(source, "<" + name + ">", "exec"), vars(module))
socket, sys.argv[1:] = int(sys.argv[3]), []
module.main(socket, given["cwd"])
"""


class Launch(NamedTuple):
    app: str
    interpreter: str
    cwd: str
    env: dict[str, str]


def become_a_worker(output: int) -> None:
    os.setsid()  # What a job starts can then be told from the rest of the node.
    process_tree.adopt_orphans()  # So that it knows of every process that a job leaves.
    for number in (1, 2):
        os.dup2(output, number)
    os.close(output)


async def ask_for_worker(sentinel: socket.socket, launch: Launch) -> Worker:
    """The dispatcher's part."""
    with ExitStack() as ours:
        with ExitStack() as theirs:
            connection, other_end = socket.socketpair()
            ours.enter_context(connection)
            theirs.enter_context(other_end)
            reading, writing = os.pipe()
            ours.callback(os.close, reading)
            theirs.callback(os.close, writing)
            file = theirs.enter_context(TemporaryFile("w+"))
            json.dump(launch._asdict() | {"sources": SOURCES}, file)
            file.seek(0)
            sent = [file.fileno(), other_end.fileno(), writing]
            await asyncio.to_thread(socket.send_fds, sentinel, [b"worker"], sent)
        connection.setblocking(False)
        if not (pid := await asyncio.get_running_loop().sock_recv(connection, 32)):
            raise WorkerDied
        ours.pop_all()
    return Worker(int(pid), connection.detach(), reading)


def spawn_as_asked(dispatcher: socket.socket) -> Child | None:
    """The sentinel's part. The dispatcher asks for another when it wants one, so none restarts."""
    _, descriptors, *_ = socket.recv_fds(dispatcher, 32, 3)
    parent = os.getpid()
    try:
        process = fork(lambda: _become_the_interpreter(parent, *descriptors))
    except OSError:  # The dispatcher sees the socket close.
        return None
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    return Child("An app's worker", lambda: process, process, is_wanted=lambda: False)


def _become_the_interpreter(parent: int, file: int, connection: int, output: int) -> None:
    process_tree.die_with_parent(signal.SIGKILL, parent)
    become_a_worker(output)
    os.write(connection, str(os.getpid()).encode())
    given = json.loads(os.pread(file, os.fstat(file).st_size, 0))
    program, name = given["interpreter"], f"tw:app:{given['app']}"
    for descriptor in (file, connection):
        os.set_inheritable(descriptor, True)
    # A service manager signals the whole node. That waits for the worker's own handler.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        os.chdir(given["cwd"])
        arguments = [program, "-u", "-c", BOOTSTRAP, name, str(file), str(connection)]
        os.execve(program, arguments, given["env"])
    except OSError as error:
        os.write(2, f"{error.strerror}: {error.filename or program}\n".encode())
        os._exit(1)
