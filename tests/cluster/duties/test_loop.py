"""Which node does a duty."""

import time

import pytest

from cluster.database.deadlines import waits_limited_to
from cluster.duties.loop import HELP_AFTER_SECONDS, Duties
from cluster.duties.snapshot import take_snapshot
from cluster.models import Leadership
from cluster.node.shared_state import SharedState
from jobs.models import Run
from tests.rig.engine import node
from tests.rig.jobs import EVERY_SECOND, save

pytestmark = pytest.mark.django_db(transaction=True)


def plans(duties):
    """Whether one pass does."""
    duties.peers = take_snapshot()
    [duties.me] = [peer for peer in duties.peers if peer.id == duties.node.pk]
    with waits_limited_to(None):
        duties._do_duties()
    return Run.objects.exists()


@pytest.mark.parametrize(
    ("fields", "helps"), [({}, True), ({"role": "worker"}, False), ({"backup": True}, False)]
)
def test_a_new_trigger_is_left_to_the_leader_until_that_proves_slow(monkeypatch, fields, helps):
    Leadership.objects.update_or_create(pk=1, defaults={"holder": node("leader")})
    duties, monotonic = Duties(node(**fields), SharedState.create()), time.monotonic
    save("tick", EVERY_SECOND)

    assert not plans(duties)

    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + HELP_AFTER_SECONDS)
    assert plans(duties) == helps
