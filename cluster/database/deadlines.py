from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from django.db import connection

from cluster.database.base import DatabaseWrapper


def limit_waits(seconds: float | None) -> None:
    """Give each round trip of this thread's connection, and of its successors, a deadline.

    Past it, the connection is closed and the call raises OperationalError. A commit that ends
    this way may still have happened. The server is told to give up on a statement a little sooner.
    """
    cast(DatabaseWrapper, connection).limit_waits(seconds)


@contextmanager
def lock_waits_limited_to(seconds: float) -> Iterator[None]:
    wrapper = cast(DatabaseWrapper, connection)
    usual, wrapper.lock_timeout = wrapper.lock_timeout, seconds
    try:
        yield
    finally:
        wrapper.lock_timeout = usual


@contextmanager
def no_keepalives() -> Iterator[None]:
    """A transaction that begins in here is ended if it falls silent, however busy its process."""
    wrapper = cast(DatabaseWrapper, connection)
    usual, wrapper.sends_keepalives = wrapper.sends_keepalives, False
    try:
        yield
    finally:
        wrapper.sends_keepalives = usual


@contextmanager
def waits_limited_to(seconds: float) -> Iterator[None]:
    usual = cast(DatabaseWrapper, connection).timeout
    limit_waits(seconds)
    try:
        yield
    finally:
        limit_waits(usual)
