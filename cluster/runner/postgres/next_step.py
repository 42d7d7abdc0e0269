"""Ending a step and starting the next in one round trip, where a workflow has only that one going.

The node that was handed the step still knows the workflow as it saved it, so it works out what
follows without reading it. One statement then does what `finish` would, with the same SQL, if
nobody has changed the workflow since. Otherwise it does nothing, and `finish` takes over.
"""

from datetime import timedelta
from functools import cache

from pydantic_core import to_json

from cluster.database.statements import blank, compiled, in_one_trip
from cluster.models import MAY_CLAIM, Node
from jobs.engine.prepared import prepared
from jobs.engine.results import Result
from jobs.engine.sql import END_RUNS
from jobs.engine.workflows.advancing import SAVE, changes_of
from jobs.engine.workflows.handover import Chain, Offer, handed
from jobs.engine.workflows.progress import stored_progress
from jobs.models import State

QUICK = timedelta(seconds=1)
UNCHANGED = """
SELECT FROM jobs_workflow workflow JOIN jobs_run parent ON parent.id = run_id
WHERE run_id = %(parent)s::bigint AND progress = %(before)s::jsonb AND stops_as = ''
    AND stop_request = '' AND finished_at IS NULL AND EXISTS ({may_claim})
FOR NO KEY UPDATE OF workflow, parent SKIP LOCKED
"""


@cache
def may_claim() -> str:
    return compiled(Node.objects.filter(MAY_CLAIM, pk=blank("id")).order_by().values("pk"))


@cache
def _statement() -> str:
    """Each part gets its rows only if the part before it has given one."""
    unchanged = UNCHANGED.format(may_claim=may_claim())
    end = END_RUNS.replace("%s", "(SELECT %(results)s::json FROM unchanged)")
    save = SAVE.replace("%s", "(SELECT %(changes)s::json FROM ended)").replace("WITH", ",", 1)
    return prepared(f"WITH unchanged AS MATERIALIZED ({unchanged}), ended AS ({end}) {save}")


def goes_on_at_once(result: Result) -> bool:
    """After a longer step it would gain nothing, and the id that was set aside would be old."""
    took = result.finished_at - (result.started_at or result.finished_at)
    return result.state == State.SUCCEEDED and took < QUICK


def record_and_go_on(result: Result, chain: Chain, offer: Offer) -> bool:
    """Whether it did. Either way `chain` is used up."""
    flow = chain.flow
    before, child = stored_progress(flow.steps), flow.only_child_after(chain.step, result)
    if not (child and offer.accept(child, flow.now)):
        return False
    child["id"] = chain.next_id
    offer.taken.append(handed(chain.next_id, flow, child))  # Now, in case the reply is lost.
    values = {"before": before, "results": [result], "changes": [changes_of(flow)]}
    texts = {name: to_json(value).decode() for name, value in values.items()}
    [*_, [(_, next_id, _)]] = in_one_trip(
        [_statement()], texts | {"parent": flow.id, "id": offer.owner}
    )
    if next_id:
        offer.note_chain(flow, child, next_id)
    else:
        offer.taken.pop()
        offer.room[child["lane"]] += 1
    return bool(next_id)
