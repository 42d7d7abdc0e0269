"""A database that is not UTF-8 is refused when new, and goes on working if 0.1.0 accepted it."""

import json

import pytest
from django.db import connection
from django.test import Client
from django.urls import reverse

from cluster.consumer.models import DeadLetter
from jobs.exceptions import Invalid
from jobs.models import AuditEntry, Job, Task
from jobs.operations.pausing import set_triggers_paused
from jobs.operations.results import report_result
from tests.cluster.consumer.conftest import order, reader
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, ended, reaches, save, start
from tests.rig.waiting import wait_for


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_migrate_refuses_a_new_database_and_leaves_it_empty(elsewhere, tickwell, encoding):
    elsewhere(encoding, migrated=False)
    refused = tickwell("migrate")
    assert refused.returncode == 1
    assert f"has the encoding {encoding}, and Tickwell needs UTF8" in refused.stderr
    assert not connection.introspection.table_names()


@pytest.mark.slow
def test_one_in_use_is_upgraded_and_its_runs_end_with_readable_text(
    elsewhere, tickwell, nodes, target
):
    elsewhere("LATIN1")
    upgrade = tickwell("migrate")
    assert (upgrade.returncode, "has the encoding LATIN1" in upgrade.stderr) == (0, True)
    node = nodes.start("a")

    prints = start(save("prints", shell=r"printf 'é \342\234\223 \"q\" \\u2713\n'; exit 1"))
    long = start(save("long", shell="seq 100000"))
    awaits = start(save("awaits", http=target.url, await_result=True))

    assert ended(prints, 10).output == 'é <U+2713> "q" \\u2713\n'
    assert "[... 523,359 bytes cut ...]" in ended(long).output
    wait_for(lambda: reaches(awaits, "running").awaits_until, "it awaits its result")
    assert report_result(ADMIN, awaits, False, "né ✗").reason == "né <U+2717>"
    assert "can't" not in node.log


def test_an_edit_with_text_that_it_lacks_is_refused_by_name(elsewhere):
    elsewhere("LATIN1")
    cause = "the database's encoding, LATIN1, can't store the character '✓'"
    with pytest.raises(Invalid, match=cause):
        save(shell="echo ✓")
    reply = Caller().put("jobs/default/job", {"shell": {"command": "echo ✓"}})
    assert (reply.status_code, reply.json()["detail"]) == (422, cause)
    stranger = Client(raise_request_exception=False)
    assert stranger.post(reverse("login"), {"username": "✓", "password": "x"}).text == cause
    assert not Job.objects.exists()

    job = save("job", {"every": "1h"}, shell="echo é")
    set_triggers_paused(ADMIN, list(job.triggers.all()), True)
    assert AuditEntry.objects.get(verb="paused").subject.startswith("the trigger '")


def test_messages_with_text_that_it_lacks_hold_up_no_others(elsewhere, broker, nodes):
    elsewhere("LATIN1")
    nodes.start("a")
    reader(broker, nodes)

    broker.send("schedule", json.dumps(order(name="✓"), ensure_ascii=False).encode())
    broker.send("unschedule", {"key": "✓"})
    broker.send("schedule", order(name="é"))

    assert wait_for(Task.objects.first, "the last is taken").name == "é"
    unschedule, schedule = wait_for(lambda: list(DeadLetter.objects.all()), "they are refused")
    assert "can't store the character '<U+2713>'" in schedule.cause
    assert '"name": "<U+2713>"' in schedule.body
    assert "key" in unschedule.body
    assert Task.objects.count() == 1
