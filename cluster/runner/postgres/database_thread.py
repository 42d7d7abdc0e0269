"""A thread with a database connection, for an event loop that must never wait for one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from psycopg.errors import DeadlockDetected, LockNotAvailable, QueryCanceled

from cluster.database.deadlines import limit_waits
from cluster.database.statements import OUTAGES
from cluster.runner.store import Unavailable

Arguments = TypeVarTuple("Arguments")
Answer = TypeVar("Answer")


class DatabaseThread:
    def __init__(self, name: str, timeout: float) -> None:
        self._thread = ThreadPoolExecutor(1, name, limit_waits, (timeout,))
        self.calls = 0  # Under way, or waiting.

    async def call(self, step: Callable[[*Arguments], Answer], *arguments: *Arguments) -> Answer:
        self.calls += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)
        except OUTAGES as error:
            if is_contention(error):
                raise
            raise Unavailable(str(error)) from error
        finally:
            self.calls -= 1


def is_contention(error: Exception) -> bool:
    """The database is there, and gave this statement up. Another, or a smaller one, may work."""
    return isinstance(error.__cause__, LockNotAvailable | DeadlockDetected | QueryCanceled)
