"""What a node reads and writes about apps."""

from collections.abc import Mapping, Sequence

from cluster.database.statements import brief_transaction, in_one_trip
from cluster.models import MAY_CLAIM, Node
from jobs.operations.outbox import schedule_from_outbox

APPS = r"""
SELECT name, definition::text, reloads, coalesce((
    SELECT json_object_agg(name, sealed ORDER BY name)::text FROM jobs_secret WHERE name = ANY(
        ARRAY(SELECT (regexp_matches(definition->>'env', 'secrets\.(\w+)', 'g'))[1]))), '{}')
FROM jobs_app"""
ONE_APP = f"{APPS} WHERE name = %(app)s"

WAIT = """coalesce(date_part('epoch', swept_at - now())
    + CASE WHEN swept_by = %(id)s THEN %(again)s ELSE %(otherwise)s END, 0)"""
TAKE_SWEEP = f"""
UPDATE jobs_app SET swept_at = now(), swept_by = %(id)s
WHERE name = %(app)s AND ({WAIT} <= 0 OR swept_at > now() + interval '1 minute') RETURNING id"""
WAIT_FOR_SWEEP = f"SELECT {WAIT} FROM jobs_app WHERE name = %(app)s"
SHORTEST_WAIT = 0.01


@brief_transaction()
def report(node: Node, apps: Sequence[str], faults: Mapping[str, str]) -> None:
    Node.objects.filter(pk=node.pk).update(apps=apps, app_faults=faults)
    node.apps = list(apps)  # The agenda goes by these.


def take_sweep(node: Node, app: str, again: float, otherwise: float) -> float:
    with brief_transaction():
        if not Node.objects.filter(MAY_CLAIM, pk=node.pk).exists():
            return SHORTEST_WAIT
    values = {"id": node.pk, "app": app, "again": again, "otherwise": otherwise}
    taken, waits = in_one_trip([TAKE_SWEEP, WAIT_FOR_SWEEP], values)
    return 0 if taken else max([SHORTEST_WAIT, *(float(wait) for (wait,) in waits)])


@brief_transaction(verbatim=True)
def schedule(app: str, bodies: Sequence[str]) -> list[str | None]:
    return schedule_from_outbox(app, bodies)
