"""Pauses of a trigger, a job, a group and the cluster. Each is resumed some seconds later."""

from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.actions.edits import a_job, editing
from benchmarks.faults.jobs import trigger_path


def pause_for(actor: Actor, scope: str, most_seconds: float) -> None:
    def set_paused(paused: bool) -> bool:
        if bool(actor.log.latest(("paused", scope))) == paused:  # Or it has been deleted since.
            return False
        with actor.log.changing({("paused", scope): paused}):
            actor.api.surely("POST", f"{scope}/{'pause' if paused else 'resume'}")
        return True

    set_paused(True)
    actor.later(actor.chance.uniform(0, most_seconds), "resume", lambda: set_paused(False))


def pause_trigger(actor: Actor) -> None:
    job = a_job(actor)
    position = actor.chance.randrange(len(actor.log.latest(("job", job))["triggers"]))
    pause_for(actor, trigger_path(job, position), 8)


def pause_job(actor: Actor) -> None:
    pause_for(actor, f"jobs/{a_job(actor)}", 8)


def pause_in_definition(actor: Actor) -> None:
    def resume() -> None:
        with editing(actor, name) as job:
            for part in (job, *job["triggers"]):
                part.pop("paused", None)

    with editing(actor, name := a_job(actor)) as job:
        actor.chance.choice([job, *job["triggers"]])["paused"] = True
    actor.later(actor.chance.uniform(0, 6), "resume in definition", resume)


def pause_group(actor: Actor) -> None:
    pause_for(actor, f"groups/{actor.subject}", 4)


def pause_cluster(actor: Actor) -> None:
    pause_for(actor, "cluster", 2)


GROUP_ACTIONS = {pause_trigger: 3, pause_job: 2, pause_in_definition: 1, pause_group: 1}
CLUSTER_ACTIONS = {pause_cluster: 1}
