import pytest
from django.db import connection

from cluster.restores import origin
from cluster.restores.pausing import pause_if_copy
from tests.rig.engine import node


def rewrite_origin():
    """What a restore does to the table: the same values, written by another transaction."""
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE {origin.TABLE} SET written_by = written_by")


def restored():
    rewrite_origin()
    assert pause_if_copy()


@pytest.fixture
def a(transactional_db):
    """A node's row, with no process."""
    yield node("a")
    origin.make_original()  # No model has the table, so nothing else resets it.
