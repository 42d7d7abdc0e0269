import pytest

from tests.rig.engine import node


@pytest.fixture
def a(transactional_db):
    """A node's row, with no process."""
    return node("a")
