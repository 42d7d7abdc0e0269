"""Edits and deletes of a group's jobs."""

import json
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from random import Random
from typing import Any

from benchmarks.contenders import iso
from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.jobs import CALENDARS, JOBS, group_of, trigger_path
from benchmarks.faults.log import Setting
from benchmarks.faults.slots import trigger_of

# The values that an edit chooses among. None leaves the setting out.
POLICIES = {
    "overlap": [None, "skip", "replace", "allow"],
    "retries": [None, 1, 2],
    "retry_delay": ["1s", "2s"],
    "recover": [None, True],
    "stop_if_isolated": [None, True],
    "timeout": [None, "1s", "30s"],
    "priority": [None, 1, 9],
    "pool": [None, "wide"],
    "nodes": [None, ["b"], ["c", "a"]],
    "labels": [None, ["north"]],
}
CLOCK_POLICIES = {
    "calendar": [None, *CALENDARS],
    "misfire": [None, "skip", "run_all"],
    "misfire_threshold": [None, "2s", "5s"],
    "misfire_limit": [None, 2],
    "max_runs": [None, 100_000],
}
ZONES = [None, "Europe/Berlin", "Asia/Kolkata", "America/New_York"]
LONGEST_STALL_SECONDS = 30


def _written_pauses(job: str, definition: dict | None) -> dict[str, bool | None]:
    """None for what does not exist."""
    parts = {f"jobs/{job}": definition} | {
        trigger_path(job, position): trigger_of(definition, position)
        for position in range(len(JOBS[job].triggers))
    }
    return {scope: part.get("paused", False) if part else None for scope, part in parts.items()}


def _changes(cluster: Cluster, job: str, definition: dict | None) -> dict[Setting, Any]:
    """`paused` acts only when it differs from what was last written."""
    before = _written_pauses(job, cluster.log.latest(("job", job)))
    after = _written_pauses(job, definition)
    pauses = {("paused", scope): now for scope, now in after.items() if now != before[scope]}
    return {("job", job): definition} | pauses


def job_file(definitions: dict[str, dict]) -> dict:
    names = (dict(zip(("group", "name"), job.split("/"), strict=True)) for job in definitions)
    return {"jobs": [name | each for name, each in zip(names, definitions.values(), strict=True)]}


def apply(cluster: Cluster, definitions: dict[str, dict]) -> None:
    changes = {}
    for job, definition in definitions.items():
        changes |= _changes(cluster, job, definition)
    with cluster.log.changing(changes):
        cluster.api.surely("POST", "apply", job_file(definitions))


@contextmanager
def editing(actor: Actor, job: str) -> Iterator[dict]:
    """Saves what the block does to the job's definition. A job that is deleted stays so."""
    stored = actor.log.latest(("job", job))
    yield (definition := deepcopy(stored) or {"triggers": []})
    if stored:
        with actor.log.changing(_changes(actor.cluster, job, definition)):
            actor.api.surely("PUT", f"jobs/{job}", definition)


def a_job(actor: Actor, *triggers: str, with_free_settings: bool = False) -> str:
    """One of the actor's group, that exists and has one of these kinds of trigger.

    One with a paused trigger is likelier, since such an edit has more to get right.
    """
    jobs = [
        job
        for job, kind in JOBS.items()
        if group_of(job) == actor.subject
        and actor.log.latest(("job", job))
        and (not triggers or kind.triggers[0] in triggers)
        and not (with_free_settings and kind.keeps_settings)
    ]
    paused = (bool(actor.log.latest(("paused", trigger_path(job, 0)))) for job in jobs)
    return actor.chance.choices(jobs, [1 + 5 * is_paused for is_paused in paused])[0]


def _change_one(chance: Random, part: dict, choices: dict[str, list]) -> None:
    name = chance.choice(list(choices))
    part[name] = chance.choice([value for value in choices[name] if value != part.get(name)])
    if part[name] is None:
        del part[name]


def edit_policy(actor: Actor) -> None:
    with editing(actor, a_job(actor, with_free_settings=True)) as job:
        _change_one(actor.chance, job, POLICIES)
        if "nodes" in job and "labels" in job:  # Together they might suit no node.
            del job[actor.chance.choice(["nodes", "labels"])]


def replace_work(actor: Actor, name: str) -> None:
    with editing(actor, name) as job:
        job.update(JOBS[name].work(name, actor.cluster.target_port))


def edit_action(actor: Actor) -> None:
    replace_work(actor, a_job(actor))


def edit_description(actor: Actor) -> None:
    """Or something else that has no bearing on when it runs."""
    text = str(actor.chance.random())
    with editing(actor, a_job(actor)) as job:
        trigger = actor.chance.choice(job["triggers"])
        part = actor.chance.choice([job, trigger])
        params = part.get("params", {}) | {"note": text}
        part |= actor.chance.choice(
            [{"params": params}, {"description" if part is job else "name": text}]
        )


def edit_times(actor: Actor) -> bool:
    return retime(actor, a_job(actor, "cron", "every", "at"))


def retime(actor: Actor, name: str) -> bool:
    if "max_runs" in JOBS[name].trigger_settings:  # New times would start its count afresh.
        return False
    with editing(actor, name) as job:
        position = actor.chance.randrange(len(job["triggers"]))
        trigger, key = job["triggers"][position], JOBS[name].triggers[position]
        if "name" in JOBS[name].trigger_settings:  # Only by a name is it known in another kind.
            key = actor.chance.choice(["cron", "every"])
        for old in ("cron", "every", "starts_at"):
            trigger.pop(old, None)
        trigger |= JOBS[name].times(key, position, actor.chance)
    return True


def edit_zone(actor: Actor) -> bool:
    """The times are seconds of every minute, or have an offset, so no zone moves them."""
    name = a_job(actor, *actor.chance.choice([("at",), ("cron", "every")]))
    if "max_runs" in JOBS[name].trigger_settings:
        return False
    with editing(actor, name) as job:
        _change_one(actor.chance, actor.chance.choice(job["triggers"]), {"timezone": ZONES})
    return True


def edit_trigger_policy(actor: Actor) -> None:
    with editing(actor, name := a_job(actor, "cron", "every", with_free_settings=True)) as job:
        choices = CLOCK_POLICIES
        if "jitter" in JOBS[name].trigger_settings and actor.chance.random() < 0.7:
            choices = {"jitter": [None, "1s", f"{JOBS[name].tick}s"]}
        _change_one(actor.chance, actor.chance.choice(job["triggers"]), choices)


def edit_bounds(actor: Actor) -> None:
    """The trigger ends in a moment, and is later given more time."""

    def extend() -> None:
        with editing(actor, name) as job:
            for trigger in job["triggers"]:
                trigger.pop("ends_at", None)

    with editing(actor, name := a_job(actor, "cron", "every", "webhook")) as job:
        job["triggers"][0]["ends_at"] = iso(int(time.time()) + actor.chance.randint(0, 2))
    actor.later(actor.chance.uniform(1, 5), "edit bounds", extend)


def remove_trigger(actor: Actor) -> bool:
    def add() -> None:
        with editing(actor, name) as job:
            job["triggers"][1:] = [removed]

    name = f"{actor.subject}/two-triggers"
    if not trigger_of(actor.log.latest(("job", name)), 1):
        return False
    with editing(actor, name) as job:
        removed = job["triggers"].pop()
    removed.pop("paused", None)
    actor.later(actor.chance.uniform(1, 5), "add trigger", add)
    return True


def delete_for_a_while(actor: Actor, name: str) -> None:
    def create() -> None:
        apply(cluster, {name: JOBS[name].new(name, cluster.target_port, actor.chance)})

    cluster = actor.cluster
    with actor.log.changing(_changes(cluster, name, None)):
        actor.api.surely("DELETE", f"jobs/{name}", refusals=[404])
    # Made again within a tick, it would be a new job that owes the old one's last slot.
    actor.later(JOBS[name].tick + actor.chance.uniform(0.5, 3), "create job", create)


def delete_job(actor: Actor) -> None:
    delete_for_a_while(actor, a_job(actor, "cron", "every", "webhook", with_free_settings=True))


def plan(actor: Actor) -> bool:
    """A planner's dry run pauses one job and prunes its group's others. None of it may happen."""
    if actor.cluster.is_new:
        name = a_job(actor)
        definition = actor.log.latest(("job", name)) | {"paused": "${{ vars.PAUSED }}"}
        files = {"plan.json": json.dumps(job_file({name: definition}))}
        actor.api.once(
            "POST",
            "apply/files?dry_run=true&prune=true",
            {"files": files, "vars": {"PAUSED": "true"}},
            refusals=[409],  # The job follows one that would be pruned.
            token=actor.cluster.planner,
        )
    return actor.cluster.is_new


def stall_apply(actor: Actor) -> bool:
    """`tickwell apply` is stopped in mid-transaction. The same edit must get through meanwhile."""

    def give_up() -> None:
        while time.monotonic() < cluster.rig.database_up_since + LONGEST_STALL_SECONDS:
            if timer.finished.wait(0.5):  # No edit gets through while the database is down.
                return
        actor.saw(f"a stopped `apply` held up an edit for {LONGEST_STALL_SECONDS} s")
        command.send_signal(signal.SIGCONT)

    cluster, name = actor.cluster, a_job(actor)
    definition = actor.log.latest(("job", name)) | JOBS[name].work(name, cluster.target_port)
    path = cluster.workplace / f"{actor.subject}.json"
    path.write_text(json.dumps(job_file({name: definition})))
    timer = threading.Timer(LONGEST_STALL_SECONDS, give_up)
    with (
        closing(cluster.link_to(cluster.rig.db_port)) as link,
        actor.log.changing({("job", name): definition}),
    ):
        has_locks = link.on(b"FOR NO KEY UPDATE", then="go on")
        command = cluster.spawn(link, "apply", path)
        while command.poll() is None and not has_locks.wait(0.1):
            pass
        command.send_signal(signal.SIGSTOP)
        timer.start()
        actor.api.surely("PUT", f"jobs/{name}", definition)
        timer.cancel()
        command.send_signal(signal.SIGCONT)
        command.wait(LONGEST_STALL_SECONDS)
    return has_locks.is_set()


ACTIONS = {
    edit_policy: 5,
    edit_action: 2,
    edit_description: 1,
    edit_times: 6,
    edit_zone: 3,
    edit_trigger_policy: 4,
    edit_bounds: 1,
    remove_trigger: 1,
    delete_job: 1,
    plan: 1,
}
