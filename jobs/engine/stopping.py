"""Stopping runs before their end: those that wait, those on a node, and whole workflows."""

from django.db.models import QuerySet

from jobs.engine import reservations, workflows
from jobs.engine.finishing import finish
from jobs.engine.results import Result
from jobs.engine.sql import News, announce, database_now
from jobs.engine.workflows.advancing import NEVER
from jobs.models import Run, State, Workflow


def stop(runs: QuerySet[Run], reason: str) -> list[Run]:
    """End those that no node has, and ask the nodes of the others to. Gives all that were live."""
    reservations.revoke(runs)
    live = list(runs.filter(finished_at=None).select_for_update().defer("output"))
    parents = [run for run in live if run.is_workflow and run.awaits_until]
    now, others = database_now(), [run for run in live if run not in parents]
    finish([Result(run.pk, None, State.CANCELLED, now, reason) for run in others if not run.owner])
    Run.objects.filter(pk__in=[run.pk for run in others if run.owner]).update(stop_request=reason)
    for parent in parents:
        stop_workflow(parent.pk, State.CANCELLED, reason, insists=True)
    announce(News.RUNS)
    return live


def stop_workflow(run_id: int, state: State, reason: str, insists: bool = False) -> None:
    """It ends as its last child does. Steps with `when: always` run on, until a second cancel."""
    workflows.lock([run_id])
    workflow = Workflow.objects.defer("items", "progress").get(pk=run_id)
    children = Run.objects.filter(parent=run_id, finished_at=None)
    if not children.exists():  # Only a bad row could leave it so.
        finish([Result(run_id, None, state, database_now(), reason)])
        return
    if not workflow.stops_as:
        Workflow.objects.filter(pk=run_id).update(stops_as=state)
        Run.objects.filter(pk=run_id).update(stop_request=reason, awaits_until=NEVER)
        steps = () if workflow.fault else workflow.spec.steps
        children = children.exclude(step__in=[s.name for s in steps if s.when == "always"])
    elif insists:
        Workflow.objects.filter(pk=run_id).update(stops_all=True)
    else:  # Two nodes have seen the same timeout.
        return
    stop(Run.objects.filter(pk__in=list(children.values_list("pk", flat=True))), reason)
