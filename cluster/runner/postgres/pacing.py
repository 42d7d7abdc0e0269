"""How a claim gives out the turns of a pool that has a rate.

A turn comes one `spacing` after the pool's `last_turn_at`. That is a little longer than the rate
asks for, as room for a start that is late (`jobs/specs/pool.py`). A backlog can afford the room.
Clock slots that come exactly at the rate can't: each would start later than the last, until one
misfired.

So a slot leaves no room if its turn comes within a period of its time, or if its trigger will soon
bring another, and `last_turn_at` is set back by that much. If its node does begin it late, it says
so, and the next turn is put off. Later slots make up a delay of less than a period, by no more in
each than calls differ in their time on the way. A longer delay may mean that there are too many
slots, and making it up would pass the rate for good.
"""

from cluster.database.statements import in_one_trip
from cluster.runner.claim_timer import RATE_AHEAD, UNNOTED_LATENESS
from jobs.engine import eligibility
from jobs.specs.pool import TRAVEL_SECONDS

CATCH_UP_SECONDS = TRAVEL_SECONDS - UNNOTED_LATENESS  # In each period.
RECURS_WITHIN = "interval '2 min'"  # Slots that come less often have time to spare, or misfire.

# Of a row of jobs_pool. PostgreSQL reads a rate's s, m, h and d as units of time.
COUNT = "split_part(rate, '/', 1)::float"
PERIOD = "date_part('epoch', ('1 ' || split_part(rate, '/', 2))::interval)"
ROOM = f"(spacing - {PERIOD} / {COUNT})"

# A statement of its own, so that the claim counts the pool's runs after it has the lock.
LOCK_POOL = "SELECT id FROM jobs_pool WHERE name = %(pool)s FOR NO KEY UPDATE"
NEXT_TURN = eligibility.NEXT_TURN.format(pool="%(pool)s")
NEXT_START = f"greatest(statement_timestamp(), {NEXT_TURN})"
# With no rate there is no spacing, and `least` passes over the NULL.
FITS_IN_POOL = f"""least(%(limit)s, {eligibility.FREE_PLACES.format(pool="%(pool)s")}, (
    SELECT greatest(0, 1 + floor(
        ({RATE_AHEAD} - date_part('epoch', {NEXT_START} - statement_timestamp())) / spacing))::int
    FROM jobs_pool WHERE name = %(pool)s AND spacing IS NOT NULL))"""

# It follows `chosen`, the runs that are being claimed. `gap` is the time from each to the next.
PACING = f""",
batch AS MATERIALIZED (
    SELECT ARRAY(SELECT pk FROM chosen) AS runs, greatest({NEXT_START}, max(due_at)) AS first,
        min(due_at) AS oldest, bool_and(cause = 'clock' AND attempt = 1) AS are_slots,
        min((SELECT next_at FROM jobs_trigger WHERE id = chosen.trigger_id)) AS recurs_at
    FROM chosen HAVING count(*) > 0),
pace AS MATERIALIZED (
    SELECT runs, first, spacing, interval '1 s' * CASE
        WHEN are_slots AND delay < {PERIOD} - {CATCH_UP_SECONDS}
        THEN ({PERIOD} - least(delay, {CATCH_UP_SECONDS})) / {COUNT}
        WHEN are_slots AND recurs_at < first + {RECURS_WITHIN} THEN {PERIOD} / {COUNT}
        ELSE spacing END AS gap
    FROM jobs_pool, batch, date_part('epoch', first - oldest) delay
    WHERE name = %(pool)s AND spacing IS NOT NULL),
given AS (
    UPDATE jobs_pool
    SET last_turn_at = first + cardinality(runs) * gap - pace.spacing * interval '1 s'
    FROM pace WHERE name = %(pool)s)"""
GIVEN_START = "(SELECT first + (array_position(runs, run.id) - 1) * gap FROM pace)"
SPACING = "(SELECT spacing FROM pace)"

PUT_OFF = f"""
UPDATE jobs_pool SET last_turn_at = greatest(
    last_turn_at, to_timestamp(%(began)s - {ROOM} - {TRAVEL_SECONDS} / {COUNT}))
WHERE name = (SELECT pool FROM jobs_run WHERE id = %(run)s) AND spacing IS NOT NULL
RETURNING id
"""


def note_late_start(run_id: int, began: float) -> None:
    in_one_trip([PUT_OFF], {"run": run_id, "began": began})
