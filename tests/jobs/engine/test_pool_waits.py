"""A missed slot names its pool if that is what kept it waiting."""

from datetime import timedelta

import pytest

from jobs.engine.sql import database_now
from jobs.models import Pool, Run
from jobs.operations.pools import save_pools
from tests.rig.engine import go_back, lead, node, take
from tests.rig.jobs import ADMIN, save, start

pytestmark = pytest.mark.django_db(transaction=True)


def fill_pool(worker):
    start(save("hog", pool="db"))
    assert take(worker, pool="db")


def wait_in_pool(threshold, fill_before, fill_after=False):
    worker = node()
    save_pools(ADMIN, {"db": 1})
    trigger = {"every": "5s", "misfire": "skip", "misfire_threshold": threshold}
    save("job", trigger, pool="db")
    lead()
    if fill_before:
        fill_pool(worker)
    go_back(seconds=60)
    if fill_after:
        fill_pool(worker)
    lead()
    return set(Run.objects.filter(state="missed").values_list("reason", flat=True))


@pytest.mark.parametrize("threshold", ["10s", "1h"])
def test_slots_that_a_full_pool_kept_back_name_it(threshold):
    assert wait_in_pool(threshold, True) == {"the pool db was full (misfire: skip)"}


@pytest.mark.parametrize("fill_after", [False, True])
def test_a_pool_that_had_room_during_an_outage_is_not_blamed(fill_after):
    reasons = wait_in_pool("10s", False, fill_after)
    assert reasons == {"no node could start it in time (misfire: skip)"}


@pytest.mark.parametrize(
    ("last_turn", "cause"),
    [(30, "the pool db starts only 1/m"), (3600, "no node could start it in time")],
)
def test_a_rate_is_named_only_while_it_has_no_turn_to_give(last_turn, cause):
    node()
    save_pools(ADMIN, {"db": {"rate": "1/m"}})
    save("job", {"every": "5s", "misfire": "skip", "misfire_threshold": "10s"}, pool="db")
    lead()
    go_back(seconds=20)
    Pool.objects.update(last_turn_at=database_now() - timedelta(seconds=last_turn))
    lead()
    reasons = set(Run.objects.filter(state="missed").values_list("reason", flat=True))
    assert reasons == {f"{cause} (misfire: skip)"}
