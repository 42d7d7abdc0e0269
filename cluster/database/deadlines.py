from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from django.db import connection

from cluster.database.base import DatabaseWrapper


def limit_waits(seconds: float | None) -> None:
    """Give each round trip of this thread's connection, and of its successors, a deadline.

    Past it, the connection is closed and the call raises OperationalError. A commit that ends
    this way may still have happened.
    """
    cast(DatabaseWrapper, connection).limit_waits(seconds)


@contextmanager
def waits_limited_to(seconds: float) -> Iterator[None]:
    usual = cast(DatabaseWrapper, connection).timeout
    limit_waits(seconds)
    try:
        yield
    finally:
        limit_waits(usual)
