import pytest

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
