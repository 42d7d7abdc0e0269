import json

import pytest

from jobs.exceptions import Invalid
from jobs.models import Run
from jobs.operations.running import cancel, run_now
from tests.rig.broker import free_ports
from tests.rig.jobs import ADMIN, ended, outcome, save, save_all, spec, start
from tests.rig.proxy import Proxy


def test_a_message_is_persistent_and_names_its_type_params_and_run(broker, nodes):
    exchange = f"{broker.queue}-events"
    queue = broker.listen(exchange, "REINDEX")
    nodes.start("a")
    message = {"exchange": exchange, "type": "REINDEX", "headers": {"shop": "${{ params.shop }}"}}

    run = ended(start(save("reindex", message=message, params={"full": True}), shop="ü"))

    [(properties, body)] = broker.take(queue)
    assert (run.state, run.command) == ("succeeded", f"REINDEX to {exchange}")
    assert json.loads(body) == {
        "type": "REINDEX",
        "params": {"full": True, "shop": "ü"},
        "run": {
            "id": run.pk,
            "key": str(run.slot),
            "attempt": 1,
            "job": "default/reindex",
            "scheduled_for": run.scheduled_for.isoformat(),
            "date": run.scheduled_for.date().isoformat(),
        },
    }
    assert (properties.delivery_mode, properties.content_type) == (2, "application/json")
    assert (properties.message_id, properties.headers["shop"]) == (str(run.slot), "ü")


def test_a_message_that_no_queue_takes_fails_alone(broker, nodes):
    exchange = f"{broker.queue}-events"
    queue = broker.listen(exchange, "GOOD")
    broker.listen(exchange, "FULL", **{"x-max-length": 0, "x-overflow": "reject-publish"})
    nodes.start("a")
    reasons = {
        (exchange, "GOOD"): "",
        (exchange, "OTHER"): "no queue takes a message with the routing key 'OTHER'",
        (exchange, "FULL"): "the broker did not take it: a queue is full or failing",
        ("nope", "GOOD"): "the broker refused it: NOT_FOUND - no exchange 'nope' in vhost '/'",
    }
    cases = [*reasons] * 75
    specs = [spec(f"j{n}", message={"exchange": e, "type": t}) for n, (e, t) in enumerate(cases)]

    runs = run_now(ADMIN, save_all(specs))

    assert [ended(run).reason for run in runs] == [
        reasons[cases[int(run.job.name[1:])]] for run in runs
    ]
    assert Run.objects.filter(state="succeeded").count() == len(broker.take(queue)) == 75


def test_a_message_in_doubt_is_not_sent_again_and_a_silent_broker_can_be_cancelled(broker, nodes):
    queue = broker.listen(f"{broker.queue}-events")
    proxy = Proxy(broker.server.port)
    url = broker.server.url.replace(f":{broker.server.port}", f":{proxy.port}")
    nodes.start("a", env={"TICKWELL_AMQP_URL": url})
    job = save(message={"routing_key": queue, "type": "T"})
    proxy.on(b"application/json", then="lose_reply")

    doubtful = ended(start(job))
    sent = ended(start(job))
    swallowed = proxy.on(b"application/json", then="swallow")
    stuck = start(job)
    assert swallowed.wait(20)
    cancel(ADMIN, [stuck])

    assert doubtful.reason.startswith("the broker went away before it confirmed, and may have it")
    assert (sent.state, ended(stuck).state) == ("succeeded", "cancelled")
    ids = [properties.message_id for properties, _ in broker.take(queue)]
    assert sorted(ids) == [str(doubtful.slot), str(sent.slot)]
    proxy.close()


def test_without_a_broker_the_run_says_so(nodes):
    message, [port] = {"exchange": "events", "type": "T"}, free_ports(1)
    nodes.start("unset")
    nodes.start("away", env={"TICKWELL_AMQP_URL": f"amqp://user:horse@127.0.0.1:{port}"})

    unset, away = (outcome(name, message=message, nodes=name) for name in ("unset", "away"))

    assert unset.reason == "TICKWELL_AMQP_URL is not set on this node"
    assert away.reason == f"the broker at 127.0.0.1:{port} can't be reached: Connection refused"


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ({"type": "T"}, "message.exchange: is required, unless routing_key"),
        ({"exchange": "e"}, "message.type: is required"),
        ({"exchange": "ü" * 128, "type": "T"}, "message.exchange: is longer than 255 bytes"),
    ],
)
def test_a_message_that_could_not_be_sent_is_refused_when_saved(message, problem):
    with pytest.raises(Invalid, match=problem):
        spec(message=message)
