"""Real nodes: each slot once, never early, spread out, whichever node dies."""

from collections import Counter

from cluster.models import Event
from jobs.models import Run
from tests.rig.jobs import EVERY_SECOND, history, in_seconds, reaches, save, save_all, spec, start
from tests.rig.leases import killed_unnoticed
from tests.rig.waiting import wait_for


def test_three_nodes_fire_each_slot_exactly_once_and_never_early(nodes, target):
    nodes.start_all("a", "b", "c")
    first = in_seconds(4)  # Time for every node to find the runs, also where no hint arrives.
    trigger = EVERY_SECOND | {"starts_at": first, "max_runs": 3}
    save_all(spec(f"j{n}", trigger, http=f"{target.url}/{n}", overlap="allow") for n in range(200))

    wait_for(lambda: Run.objects.filter(state="succeeded").count() == 600, "every slot is run")

    slots = [first.timestamp() + second for second in range(3)]
    expected = {(f"/{n}", slot): 1 for n in range(200) for slot in slots}
    assert Counter((call.path, call.slot) for call in target.calls) == expected
    assert all(call.at >= call.slot for call in target.calls)
    assert len({call.headers["idempotency-key"] for call in target.calls}) == 600
    assert Run.objects.count() == 600
    assert set(Run.objects.values_list("node", flat=True)) == {"a", "b", "c"}


def test_one_job_due_every_second_is_spread_over_three_nodes(nodes, target):
    nodes.start_all("a", "b", "c")
    trigger = EVERY_SECOND | {"starts_at": in_seconds(1), "max_runs": 15}
    job = save("tick", trigger, http=target.url)

    wait_for(lambda: len(history(job, state="succeeded")) == 15, "every slot is run", 30)

    shares = Counter(run.node for run in history(job))
    assert shares.keys() == {"a", "b", "c"}
    assert min(shares.values()) >= 0.2 * 15


def test_slots_fire_without_waiting_for_a_dead_leader_and_its_runs_are_settled(nodes, target):
    leader = nodes.start("a", "--calls", 2)  # The held calls fill it, so the kill loses no other.
    recovered = save("recovered", http=f"{target.url}/hold/recovered", recover=True)
    lost = save("lost", http=f"{target.url}/hold/lost")
    held = [reaches(start(job), "running") for job in (recovered, lost)]
    nodes.start_all("b", "c")
    assert nodes.leader() is leader
    first = in_seconds(1)
    # Long enough that the next leader has to plan the last of them.
    trigger = EVERY_SECOND | {"starts_at": first, "max_runs": 20}
    save_all(spec(f"tick{n}", trigger, http=f"{target.url}/tick/{n}") for n in range(6))
    wait_for(lambda: Run.objects.filter(state="succeeded").count() >= 6, "the first slots end")

    with killed_unnoticed(leader):
        # A job's slots prefer each node in turn, so these include some that prefer the dead one.
        three_more = len(target.calls_to("/tick")) + 3 * 6
        wait_for(lambda: len(target.calls_to("/tick")) >= three_more, "slots go on firing")
        assert nodes.leader() is leader

    wait_for(lambda: len(target.calls_to("/tick")) == 120, "every slot is called", 30)
    assert set(Run.objects.exclude(trigger=None).values_list("cause", flat=True)) == {"clock"}
    assert len({(call.path, call.slot) for call in target.calls_to("/tick")}) == 120
    assert [(run.state, run.node, run.reason) for run in history(lost)] == [
        ("lost", "a", "its node died")
    ]
    original, again = history(recovered)
    assert (original.pk, original.state) == (held[0].pk, "lost")
    assert (again.state, again.attempt, again.cause) == ("running", 2, "recovery")
    assert again.node in ("b", "c")
    assert original.finished_at == leader.row.expires_at
    assert again.due_at <= Event.objects.get(kind="runs_lost").at  # It has no delay to wait out.
    one, two = target.calls_to("/hold/recovered")
    assert one.headers["idempotency-key"] == two.headers["idempotency-key"]
    successor = nodes.leader()
    about_the_lead = Event.objects.filter(kind__endswith="lead").order_by("pk")
    assert [(event.kind, event.node) for event in about_the_lead] == [
        ("took_lead", "a"),
        ("lost_lead", "a"),
        ("took_lead", successor.name),
    ]
    assert f"{successor.name} took the lead" in successor.log
    assert leader.row.state == "dead"
