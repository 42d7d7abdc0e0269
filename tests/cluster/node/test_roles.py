"""A main scheduler, a backup one, and workers."""

from cluster.models import Event, Leadership
from jobs.models import Run
from tests.rig.engine import node
from tests.rig.jobs import EVERY_SECOND, in_seconds, save
from tests.rig.leases import killed_unnoticed
from tests.rig.nodes import QUICK
from tests.rig.waiting import wait_for


def test_the_backup_leads_only_while_the_main_is_away_and_no_slot_waits_for_it(nodes, target):
    main = nodes.start("main", "--role", "scheduler", env=QUICK)
    backup = nodes.start("backup", "--role", "scheduler", "--backup", env=QUICK)
    nodes.start("worker", "--role", "worker", env=QUICK)
    assert nodes.leader() is main
    first = in_seconds(1)
    save("tick", EVERY_SECOND | {"starts_at": first}, http=target.url)
    wait_for(lambda: target.calls, "it fires")

    with killed_unnoticed(main):
        called = len(target.calls)
        wait_for(lambda: len(target.calls) >= called + 2, "slots fire with no one planning")
    wait_for(lambda: nodes.leader() is backup, "the backup leads")
    returned = nodes.start("main", "--role", "scheduler", env=QUICK)
    assert nodes.leader() is backup
    wait_for(lambda: nodes.leader() is returned, "the main leads again")

    planned = Run.objects.count()
    wait_for(lambda: Run.objects.count() > planned, "the main plans")
    calls = list(target.calls)
    assert [call.slot - first.timestamp() for call in calls] == list(range(len(calls)))
    assert set(Run.objects.values_list("cause", flat=True)) == {"clock"}
    assert set(Run.objects.exclude(node="").values_list("node", flat=True)) == {"worker"}
    took = Event.objects.filter(kind="took_lead").order_by("pk")
    assert [event.node for event in took] == ["main", "backup", "main"]


def test_a_node_that_does_not_lead_plans_what_the_leader_is_behind_with(nodes, target):
    leader = node("slow")  # It holds the lead, and never plans.
    Leadership.objects.update_or_create(pk=1, defaults={"holder": leader})
    nodes.start("a")

    save("tick", EVERY_SECOND, http=target.url)

    wait_for(lambda: target.calls, "it fires")
    assert Leadership.objects.get().holder == leader
