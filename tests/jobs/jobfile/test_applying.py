import json
import random

import pytest

from jobs.exceptions import Conflict, Forbidden, Invalid, NotFound
from jobs.jobfile.applying import apply_file
from jobs.jobfile.exporting import export, exported
from jobs.models import AuditEntry, Calendar, Job, Pool, Role, Run, Trigger
from jobs.operations.access import Actor
from jobs.operations.pausing import set_jobs_paused, set_triggers_paused
from jobs.queries.jobs import find_job
from tests.jobs.jobfile.files import SAMPLE, apply, parsed
from tests.rig.jobs import ADMIN, save, start

pytestmark = pytest.mark.django_db


def everything():
    tables = (Job.with_deleted, *(m.objects for m in (Trigger, Calendar, Pool, Run, AuditEntry)))
    return [list(table.order_by("pk").values()) for table in tables]


def file_of(*jobs):
    return json.dumps({"defaults": {"shell": {"command": "true"}}, "jobs": jobs})


def test_a_file_creates_all_that_it_holds_and_a_second_apply_touches_nothing():
    names = ["warehouse", "weekdays", "trading", "billing/café", "chores/tidy"]
    assert apply(SAMPLE) == dict.fromkeys(names, "created")
    set_jobs_paused(ADMIN, [find_job(ADMIN, "billing/café")], True)
    before = everything()

    assert apply(SAMPLE, prune=True) == {}
    assert everything() == before


def test_a_name_that_does_not_exist_is_placed_and_nothing_is_saved():
    with pytest.raises(Invalid) as caught:
        apply(SAMPLE.replace("calendar: trading", "calendar: tradng") + SAMPLE.split("jobs:\n")[1])

    assert "line 13: job billing/café: triggers[0].calendar: there is no calendar" in str(
        caught.value
    )
    assert "line 23: job billing/café: name: billing/café is defined twice" in str(caught.value)
    assert not any(everything())


def test_a_dry_run_shows_the_difference_and_changes_nothing():
    apply(SAMPLE)
    before = everything()

    edited = parsed(SAMPLE.replace("40s", "50s").replace("warehouse: 4", "warehouse: 5"))
    differences = {o.name: o.difference() for o in apply_file(ADMIN, edited, dry_run=True)}

    assert differences["warehouse"] == ["-size: 4", "+size: 5"]
    changed = [line for line in differences["billing/café"] if not line.startswith(" ")]
    assert changed == ["-- every: 40s", "+- every: 50s"]
    assert differences["chores/tidy"] == []
    assert everything() == before


def test_a_change_from_1_to_true_is_a_change():
    apply(file_of({"name": "a", "params": {"on": 1}}))

    assert apply(file_of({"name": "a", "params": {"on": True}})) == {"default/a": "changed"}
    assert Job.objects.get().spec.params["on"] is True


def test_prune_deletes_only_in_the_files_groups_and_keeps_the_history():
    run = start(save("old", group="billing"))
    save("other", group="sales")

    assert apply(file_of({"name": "new", "group": "billing"})) == {"billing/new": "created"}
    assert apply(file_of({"name": "new", "group": "billing"}), prune=True) == {
        "billing/old": "deleted"
    }
    assert [*map(str, Job.objects.all())] == ["billing/new", "sales/other"]
    assert str(Run.objects.get(pk=run.pk).job) == "billing/old"


def test_only_a_list_that_is_written_empty_empties_the_default_group():
    save("old", group="billing")

    assert apply("defaults: {group: billing}\njobs:", prune=True) == {}
    assert apply("jobs: []", prune=True) == {}
    assert apply("defaults: {group: billing}\njobs: []", prune=True) == {"billing/old": "deleted"}


def test_a_job_can_be_pruned_by_the_file_that_stops_following_it():
    follower = {"name": "b", "triggers": [{"after": "a"}]}
    apply(file_of({"name": "a"}, follower))

    with pytest.raises(Conflict, match="default/b runs after it"):
        apply(file_of(follower, {"name": "c"}), prune=True)
    assert Job.objects.count() == 2
    assert apply(file_of({"name": "b"}), prune=True) == {
        "default/a": "deleted",
        "default/b": "changed",
    }


def test_one_job_that_the_actor_may_not_save_refuses_the_file():
    with pytest.raises(Forbidden):
        apply(SAMPLE, Actor("editor", "tests", ((Role.EDITOR, ""),)))

    assert not any(everything())


def test_export_then_apply_changes_nothing():
    apply(SAMPLE)
    before = everything()

    assert apply(export(ADMIN), prune=True) == {}
    assert apply(json.dumps(exported(ADMIN)), prune=True) == {}
    assert everything() == before


def test_any_value_survives_an_export():
    chance = random.Random(1)
    pieces = [
        *"\n\n\t\r :#'\"\\-*&!{[,|>%@😀é\x1b\x85\u2028\ufeff~e.01",
        "no",
        "null",
        "true",
        "<<",
    ]
    texts = ["".join(chance.choices(pieces, k=chance.randrange(5))) for _ in range(2000)]
    values = [*texts, "1e3", "1.10", "-0", 1e-7, 1e22, 1.0, 10**30, -1, True, None, [], {}]
    body = {"values": values, "keys": dict.fromkeys(texts, 1)}
    save("a", http={"url": "http://127.0.0.1/", "json": body}, params=body)

    assert apply(export(ADMIN).encode()) == {}


def test_a_pause_made_by_hand_is_exported_and_applying_that_changes_nothing():
    original = file_of(
        {"name": "a"}, {"name": "b", "paused": True}, {"name": "c", "triggers": [{"every": "1h"}]}
    )
    apply(original)
    set_jobs_paused(ADMIN, [find_job(ADMIN, "a")], True)
    set_jobs_paused(ADMIN, [find_job(ADMIN, "b")], False)
    set_triggers_paused(ADMIN, [Trigger.objects.get()], True)
    assert apply(original) == {}
    text, entries = export(ADMIN), AuditEntry.objects.count()

    a, b, c = parsed(text).jobs
    assert (a.paused, b.paused, c.paused, c.triggers[0].paused) == (True, False, False, True)
    assert apply(text) == {}
    assert (export(ADMIN), AuditEntry.objects.count()) == (text, entries)


def test_a_pause_that_was_then_written_in_the_file_is_ended_by_the_file():
    def file(paused):
        trigger = {"every": "1h", "paused": paused}
        return file_of({"name": "a", "paused": paused, "triggers": [trigger]})

    apply(file(False))
    set_jobs_paused(ADMIN, [Job.objects.get()], True)
    set_triggers_paused(ADMIN, [Trigger.objects.get()], True)
    apply(file(True))
    apply(file(False))

    assert Trigger.objects.get().active


def test_a_group_is_exported_with_only_what_it_uses():
    apply(SAMPLE)
    apply("pools: {idle: 1}\ncalendars: [{name: idle}]")

    file = parsed(export(ADMIN, ["billing"]))

    assert [job.key for job in file.jobs] == ["billing/café"]
    assert [calendar.name for calendar in file.calendars] == ["trading", "weekdays"]
    assert {name: pool.in_short() for name, pool in file.pools.items()} == {"warehouse": 4}
    with pytest.raises(NotFound, match="did you mean 'billing'"):
        export(ADMIN, ["biling"])


@pytest.mark.parametrize(
    ("grant", "groups"),
    [((Role.OPERATOR, ""), []), ((Role.EDITOR, "billing"), []), ((Role.EDITOR, "a"), ["billing"])],
)
def test_an_export_needs_an_editor_of_all_that_is_in_it(grant, groups):
    with pytest.raises(Forbidden):
        export(Actor("someone", "tests", (grant,)), groups)
