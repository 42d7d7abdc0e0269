"""Looking at processes, any of which may end between one look and the next."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

TICKWELL = str(Path(sys.executable).with_name("tickwell"))


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def family_of(pid):
    """The process, and then all its descendants."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


def named(name, processes):
    """Those that are still running, and have this name."""
    found = []
    for process in filter(is_running, processes):
        with suppress(psutil.NoSuchProcess):
            if process.name() == name:
                found.append(process)
    return found


def signal_each(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
