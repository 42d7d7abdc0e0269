"""A thread with a database connection, for an event loop that must never wait for one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from cluster.database.deadlines import limit_waits

Arguments = TypeVarTuple("Arguments")
Answer = TypeVar("Answer")


class DatabaseThread:
    def __init__(self, name: str, timeout: float) -> None:
        self._thread = ThreadPoolExecutor(1, name, limit_waits, (timeout,))

    async def call(self, step: Callable[[*Arguments], Answer], *arguments: *Arguments) -> Answer:
        return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)
