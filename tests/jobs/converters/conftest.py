from contextlib import contextmanager
from uuid import uuid4

import psycopg
import pytest
from psycopg.conninfo import make_conninfo


@pytest.fixture(scope="session")
def other_database(private_database):
    """Makes an empty database on the tests' server, for another scheduler's tables."""

    @contextmanager
    def create():
        name = f"source_{uuid4().hex}"
        with psycopg.connect(private_database.url, autocommit=True) as server:
            server.execute(f"CREATE DATABASE {name}")
            yield make_conninfo(private_database.url, dbname=name)
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")

    return create
