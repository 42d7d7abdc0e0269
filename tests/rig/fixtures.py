import pytest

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
