from contextlib import contextmanager
from uuid import uuid4

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.cluster.database.loopback import proxy_to_test_database
from tests.rig.broker import SERVER, Broker, RabbitMQ
from tests.rig.nodes import Nodes
from tests.rig.target import Target


@pytest.fixture
def nodes(tickwell_env, tmp_path):
    """Starts nodes. An unexpected error in any of their threads fails the test."""
    started = Nodes(tickwell_env, tmp_path)
    yield started
    started.close()


@pytest.fixture
def target():
    server = Target()
    yield server
    server.close()


@pytest.fixture
def collector(tickwell_env):
    """The nodes that the test starts send their traces to it."""
    from tests.rig.traces import Collector

    server = Collector()
    tickwell_env.update(server.env)
    yield server
    server.close()


@pytest.fixture
def proxy(tickwell_env, pooler_port):
    """A node started with its `env` reaches the test database through it."""
    with proxy_to_test_database(pooler_port) as server:
        server.env = {"DATABASE_URL": server.url}
        yield server


@pytest.fixture(scope="session")
def rabbitmq():
    if not SERVER:
        pytest.skip("RabbitMQ is not installed (Debian: rabbitmq-server)")
    with RabbitMQ() as server:
        yield server


@pytest.fixture
def broker(rabbitmq, tickwell_env):
    """Queues and exchanges of the test's own, which the nodes that it starts use."""
    client = Broker(rabbitmq)
    tickwell_env.update(client.env)
    yield client
    client.close()


@pytest.fixture(scope="session")
def other_database(private_database):
    """Makes an empty database on the tests' server, for another program's tables."""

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
