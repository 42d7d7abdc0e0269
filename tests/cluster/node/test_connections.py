"""Counted on the server, so this file is not among those that run through PgBouncer."""

from django.db import connection

from jobs.models import Run
from tests.rig.jobs import EVERY_SECOND, save
from tests.rig.waiting import wait_for


def test_a_node_that_does_not_lead_keeps_four_connections(nodes, target):
    assert nodes.start("a", "--role", "scheduler") is nodes.leader()
    nodes.start("b", env={"DATABASE_URL": nodes.env["DATABASE_URL"] + "&application_name=b"})
    save("tick", EVERY_SECOND, http=target.url)
    wait_for(lambda: Run.objects.filter(state="succeeded").count() > 1, "runs are recorded")

    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'b'")
        assert cursor.fetchone() == (4,)
