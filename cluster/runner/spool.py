"""Results that the database could not take, kept on disk so that they outlast the node."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from django.conf import settings
from django.utils.crypto import salted_hmac
from pydantic import TypeAdapter
from pydantic_core import to_json

from jobs.engine.finishing import Result
from jobs.models.secret import cluster_keys


class Spool:
    def __init__(self) -> None:
        self._files: list[Path] = []

    def load(self) -> list[Result]:
        """Any node of this machine may record them: each names its owner, and counts only once."""
        results = []
        for path in [path for key in cluster_keys() for path in _folder(key).glob("*.json")]:
            with suppress(FileNotFoundError):
                results += TypeAdapter(list[Result]).validate_json(path.read_bytes())
                self._files.append(path)
        return results

    async def keep(self, results: Sequence[Result]) -> None:
        self._files.append(await asyncio.to_thread(_write, results))

    def clear(self) -> None:
        """Remove what was loaded or kept here."""
        while self._files:
            self._files.pop().unlink(missing_ok=True)


def _folder(key: str | None = None) -> Path:
    """One for each cluster, since another's runs and nodes have the same numbers."""
    cluster = salted_hmac("tickwell.spool", "", key, algorithm="sha256").hexdigest()[:16]
    return Path(settings.TICKWELL_HOME, "results", cluster)


def _write(results: Sequence[Result]) -> Path:
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = _folder() / f"{uuid4()}.draft"
    with draft.open("wb") as file:
        file.write(to_json(results))
        file.flush()
        os.fsync(file)
    return draft.rename(draft.with_suffix(".json"))
