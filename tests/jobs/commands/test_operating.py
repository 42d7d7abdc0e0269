import pytest
from django.core.management import CommandError

from jobs.exceptions import Refusal
from jobs.models import Pause, Run, Trigger
from tests.rig.jobs import save

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("target", "active"),
    [
        (["g/a"], [False, False, True, True]),
        (["g/a", "--trigger", 2], [True, False, True, True]),
        (["--group", "g"], [False, False, False, True]),
        (["--all"], [False, False, False, False]),
    ],
)
def test_pause_holds_what_it_names_until_resume(command, target, active):
    save("a", {"every": "1h"}, {"every": "2h"}, group="g")
    save("b", {"every": "1h"}, group="g")
    save("c", {"every": "1h"})

    command("pause", *target)
    assert [trigger.active for trigger in Trigger.objects.all()] == active

    command("resume", *target)
    assert all(trigger.active for trigger in Trigger.objects.all())


@pytest.mark.parametrize(
    "target",
    [[], ["--group", ""], ["--group", "typo"], ["--all", "--trigger", 1], ["a", "--trigger", 2]],
)
def test_a_pause_that_names_nothing_pauses_nothing(command, target):
    save("a", {"every": "1h"})

    with pytest.raises((Refusal, CommandError)):
        command("pause", *target)

    assert Trigger.objects.get().active
    assert not Pause.objects.exists()


def test_a_run_can_be_queued_cancelled_and_tried_again(command):
    save("a")

    first = int(command("run", "a", "--param", "query=a=b", "--param", "n=010"))
    command("cancel", first)
    second = Run.objects.get(pk=int(command("retry", first)))

    assert Run.objects.get(pk=first).state == "cancelled"
    assert (second.attempt, second.params) == (2, {"query": "a=b", "n": "010"})
    with pytest.raises(Refusal, match=f"run {first} can't be cancelled: it has already ended"):
        command("cancel", first)
    with pytest.raises(Refusal, match="there is no run"):
        command("retry", second.pk + 1)


def test_backfill_reads_its_range_in_the_triggers_zone(command):
    save("a", {"cron": "0 0 * * *", "timezone": "Asia/Tokyo"})

    printed = command("backfill", "a", "--from", "2020-01-01", "--to", "2020-01-02")

    assert printed.startswith("Queued 2 runs")
    assert sorted(run.scheduled_for.isoformat() for run in Run.objects.all()) == [
        "2019-12-31T15:00:00+00:00",
        "2020-01-01T15:00:00+00:00",
    ]


def test_backfill_does_not_guess_between_zones(command):
    save("a", {"cron": "0 0 * * *", "timezone": "Asia/Tokyo"}, {"cron": "0 0 * * *"})

    with pytest.raises(Refusal, match="several zones"):
        command("backfill", "a", "--from", "2020-01-01", "--to", "2020-01-02")
    assert "2 runs" in command(
        "backfill", "a", "--from=2020-01-01T00:00Z", "--to=2020-01-01T23:00Z"
    )
