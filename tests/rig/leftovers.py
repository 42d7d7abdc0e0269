"""Python jobs that leave something changed in their process, and one that looks for it."""

# The streams must be looked up at the call.
# ruff: noqa: PLW0108

import asyncio
import decimal
import faulthandler
import gc
import io
import json
import locale
import logging
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings

CHATTER = "while :; do echo chatter; sleep 0.01; done"


def chatter():
    while True:
        print("chatter")
        time.sleep(0.01)


def move_to_tokyo():
    os.environ["TZ"] = "Asia/Tokyo"
    time.tzset()
    del os.environ["TZ"]


CHANGES = {
    "closed stdout": lambda: sys.stdout.close(),
    "closed stderr": lambda: sys.stderr.close(),
    "closed stdin": lambda: sys.stdin.close(),
    "replaced stdout": lambda: setattr(sys, "stdout", io.StringIO()),
    "no stdout": lambda: setattr(sys, "stdout", None),
    "detached stdout": lambda: sys.stdout.detach(),
    "stdout in ASCII": lambda: sys.stdout.reconfigure(encoding="ascii"),
    "closed descriptor": lambda: os.close(1),
    "redirected descriptor": lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2),
    "other input": lambda: os.dup2(os.open(__file__, os.O_RDONLY), 0),
    "descriptor that does not block": lambda: os.set_blocking(1, False),
    "folder": lambda: os.chdir("/"),
    "alarm": lambda: signal.alarm(600),
    "timer": lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 600),
    "watchdog": lambda: faulthandler.dump_traceback_later(0.05, repeat=True),
    "handler": lambda: signal.signal(signal.SIGUSR1, signal.SIG_IGN),
    "mask": lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2]),
    "umask": lambda: os.umask(0o777),
    "limit": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)),
    "priority": lambda: os.nice(1),
    "thread": lambda: threading.Thread(target=chatter).start(),
    "child": lambda: subprocess.Popen(CHATTER, shell=True),
    "orphan": lambda: os.system(f"({CHATTER}) &"),
    "log handler": lambda: logging.getLogger("look").addHandler(logging.StreamHandler()),
    "log level": lambda: logging.getLogger().setLevel(logging.ERROR),
    "log format": lambda: logging.root.handlers[0].setFormatter(logging.Formatter()),
    "no logging": logging.disable,
    "path": lambda: sys.path.insert(0, "/nowhere"),
    "arguments": lambda: sys.argv.append("--force"),
    "event loop": lambda: asyncio.run(asyncio.sleep(0)),
    "closed event loop": lambda: asyncio.get_event_loop().close(),
    "zone": move_to_tokyo,
    "locale": lambda: locale.setlocale(locale.LC_TIME, "C.UTF-8"),
    "socket timeout": lambda: socket.setdefaulttimeout(1),
    "recursion limit": lambda: sys.setrecursionlimit(200),
    "no collection": gc.disable,
    "strict warnings": lambda: warnings.simplefilter("error"),
    "precision": lambda: setattr(decimal.getcontext(), "prec", 2),
    "seed": lambda: random.seed(1),
    "temporary folder": lambda: setattr(tempfile, "tempdir", "/nowhere"),
}


def change(name):
    CHANGES[name]()
    return "changed"


def look():
    """Prints all that those changes would show in."""
    print("to stdout ✓")
    print("to stderr", file=sys.stderr)
    os.write(1, b"to 1\n"), os.write(2, b"to 2\n")
    logging.getLogger("look").warning("logged")
    asyncio.get_event_loop().run_until_complete(asyncio.sleep(0.1))  # Time enough for chatter.
    os.umask(umask := os.umask(0))
    seen = {
        "input": [sys.stdin.read(), os.read(0, 10)],
        "blocks": os.get_blocking(1),
        "folder": os.getcwd(),  # noqa: PTH109
        "timers": [signal.getitimer(which) for which in range(3)],
        "signals": [signal.getsignal(signal.SIGUSR1), signal.pthread_sigmask(signal.SIG_BLOCK, [])],
        "umask": umask,
        "limits": [resource.getrlimit(resource.RLIMIT_NOFILE), os.nice(0), sys.getrecursionlimit()],
        "sys": [sys.path, sys.argv, gc.isenabled(), socket.getdefaulttimeout()],
        "place": [time.tzname, locale.setlocale(locale.LC_ALL), tempfile.gettempdir()],
        "strict": warnings.filters[0][0] == "error",
        "numbers": [decimal.Decimal(1) / 3, random.random() == random.Random(1).random()],
    }
    return json.dumps(seen, default=str)


def fail_with_stdout_closed():
    sys.stdout.close(), sys.stderr.close()
    raise ValueError("the cause")


def fork_and_exit():
    if not (child := os.fork()):
        sys.exit(0)
    return os.waitpid(child, 0)[1]


def terminate_new_forks():
    """As a `multiprocessing` pool does to a process that it turns out not to need."""
    codes = set()
    for _ in range(20):
        if not (child := os.fork()):
            time.sleep(0.5)
            os._exit(0)
        os.kill(child, signal.SIGTERM)
        codes.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return codes


def print_and_wait():
    print("so far", end="")
    time.sleep(600)
