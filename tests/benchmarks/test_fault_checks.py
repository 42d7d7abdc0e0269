"""Each check of the fault suite fails on a history that breaks its promise."""

from collections import Counter
from copy import deepcopy

import pytest

from benchmarks.contenders import iso
from benchmarks.faults.actions.runs import Backfill
from benchmarks.faults.actions.tasks import Move
from benchmarks.faults.actions.webhooks import Delivery
from benchmarks.faults.checks import CHECKS
from benchmarks.faults.cluster import USER
from benchmarks.faults.evidence import Call, Evidence, Orders, Run
from benchmarks.faults.log import Entry, Log
from benchmarks.faults.project import QUEUES
from tests.benchmarks import workflow_histories

JOB = "red/default"
EVERY_SECOND = {"every": "1s", "starts_at": iso(0)}


def ran(at, seconds=0.1, late=0, path="/quick/", job=JOB, state="succeeded", **more):
    began, ended = at + late, at + late + seconds
    run = Run(
        0, job, at, state, reason="why", node="a", started_at=began, finished_at=ended, **more
    )
    run.call = path and Call(0, run.attempt, at, "", path, began, ended)
    return run


def unrun(at, state="skipped", reason=f"paused by {USER}", **more):
    return Run(0, JOB, at, state, reason=reason, finished_at=at, **more)


def job(name=JOB, trigger=EVERY_SECOND, **settings):
    definition = {"http": {"url": "/quick/"}, "triggers": [trigger]} | settings
    return {("job", name): [(definition, 9.1, 9.5)]}


def paused(confirmed=10.5):
    return {("paused", "groups/red"): [(True, 10.4, confirmed), (False, 12.4, 12.5)]}


def failed_checks(runs, asked, deaths=(), orders=None):
    """JOB has slots at 10 to 13. A number among the runs is a slot that succeeded."""
    log = Log()
    for subject, entries in (job() | asked).items():
        log.entries[subject] = [Entry(*entry) for entry in entries]
    runs = [deepcopy(run) if isinstance(run, Run) else ran(run) for run in runs]
    for number, run in enumerate(runs, 1):
        run.id = number
        if run.parent:  # It follows its parent in the list.
            parent = next(each for each in runs[number - 1 :: -1] if each.is_workflow)
            run.parent, run.scheduled_for = parent.id, parent.scheduled_for
            if run.call:
                run.call.scheduled_for = run.scheduled_for
        if run.call:
            run.call.run_id, run.call.key = number, f"key {number}"
    calls = [run.call for run in runs if run.call]
    evidence = Evidence(log, 3, 13, runs, calls, list(deaths), orders=orders or Orders())
    evidence.versions = {name: log.latest(("versions", name)) for name in log.subjects("versions")}
    return {check.__name__ for check in CHECKS if list(check(evidence))}


ALL = [10, 11, 12, 13]
HARMED = {("harmed", "a"): [(None, 12.9, 14)]}
FOLLOWER = job("red/follower", {"after": JOB})
POOL = {("pool", "one"): [({"size": 1}, 0, 1)]}
TASK = {("task", "key"): [({"at": iso(20)}, 15, 16)] * 2}
LIMITED = job("red/limited", EVERY_SECOND | {"max_runs": 0})
HOOKED = job("red/hooked", {"webhook": {}})


def delivered(*answers):
    return HOOKED | {("deliver", "red/hooked"): [(Delivery("e", run), 19, 22) for run in answers]}


def hooked(at, event="e"):
    return ran(at, job="red/hooked", cause="webhook", event=event)


PACED = {("pool", "one"): [({"rate": "2/s"}, 0, 1)]} | job(overlap="allow", pool="one")
CONNECTED = job(overlap="allow", http={"connection": "partner", "url": "/quick/"}) | {
    ("connection", "partner"): [({"pool": "one", "headers": {"X-Revision": "7"}}, 0, 1)]
}
RETRIED = [10, 11, 12, ran(13, state="lost"), ran(13, late=1, cause="retry", attempt=2)]
# The backlog of an outage, let go at its rate or all at once.
IN_TURN = [ran(at, late=14 - at + (at - 10) / 2) for at in ALL]
AT_ONCE = [ran(at, late=14 - at) for at in ALL]


def expecting(status):
    return job(http={"url": "/quick/", "expect": {"status": status}})


def moved(is_confirmed=True, run_key="key 5"):
    return TASK | {("move task", "key"): [(Move(iso(21), run_key, is_confirmed), 17, 18)]}


def task_at(at):
    return ran(at, cause="task", task="key")


SOUND = [
    (IN_TURN, PACED),
    (RETRIED, HARMED | job(retries=1, retry_on=["lost"])),
    (RETRIED[:-1], HARMED | job(retries=1, retry_on=["5xx"])),
    ([ran(at, state="failed") for at in ALL], expecting(201)),
    ([*ALL, task_at(21)], moved()),
    ([*ALL, task_at(20)], moved(is_confirmed=False)),
    ([*ALL, hooked(20)], delivered(5, 5)),
    (ALL, delivered(None) | {("paused", "jobs/red/hooked/triggers/0"): [(True, 18, 18.1)]}),
    (ALL, {}),
    ([10, unrun(11, count=2), 13], paused()),
    # The pause was confirmed only after slot 11, which may therefore go either way.
    ([10, unrun(11, count=2), 13], paused(11.5)),
    ([10, 11, unrun(12), 13], paused(11.5)),
    ([10, 11, 12, ran(13, state="lost")], HARMED),
    ([10, ran(11, late=1.5), unrun(12, "missed"), 13], {}),
    ([10, 11, ran(12, 2), ran(13, 2)], job(overlap="allow")),
    ([*ALL, ran(20, cause="task", task="key")], TASK),
]
BROKEN = [
    ("deliveries_run_once", [*ALL, hooked(20), hooked(21)], delivered(5, 6)),
    ("deliveries_have_their_runs", ALL, delivered(5)),
    ("deliveries_have_their_runs", ALL, delivered(None)),
    ("attempts_were_asked_for", [*ALL, hooked(20, "forged")], HOOKED),
    ("started_once", [*ALL, ran(11, late=0.5)], {}),
    ("never_early", [10, 11, 12, ran(13, late=-0.001)], {}),
    ("calls_are_in_the_history", [10, 11, 12, ran(13, path=None)], {}),
    ("attempts_were_asked_for", [*ALL, ran(13, late=1, cause="retry", attempt=2)], {}),
    ("attempts_were_asked_for", [*ALL, ran(13, late=1, cause="recovery", attempt=2)], {}),
    ("attempts_were_asked_for", [*ALL, ran(13, late=1, cause="manual", attempt=2)], {}),
    ("attempts_were_asked_for", [*ALL, ran(13, late=1, cause="backfill", attempt=2)], {}),
    ("runs_follow_edits", [10, 11, 12, ran(13, path="/older/")], {}),
    ("calls_follow_their_connection", ALL, CONNECTED),
    ("attempts_were_asked_for", RETRIED, HARMED | job(retries=1, retry_on=["5xx"])),
    ("failures_are_tried_again", RETRIED[:-1], HARMED | job(retries=1, retry_on=["lost"])),
    ("unexpected_replies_fail", ALL, expecting(201)),
    ("rates_are_kept", AT_ONCE, PACED),
    ("rates_are_kept", AT_ONCE, PACED | CONNECTED),
    ("rates_are_kept", [*ALL, task_at(13)], PACED),
    (
        "pools_are_respected",
        [*ALL, *(ran(20, 2, cause="task", task="key") for _ in range(2))],
        POOL | {("task", "key"): [({"at": iso(20), "pool": "one"}, 15, 16)]},
    ),
    ("moved_tasks_run_once", ALL, moved()),
    ("moved_tasks_run_once", [*ALL, task_at(20)], moved()),
    ("moved_tasks_run_once", [*ALL, task_at(20), task_at(21)], moved(is_confirmed=False)),
    ("moved_tasks_run_once", [*ALL, task_at(21)], moved(run_key="another")),
    ("only_due_slots_run", [*ALL, 14], {}),
    ("only_due_slots_run", [10, 11, unrun(12), 13], paused()),
    ("slots_are_accounted_for", [10, 12, 13], {}),
    ("slots_are_accounted_for", [10, 13], paused()),
    ("slots_are_accounted_for", [10, unrun(11), 13], paused()),
    ("slots_are_accounted_for", [10, unrun(11, count=3), 13], paused()),
    ("pauses_name_their_author", [10, unrun(11, reason="paused", count=2), 13], paused()),
    ("failures_are_tried_again", [10, 11, 12, ran(13, state="lost")], HARMED | job(recover=True)),
    ("followers_follow_once", ALL, FOLLOWER),
    (
        "delays_are_kept",
        [*ALL, *(ran(at, job="red/delayed", cause="delay") for at in (11, 11.5))],
        job("red/delayed", {"delay": "1s"}),
    ),
    ("no_fault_is_taken_for_a_restore", [10, 11, 12, unrun(13, reason="a restore")], {}),
    ("nothing_is_stuck", [10, 11, 12, unrun(13, "waiting")], {}),
    *(
        ("outcomes_have_causes", [10, 11, ran(12, state=state), 13], {})
        for state in ("lost", "failed", "timed_out", "cancelled")
    ),
    ("outcomes_have_causes", [10, 11, unrun(12, "missed"), 13], {}),
    ("outcomes_have_causes", [10, 11, unrun(12), 13], job(overlap="allow")),
    (
        "unbegun_runs_are_not_lost",
        [10, 11, 12, ran(13, path=None, state="lost")],
        HARMED | {("down", "a"): [(None, 12.9, 14)]},
    ),
    ("no_overlap", [10, 11, ran(12, 2), ran(13, 2)], {}),
    (
        "pools_are_respected",
        [10, 11, ran(12, 2), ran(13, 2)],
        job(overlap="allow", pool="one") | POOL,
    ),
    ("runs_are_placed", ALL, job(nodes=["b"])),
    ("runs_are_placed", ALL, job(labels=["south"])),
    ("runs_are_placed", ALL, {("drained", "a"): [(True, 11.1, 11.2)]}),
    ("max_runs_is_respected", [*ALL, *(ran(n, job="red/limited") for n in range(13))], LIMITED),
    ("manual_runs_are_made", ALL, {("run now", JOB): [(99, 11, 12)]}),
    ("cancels_hold", ALL, {("cancel", "1"): [("cancelled", 9.8, 9.9)]}),
    (
        "backfills_cover_their_range",
        ALL,
        {("backfill", JOB): [(Backfill(5, 6, False, True), 12, 13)]},
    ),
    ("tasks_run_once", ALL, TASK),
    ("tasks_run_once", [*ALL, *(ran(20, late=n, cause="task", task="key") for n in (0, 1))], TASK),
]


def revision(number):
    return {"http": {"url": f"/quick/{JOB}/{number}/"}, "triggers": [EVERY_SECOND]}


def edited(versions):
    saves = [(revision(7), 9.1, 9.5), (revision(8), 11.4, 11.5)]
    kept = {number: revision(each) for number, each in versions.items()}
    return {("job", JOB): saves, ("versions", JOB): [(kept, 0, 0)]}


def naming(*versions):
    """The edit came between the second run and the third."""
    paths = (f"/quick/{JOB}/{number}/" for number in (7, 7, 8, 8))
    return [ran(at, path=p, version=v) for at, p, v in zip(ALL, paths, versions, strict=True)]


SOUND += [(naming(1, 1, 2, 2), edited({1: 7, 2: 8}))]
BROKEN += [
    ("runs_name_their_version", naming(1, 1, 1, 2), edited({1: 7, 2: 8})),
    ("runs_name_their_version", naming(1, None, 2, 2), edited({1: 7, 2: 8})),
    ("saves_are_versions", naming(1, 1, 3, 3), edited({1: 7, 3: 8})),
    ("saves_are_versions", naming(1, 1, 2, 2), edited({1: 7, 2: 8, 3: 8})),
    ("saves_are_versions", naming(1, 1, 1, 1), edited({1: 7})),
]
SOUND += [([*ALL, *runs], asked) for runs, asked in workflow_histories.SOUND]
BROKEN += [(check, [*ALL, *runs], asked) for check, runs, asked in workflow_histories.BROKEN]


@pytest.mark.parametrize(("runs", "asked"), SOUND)
def test_a_sound_history_passes(runs, asked):
    assert failed_checks(runs, asked) == set()


@pytest.mark.parametrize(("check", "runs", "asked"), BROKEN)
def test_a_broken_promise_is_noticed(check, runs, asked):
    assert check in failed_checks(runs, asked)


def order(queue, *states, writes=1, tasks=1, is_committed=True, unsent=(), asked=None, **more):
    """A task of the Django project, with an attempt in each state. Its node dies amid lost ones."""
    name, runs = f"store/{queue}", []
    for n, state in enumerate(states):
        cause = {"lost": "recovery", "failed": "retry"}[states[n - 1]] if n else "task"
        attempt = {"job": name, "task": "key", "cause": cause, "attempt": n + 1} | more
        runs.append(ran(20, late=n, state=state, **attempt))
    settings = QUEUES[queue] | {"recover": queue != "default", "overlap": "allow"}
    faults = {("harmed", "a"): [(None, 20, 30)]} if asked is None else asked
    committed = {"key"} if is_committed else set()
    orders = Orders({"key": queue}, committed, unsent, Counter(key=tasks), Counter(key=writes))
    return [*ALL, *runs], job(name, **settings) | faults, (), orders


DATABASE_DOWN = {("down", "database"): [(None, 20, 21)]}
SOUND_ORDERS = [
    order("default", "succeeded"),
    order("default", "lost", writes=0),
    order("default", "lost", writes=1),
    order("atomic", "lost", "succeeded"),
    order("atomic", *["lost"] * 4, writes=0),
    order("atomic", "failed", writes=0, asked=DATABASE_DOWN),
    order("retried", "failed", "succeeded", asked=DATABASE_DOWN),
]
BROKEN_ORDERS = [
    ("rolled_back_tasks_never_run", order("default", "succeeded", is_committed=False)),
    ("committed_tasks_arrive_once", order("default", tasks=0, writes=0)),
    ("committed_tasks_arrive_once", order("default", "succeeded", tasks=2)),
    ("committed_tasks_arrive_once", order("default", "succeeded", unsent=["key"])),
    ("attempts_enter_their_function_once", order("atomic", "lost", "succeeded", attempt=1)),
    ("tasks_write_once", order("default", "succeeded", writes=0)),
    ("tasks_write_once", order("atomic", "lost", "succeeded", writes=2)),
    ("tasks_write_once", order("atomic", "lost", writes=0)),
    ("tasks_write_once", order("retried", "failed", writes=0)),
    ("tasks_are_lost_only_with_their_node", order("default", "lost", asked={})),
    ("attempts_were_asked_for", order("default", "lost", "succeeded")),
    ("outcomes_have_causes", order("atomic", "failed", writes=0, asked={})),
    ("calls_are_in_the_history", order("atomic", "succeeded", path=None)),
]


@pytest.mark.parametrize("history", SOUND_ORDERS)
def test_a_sound_order_passes(history):
    assert failed_checks(*history) == set()


@pytest.mark.parametrize(("check", "history"), BROKEN_ORDERS)
def test_a_broken_promise_to_the_project_is_noticed(check, history):
    assert check in failed_checks(*history)


def test_only_a_death_near_its_end_explains_a_lost_task():
    runs, asked, _, orders = order("default", "lost", asked={})

    assert failed_checks(runs, asked, [("a", 20.2)], orders) == set()
    assert failed_checks(runs, asked, [("a", 60)], orders) == {
        "tasks_are_lost_only_with_their_node"
    }


def test_a_nodes_later_death_does_not_explain_a_workers():
    runs, asked, _, orders = order("default", "lost", asked={})
    runs[-1].reason = "its worker died"

    failed = failed_checks(runs, asked, [("a", 20.2)], orders)

    assert failed == {"tasks_are_lost_only_with_their_node"}


def test_every_check_is_shown_to_fail():
    assert {check for check, *_ in BROKEN + BROKEN_ORDERS} == {check.__name__ for check in CHECKS}


def test_a_node_that_was_declared_dead_may_overlap_unless_it_had_to_stop():
    runs, deaths = [10, 11, ran(12, 2), ran(13, 2)], [("a", 12.5)]

    assert failed_checks(runs, {}, deaths) == set()
    assert failed_checks(runs, job(stop_if_isolated=True), deaths) == {"no_overlap"}


def test_a_node_that_stops_with_a_full_disk_may_not_lose_a_result():
    runs, deaths = [10, 11, 12, ran(13, state="lost")], [("a", 17)]
    full_disk = {("stopping with a full disk", "a"): [(None, 13, 14)]}

    assert failed_checks(runs, {}, deaths) == set()
    assert failed_checks(runs, full_disk, deaths) == {"outcomes_have_causes"}
