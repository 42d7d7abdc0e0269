"""Results that the database could not take, kept on disk so that they outlast the node."""

import asyncio
import logging
import os
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from django.conf import settings
from django.utils.crypto import salted_hmac
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from jobs.engine.results import Result
from jobs.models.secret import cluster_keys

log = logging.getLogger(__name__)


class Spool:
    def __init__(self) -> None:
        self._files: dict[Path, set[int]] = {}  # Each with the ids of its runs.

    def load(self) -> list[Result]:
        """Any node of this machine may record them: each names its owner, and counts only once."""
        results = []
        for path in [path for key in cluster_keys() for path in _folder(key).glob("*.json")]:
            try:
                found = TypeAdapter(list[Result]).validate_json(path.read_bytes())
            except FileNotFoundError:  # Another node has just recorded them.
                continue
            except (OSError, ValidationError) as error:
                log.warning("can't read the results in %s: %s", path, type(error).__name__)
                continue
            self._files[path] = {result.id for result in found}
            results += found
        return results

    def kept(self) -> set[int]:
        return set().union(*self._files.values())

    async def keep(self, results: Sequence[Result]) -> None:
        self._files[await asyncio.to_thread(_write, results)] = {result.id for result in results}

    def discard_all_but(self, run_ids: Set[int]) -> None:
        for path in [path for path, ids in self._files.items() if run_ids.isdisjoint(ids)]:
            del self._files[path]
            with suppress(OSError):  # One that stays is recorded again, which changes nothing.
                path.unlink()


def _folder(key: str | None = None) -> Path:
    """One for each cluster, since another's runs and nodes have the same numbers."""
    cluster = salted_hmac("tickwell.spool", "", key, algorithm="sha256").hexdigest()[:16]
    return Path(settings.TICKWELL_HOME, "results", cluster)


def _write(results: Sequence[Result]) -> Path:
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = _folder() / f"{uuid4()}.draft"
    try:
        with draft.open("wb") as file:
            file.write(to_json(results))
            file.flush()
            os.fsync(file)
        return draft.rename(draft.with_suffix(".json"))
    except OSError as error:  # Without the file's name, which is new at each try.
        raise OSError(error.errno, error.strerror, str(_folder())) from None
    finally:
        draft.unlink(missing_ok=True)
