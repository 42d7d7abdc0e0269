"""Where a witness or a database server keeps everything, and what it remembers of its set-up."""

import json
import logging
import os
import secrets
import subprocess
from pathlib import Path
from typing import Any

from cluster.database.launching import give_to_server, make_server_folder, server_user, try_lock
from jobs.exceptions import Refusal

log = logging.getLogger(__name__)

FALLBACK_HOME = Path("/var/lib/tickwell")


class Folder:
    """`home/NAME` holds the data, and belongs to PostgreSQL's user.

    The saved options, the lock and the log are beside it, where that user can't change them.
    """

    def __init__(self, home: Path, name: str) -> None:
        self.home, self._entry = home, home / name
        self.log = home / f"{name}.log"
        self._note = home / f"{name}.json"

    @property
    def path(self) -> Path:
        return self._entry.resolve()

    @property
    def remembered(self) -> dict[str, Any]:
        return json.loads(self._note.read_text()) if self._note.exists() else {}

    def remember(self, **facts: object) -> None:
        draft = self._note.with_suffix(".draft")
        with draft.open("w") as file:
            print(json.dumps(self.remembered | facts), file=file, flush=True)
            os.fsync(file)
        draft.replace(self._note)

    def lock(self) -> None:
        """Keep every other `tickwell db` out of the folder until this process ends."""
        self.home.mkdir(mode=0o711, parents=True, exist_ok=True)
        if not try_lock(os.open(self._note.with_suffix(".lock"), os.O_CREAT | os.O_WRONLY, 0o600)):
            raise Refusal(
                f"Another `tickwell db` is using {self._entry}. "
                "Stop it, or set TICKWELL_HOME to another folder."
            )

    def create(self) -> None:
        if self._entry.exists():
            return
        if _server_can_enter(self.home):
            make_server_folder(self._entry)
            return
        # PostgreSQL's user can't enter `home`. pg_autoctl uses absolute paths, so the data must
        # really be elsewhere, with only a symlink to it here.
        FALLBACK_HOME.mkdir(exist_ok=True)
        FALLBACK_HOME.chmod(0o711)
        elsewhere = FALLBACK_HOME / f"{self._entry.name}-{secrets.token_hex(4)}"
        make_server_folder(elsewhere)
        self._entry.symlink_to(elsewhere)
        log.info("%s is closed to PostgreSQL's user, so the data is in %s.", self.home, elsewhere)

    def write(self, name: str, text: str) -> None:
        """Write a file anew, so that root follows no symlink that PostgreSQL's user has left."""
        path = self.path / name
        path.unlink(missing_ok=True)
        with os.fdopen(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "w") as file:
            give_to_server(file.fileno())
            file.write(text)


def _server_can_enter(folder: Path) -> bool:
    if os.geteuid() != 0:
        return True
    user = server_user()
    trial = ["test", "-x", str(folder)]
    return not subprocess.call(trial, user=user.pw_uid, group=user.pw_gid, extra_groups=[])
