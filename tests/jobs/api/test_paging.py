import pytest

from cluster.models import Event
from tests.rig.api import Caller

pytestmark = pytest.mark.django_db


def test_rows_added_meanwhile_do_not_shift_the_next_page():
    for number in range(5):
        Event.record("joined", f"node-{number}", "joined")
    viewer = Caller("viewer")
    first = viewer.get("events?limit=2").json()
    Event.record("joined", "late", "joined")
    second = viewer.get(f"events?limit=3&cursor={first['next']}").json()
    assert [event["node"][-1] for event in first["items"] + second["items"]] == list("43210")
    assert second["next"] is None


@pytest.mark.parametrize("query", ["cursor=x", "cursor=é.é", "limit=0", "limit=1001", "limit=a"])
def test_a_bad_cursor_or_limit_is_named(query):
    reply = Caller("viewer").get(f"events?{query}")
    assert reply.status_code == 422
    assert [error["field"] for error in reply.json()["errors"]] == [query.split("=")[0]]
