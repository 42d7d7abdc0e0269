"""A PostgreSQL whose clock a test sets. Nodes keep the machine's, which must decide nothing."""

import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

from cluster.database import private
from cluster.database.launching import launch

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)


class Clock:
    def __init__(self, file):
        self.file = file
        self.set(time.time())

    def set(self, timestamp):
        """It runs on from there."""
        self.offset = round(timestamp - time.time())
        (draft := self.file.with_suffix(".draft")).write_text(f"{self.offset:+}")
        draft.chmod(0o644)
        draft.replace(self.file)


@contextmanager
def database_with_a_clock(home):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # The server may run as another user.
        clock = Clock(Path(folder, "clock"))
        env = {
            "LD_PRELOAD": str(LIBRARY),
            "FAKETIME_TIMESTAMP_FILE": str(clock.file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        database = private.PrivateDatabase(home)
        with patch.object(private, "launch", partial(launch, env=env)):
            database.start()
        try:
            yield database, clock
        finally:
            database.stop()
