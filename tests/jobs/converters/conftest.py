from contextlib import contextmanager
from uuid import uuid4

import psycopg
import pytest
from psycopg.conninfo import make_conninfo


@pytest.fixture(scope="session")
def other_database(private_database):
    """Makes an empty database on the tests' server, for another scheduler's tables."""

    def execute(statement):  # On a new connection each time, as a test may restart the server.
        with psycopg.connect(private_database.url, autocommit=True) as server:
            server.execute(statement)

    @contextmanager
    def create():
        name = f"source_{uuid4().hex}"
        execute(f"CREATE DATABASE {name}")
        yield make_conninfo(private_database.url, dbname=name)
        execute(f"DROP DATABASE {name} WITH (FORCE)")

    return create
