import pytest

from tests.rig import engine
from tests.rig.alerts import Mailbox


@pytest.fixture
def node(transactional_db):
    return engine.node()


@pytest.fixture
def mailbox():
    server = Mailbox()
    yield server
    server.close()
