"""`python -m tests.rig.worker SOCKET` is a Python worker with no node. It can call `behave`."""

import os
import signal
import socket
import sys
import time

from jobs.actions.worker import session as session_module
from jobs.actions.worker.session import Session

LONG = "x" * 70_000  # More than a pipe holds.


def behave(kind, number, log):
    with open(log, "a") as file:  # noqa: PTH123
        file.write(f"{number}\n")
    print("" if kind == "silent" else number, end="")
    match kind:
        case "fails":
            sys.exit(number)
        case "returns":
            return {"n": number}
        case "returns much":
            return {"n": number, "more": LONG[:5000]}
        case "prints much":
            print(LONG, end="")
        case "slow":
            time.sleep(0.018 + number % 5 / 1000)  # On either side of a batch's deadline.
        case "changes":
            os.umask(0o111)
        case "sets the clock back":
            session_module.monotonic = lambda: time.monotonic() - 3600
        case "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hangs":
            time.sleep(600)
    return None


if __name__ == "__main__":
    session = Session(socket.socket(fileno=int(sys.argv[1])))
    while request := session.next_request():
        session.report(*session.call(request))
