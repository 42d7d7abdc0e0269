"""The main thread of control and of housekeeping, which never waits for the database."""

import os
import threading
import time
from collections.abc import Callable, Sequence

from cluster.models import Node
from cluster.node.shared_state import Part, SharedState


def run_threads(
    part: Part,
    node: Node,
    shared: SharedState,
    loops: Sequence[Callable[[], None]],
    until: Callable[[], bool],
) -> None:
    """Start each loop in a thread, and answer the supervisor's watchdog until told to end."""
    threads = [threading.Thread(target=loop, daemon=True) for loop in loops]
    for thread in threads:
        thread.start()
    while not until():
        # Outside Linux, nothing else tells a process that its parent has died.
        if os.getppid() != node.pid:
            os._exit(1)
        if not (all(thread.is_alive() for thread in threads) or until()):
            os._exit(1)
        shared.pulse(part)
        time.sleep(0.02 if shared.is_stopping else 0.25)
