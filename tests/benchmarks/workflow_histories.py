"""Histories of workflows for test_fault_checks.py. A child follows its parent in the list."""

from benchmarks.contenders import iso
from benchmarks.faults.actions.workflows import RetryFrom
from benchmarks.faults.evidence import Call, Run

JOB, FOLLOWER = "red/nightly", "red/reporting"
FIRST = 5  # The id of a list's first run.
GIVEN = {"text": "whole", "items": [1, 2]}


def _http(name, **got):
    handed = {key: f"${{{{ {reference} }}}}" for key, reference in got.items()}
    return {"url": f"/echo/{name}/", "json": {"got": handed}}


STEPS = [
    {"name": "left", "http": _http("left", cursor="last.cursor")},
    {"name": "right", "http": _http("right"), "needs": []},
    {"name": "join", "http": _http("join", text="steps.left.text"), "needs": ["left", "right"]},
    {
        "name": "each",
        "http": _http("each", item="item"),
        "for_each": "${{ steps.left.items }}",
        "at_once": 1,
    },
    {"name": "alarm", "http": _http("alarm"), "when": "failure"},
    {"name": "tidy", "http": _http("tidy"), "when": "always"},
]


def defined(last_slot=12, **settings):
    trigger = {"every": "1s", "starts_at": iso(12), "ends_at": iso(last_slot)}
    definition = {"triggers": [trigger]} | (settings or {"steps": STEPS})
    return {("job", JOB): [(definition, 9.1, 9.5)]}


def parent(state="succeeded", slot=12, at=20, **more):
    times = {"due_at": at, "started_at": at, "finished_at": at + 9}
    return Run(0, JOB, slot, state, reason="why", node="a", **times, **more)


def child(step, at, state="succeeded", got=None, path="", seconds=0.9, **more):
    path = path or f"/echo/{step}/"
    more = {"cause": "step", "node": "a", "reason": "why", "parent": True} | more
    run = Run(0, JOB, 0, state, step=step, due_at=at, finished_at=at + seconds, **more)
    if state != "skipped":
        body = GIVEN | {"got": got or {}}
        run.started_at, run.call = (
            at,
            Call(0, run.attempt, 0, "", path, at, at + seconds, body=body),
        )
    return run


def steps(at=20, cursor="", /, **others):
    """Those of a success, with others in the place of some."""
    usual = {
        "left": [child("left", at, got={"cursor": cursor})],
        "right": [child("right", at)],
        "join": [join(at + 1)],
        "each": [item(1, at + 2), item(2, at + 3)],
        "alarm": [child("alarm", at + 4, "skipped")],
        "tidy": [child("tidy", at + 5)],
    }
    return [run for runs in (usual | others).values() for run in runs]


def join(at, text="whole", **more):
    return child("join", at, got={"text": text}, **more)


def item(value, at, **more):
    return child("each", at, got={"item": value}, item=value, **more)


def success(**others):
    return [parent(), *steps(**others)]


def retry(**others):
    """Its first attempt lost an item."""
    again = {"left": [], "right": [], "join": [], "each": [item(2, 42)]} | others
    return [*LOST_ITEM, parent(at=40, cause="manual", attempt=2), *steps(40, **again)]


def next_slot(cursor):
    return [*success(), parent(slot=13, at=40), *steps(40, cursor)]


def follower(slot=12, text="whole"):
    run = Run(0, FOLLOWER, slot, "succeeded", "follower", origin=f"run {FIRST}", node="a")
    run.started_at, run.finished_at = 30, 31
    run.call = Call(0, 1, slot, "", "/echo/call/", 30, 31, body={"got": {"text": text}})
    return run


def skipped(*names):
    return {name: [child(name, 21, "skipped")] for name in names}


ONE = defined()
HARMED = ONE | {("harmed", "a"): [(None, 20, 24)]}
LOSING = {"each": [item(1, 22), item(2, 23, state="lost")], "alarm": [child("alarm", 24)]}
LOST_ITEM = [parent("failed"), *steps(**LOSING)]
RETRIED = HARMED | {("retry", JOB): [(12, 39.9, 40.1)]}
FROM_JOIN = RETRIED | {("retry from", JOB): [(RetryFrom("join", FIRST + 8), 39.9, 40.1)]}
CANCELLED = ONE | {("cancel", str(FIRST)): [("running", 20.4, 20.5)]}
AFTER = {"triggers": [{"after": JOB}], "http": _http("call")}
FOLLOWED = ONE | {("job", FOLLOWER): [(AFTER, 9.1, 9.5)]}
ON_EVERY_NODE = defined(http=_http("None"), for_each="nodes")
WITH_A_RETRY = HARMED | defined(steps=STEPS, retries=1)
RETRIED_JOIN = [
    join(21, state="lost", seconds=0.1),
    join(21.5, seconds=0.1, cause="retry", attempt=2),
]

SOUND = [
    (success(), ONE),
    (success(join=RETRIED_JOIN), WITH_A_RETRY),
    (retry(), RETRIED),
    (retry(join=[join(41)], each=[item(1, 42), item(2, 43)]), FROM_JOIN),
    ([parent("cancelled"), *steps(**skipped("join", "each"))], CANCELLED),
    (next_slot(iso(12)), defined(13)),
    ([*success(), follower()], FOLLOWED),
    ([parent(), child(None, 20, item="a")], ON_EVERY_NODE),
]
BROKEN = [
    ("workflows_go_on_as_they_began", success(join=[join(21, path="/echo/newer/")]), ONE),
    ("steps_start_once", success(join=[join(21), join(21)]), ONE),
    ("steps_start_once", success(join=RETRIED_JOIN), HARMED),
    ("steps_start_once", LOST_ITEM, WITH_A_RETRY),
    ("steps_wait_for_their_needs", success(join=[join(20.89)]), ONE),
    ("steps_wait_for_their_needs", success(right=[child("right", 20, "lost")]), HARMED),
    ("steps_wait_for_their_needs", success(alarm=[child("alarm", 24)]), ONE),
    ("workflows_run_their_steps", success(each=[item(1, 22)]), ONE),
    ("workflows_run_their_steps", retry(join=[join(41)]), FROM_JOIN),
    ("workflows_run_their_steps", [parent("cancelled"), *steps(**skipped("tidy"))], CANCELLED),
    ("workflows_run_their_steps", [parent("failed"), *steps(each=LOSING["each"])], HARMED),
    ("cancels_stop_workflows", [parent("cancelled"), *steps()], CANCELLED),
    ("cancels_stop_workflows", [parent(), *steps(**skipped("join", "each"))], CANCELLED),
    ("items_keep_to_their_limits", success(each=[item(1, 22), item(2, 22.1)]), ONE),
    ("items_keep_to_their_limits", [parent(), child(None, 20, item="b")], ON_EVERY_NODE),
    ("kept_steps_are_not_repeated", retry(right=[child("right", 40)]), RETRIED),
    ("kept_steps_are_not_repeated", retry(each=[item(1, 42), item(2, 43)]), RETRIED),
    ("kept_steps_are_not_repeated", retry(), FROM_JOIN),
    ("outputs_arrive_whole", success(join=[join(21, "who")]), ONE),
    ("followers_get_their_leaders_values", [*success(), follower(text="who")], FOLLOWED),
    ("followers_get_their_leaders_values", [*success(), follower(slot=29)], FOLLOWED),
    ("watermarks_never_go_back", next_slot(""), defined(13)),
    ("watermarks_never_go_back", retry(left=[child("left", 40, got={"cursor": iso(3)})]), RETRIED),
    ("nothing_is_stuck", [parent("running"), *steps()], ONE),
    ("nothing_is_stuck", success(tidy=[child("tidy", 25, "running")]), ONE),
    ("no_overlap", [*success(), parent(slot=13), *steps(20, iso(12))], defined(13)),
    ("only_due_slots_run", success(), ONE | {("paused", f"jobs/{JOB}"): [(True, 10, 10.1)]}),
    ("outcomes_have_causes", [parent("failed"), *steps()], ONE),
    ("outcomes_have_causes", LOST_ITEM, ONE),
    ("outcomes_have_causes", success(tidy=[child("tidy", 25, "cancelled")]), ONE),
]
