"""Who acts in a trial. Each actor has a thread, and draws its actions from its own table.

Actors race each other, but a setting, a node or the database has only one that changes it.
"""

from collections.abc import Iterator

from benchmarks.faults.actions import (
    backups,
    edits,
    machines,
    nodes,
    pauses,
    project,
    rollbacks,
    runs,
    shared,
    tasks,
    webhooks,
    workflows,
)
from benchmarks.faults.actions.actor import Role
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.jobs import GROUPS


def roles(cluster: Cluster) -> Iterator[Role]:
    for name in cluster.nodes:
        yield Role(name, nodes.ACTIONS, rest=0.5 * cluster.lease)
    yield Role("database", machines.DATABASE_ACTIONS, rest=4 * cluster.lease)
    yield Role("web", machines.WEB_ACTIONS, rest=3)
    for group in GROUPS:
        # A stalled `apply` holds up every edit for some seconds, so only one editor does that.
        stalls = {edits.stall_apply: int(group == GROUPS[0])}
        actions = edits.ACTIONS | workflows.JOB_ACTIONS | pauses.GROUP_ACTIONS | stalls
        yield Role(group, actions | rollbacks.JOB_ACTIONS, rest=0.35)
    yield Role("administrator", shared.ACTIONS | pauses.CLUSTER_ACTIONS, rest=2)
    yield Role("operator", runs.ACTIONS, rest=0.25)
    yield Role("service", tasks.ACTIONS, rest=0.6)
    if cluster.is_new:
        yield Role("collector", machines.COLLECTOR_ACTIONS, rest=cluster.lease)
        yield Role("terminal", runs.TERMINAL_ACTIONS, rest=2)
        yield Role("archivist", backups.ACTIONS, rest=2 * cluster.lease)
        yield Role("sender", webhooks.ACTIONS, rest=0.5)
        yield Role("operator of workflows", workflows.ACTIONS, rest=0.25)
        yield Role("project", project.PROCESS_ACTIONS, rest=3)
        yield Role("developer", project.WORKER_ACTIONS, rest=3)
