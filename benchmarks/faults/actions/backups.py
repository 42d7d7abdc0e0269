"""Backups amid everything else, and the restore of the last one under the running nodes."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.evidence import Call, calls_in
from benchmarks.rig import wait_for

CALLS_AFTERWARDS = 200


def _file(cluster: Cluster) -> Path:
    return cluster.rig.folder / "backup"


def back_up(actor: Actor) -> bool:
    """It may fail, as when the database crashes. The one before must then still be whole."""
    tickwell = actor.cluster.tickwell
    command = (tickwell.program, "backup", _file(actor.cluster), "--replace")
    done = subprocess.run(command, env=tickwell.env, capture_output=True, check=False)
    return done.returncode == 0


def restore(cluster: Cluster, seconds: float) -> Iterator[str]:
    """It takes the history back, so it comes after every other check. Nothing is released."""

    def calls() -> list[Call]:
        return calls_in(cluster.rig.hits())

    def is_undrained(node: str) -> bool:
        return cluster.api.surely("POST", f"nodes/{node}/undrain", refusals=[404]).ok

    if not _file(cluster).exists():
        return
    api, began = cluster.api, time.time()
    cluster.tickwell.call("restore", _file(cluster), "--replace")
    wait_for(lambda: all(map(is_undrained, cluster.nodes)), seconds, "the nodes join the copy")
    resumed = time.time()
    api.surely("POST", "cluster/resume")
    held = {run["id"] for run in api.items("held")}
    wait_for(lambda: sum(c.at > resumed for c in calls()) > CALLS_AFTERWARDS, seconds, "jobs go on")

    earlier = {call.key for call in calls() if call.at < began}
    for call in (call for call in calls() if call.at >= began):
        if call.key in earlier or call.at < resumed or call.run_id in held:
            yield f"called with no release: {call}"
    if (dropped := api.surely("POST", "held/drop", {"all": True}).body["runs"]) != len(held):
        yield f"{len(held)} runs were held, and {dropped} were left to drop"
    api.surely("POST", "cluster/pause")
    print(f"a restore of the last backup held {len(held)} runs")


ACTIONS = {back_up: 1}
