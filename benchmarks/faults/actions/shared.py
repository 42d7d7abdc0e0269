"""Edits of what all groups share: the pools, calendars, connection and app."""

from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.jobs import (
    APP,
    CALENDARS,
    CONNECTION,
    PACED_POOL,
    POOLS,
    RATES,
    new_app,
    new_calendar,
    new_connection,
)


def save(cluster: Cluster, kind: str, name: str, definition: dict) -> None:
    with cluster.log.changing({(kind, name): definition}):
        cluster.api.surely("PUT", f"{kind}s/{name}", definition)


def edit_pool(actor: Actor) -> None:
    name = actor.chance.choice(POOLS)
    size = actor.chance.randint(1, 2) + 3 * (name == "wide")
    save(actor.cluster, "pool", name, {"size": size})


def edit_rate(actor: Actor) -> bool:
    if actor.cluster.is_new:
        save(actor.cluster, "pool", PACED_POOL, {"rate": actor.chance.choice(RATES)})
    return actor.cluster.is_new


def edit_connection(actor: Actor) -> bool:
    if (cluster := actor.cluster).is_new:
        save(cluster, "connection", CONNECTION, new_connection(cluster.target_port))
    return cluster.is_new


def replace_app_workers(actor: Actor) -> bool:
    """By an edit of the app, a reload, or a change to its code."""
    if not (cluster := actor.cluster).is_new:
        return False
    match actor.chance.choice(["edit", "reload", "deploy"]):
        case "edit":
            save(cluster, "app", APP, new_app(cluster.workplace, actor.chance))
        case "reload":
            cluster.api.surely("POST", f"apps/{APP}/reload")
        case _:
            (cluster.workplace / "python_job.py").touch()
    return True


def edit_calendar(actor: Actor) -> None:
    name = actor.chance.choice(CALENDARS)
    save(actor.cluster, "calendar", name, new_calendar(actor.chance))


ACTIONS = {
    edit_pool: 3,
    edit_rate: 1,
    edit_connection: 2,
    replace_app_workers: 2,
    edit_calendar: 3,
}
