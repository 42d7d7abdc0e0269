import pytest

from tests.rig.api import Caller

CALL = {"http": {"url": "http://127.0.0.1:1/"}}


@pytest.fixture
def api(db):
    return Caller()


def fields(reply):
    assert reply.status_code == 422, reply.text
    return [error["field"] for error in reply.json()["errors"]]
