"""Why a run has not started. It is worked out from live rows, so it can't go stale."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Case, IntegerField, Value, When
from django.db.models.expressions import RawSQL

from jobs.engine.eligibility import FREE_PLACES, Obstacle, conditions
from jobs.engine.pauses import bring_up_to_date
from jobs.models import Hold, Pool, Run, State
from jobs.models.run import IS_RUNNING
from jobs.queries.turns import expected_turns
from jobs.schedules.elapsed import duration

PROMPT = timedelta(seconds=2)
HELD_BY_A_PAUSE = "held until its job is resumed"
HELD_BY_A_RESTORE = "held until someone releases it, as it may have run after the backup"


def explain(runs: Sequence[Run], now: datetime) -> list[tuple[Run, str]]:
    """Each run with its reason: the stored one, or for a waiting run what it waits for.

    The row of a pause that is still going on also gets its count up to now.
    """
    bring_up_to_date(runs)
    waits = _Waits([run for run in runs if run.state == State.WAITING], now)

    def why(run: Run) -> str:
        if run.state == State.RUNNING and run.stop_request:
            return f"stopping: {run.stop_request}"
        if run.state == State.RUNNING and run.awaits_until and not run.is_workflow:
            return f"awaiting its result for another {duration(run.awaits_until - now)}"
        return waits.describe(run) if run.state == State.WAITING else run.reason

    return [(run, why(run)) for run in runs]


class _Waits:
    def __init__(self, waiting: Sequence[Run], now: datetime) -> None:
        self._now = now
        first = Case(*(When(~met, Value(name.value)) for name, met in conditions(now).items()))
        chosen = Run.objects.filter(pk__in=[run.pk for run in waiting])
        self._obstacles = dict(chosen.annotate(obstacle=first).values_list("pk", "obstacle"))
        holds = Hold.objects.filter(run__in=[run.pk for run in waiting if run.held])
        self._restored = set(holds.values_list("run", flat=True))
        running = Run.objects.filter(
            IS_RUNNING, job__in={r.job_id for r in waiting}, exclusive=True
        )
        self._running = dict(running.values_list("job", "pk"))
        free = RawSQL(FREE_PLACES.format(pool="jobs_pool.name"), [], IntegerField())
        pools = Pool.objects.filter(name__in={run.pool for run in waiting if run.pool})
        self._turns = expected_turns(waiting, now)
        self._full = dict(pools.annotate(free=free).filter(free=0).values_list("name", "size"))

    def _deadline(self, run: Run) -> str:
        if run.pinned_to and run.misfire_at and run.misfire_at > self._now:
            return f"; it is missed in {duration(run.misfire_at - self._now)}"
        return ""

    def describe(self, run: Run) -> str:
        turn = self._turns.get(run.pk)
        match self._obstacles.get(run.pk):
            case Obstacle.HELD:
                return HELD_BY_A_RESTORE if run.pk in self._restored else HELD_BY_A_PAUSE
            case Obstacle.NOT_DUE:
                what = "retry due" if run.attempt > 1 else "due"
                return f"{what} in {duration(run.due_at - self._now)}"
            case _ if turn and turn.wait > PROMPT and not run.reason:
                when = f"{'over ' * turn.is_later_still}{duration(turn.wait)}"
                return (
                    f"the pool {turn.pool} starts {turn.pool.rate}: its turn is expected in {when}"
                )
            case Obstacle.JOB_IS_RUNNING if run.job_id in self._running:
                return f"behind run {self._running[run.job_id]}, which is still going"
            case _ if run.pool in self._full:
                return f"the pool {run.pool} is full ({self._full[run.pool]} at once)"
            case _ if run.reason:  # The leader has found that no node suits it.
                return run.reason + self._deadline(run)
            case Obstacle.JOB_IS_RUNNING | Obstacle.EARLIER_RUN:
                return "behind an earlier run of its job"
            case Obstacle.TOO_LATE | Obstacle.EARLIER_MISFIRE:
                return "too late to start as planned"
            case _ if turn:
                return f"the pool {turn.pool} starts {turn.pool.rate}: it is among the next"
            case _:
                return "starting" if self._now - run.due_at < PROMPT else "no node has taken it"
