"""`last.NAME` and `run.last_success`: where a job's earlier runs left off.

A run reads them as it is claimed, when no earlier run of its job is going, and keeps them for its
retries. A success moves them on in the transaction that ends it. Until a job's first success after
it began to refer to one, that is read from the history.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from django.db.models import Q

from jobs.engine.sql import execute, in_index_order
from jobs.exceptions import Refusal
from jobs.models import Cause, Job, Run, State, Watermark
from jobs.models.run import HAS_A_TIME
from jobs.models.values import Values, is_sealed
from jobs.schedules.instants import zone_named

LAST_SUCCESS = "run.last_success"
SUCCESSES_SEARCHED = 20

MOVE_ON = """
INSERT INTO jobs_watermark AS old (job_id, name, value, as_of, origin)
SELECT DISTINCT ON (job_id, name) job_id, name, value, as_of, origin
FROM json_populate_recordset(NULL::jobs_watermark, %s) ORDER BY job_id, name, as_of DESC
ON CONFLICT (job_id, name) DO UPDATE
SET value = excluded.value, as_of = excluded.as_of, origin = excluded.origin
WHERE old.as_of {before} excluded.as_of
"""


def names_read(reads: Iterable[str] | None, source: str) -> list[str]:
    return [each.partition(".")[2] for each in reads or () if each.startswith(f"{source}.")]


def watermarks_in(reads: Iterable[str] | None) -> list[str]:
    return [each for each in reads or () if not each.startswith("after.")]


def move_on(settled: Sequence[Run]) -> None:
    """For runs whose jobs are locked."""
    successes = [run for run in settled if run.job.reads and run.state == State.SUCCEEDED]
    # One that is new is taken from the history first, or a late retry would set it back.
    for job in {run.job for run in successes}:
        _store([mark for mark in current(job) if not mark.pk])
    # A retry starts from what its first attempt read, so another run of its time may be ahead.
    for is_retry in {run.attempt > 1 for run in successes}:
        runs = [run for run in successes if (run.attempt > 1) == is_retry]
        marks = [mark for run in runs for mark in _given_by(run, watermarks_in(run.job.reads))]
        _store(marks, wins_ties=not is_retry)


def _store(marks: Sequence[Watermark], wins_ties: bool = True) -> None:
    columns = ("job_id", "name", "value", "as_of", "origin")
    rows = [{column: getattr(mark, column) for column in columns} for mark in marks]
    execute(MOVE_ON.format(before="<=" if wins_ties else "<"), rows)


def current(job: Job) -> list[Watermark]:
    """Those that it refers to, and that a run has given or someone has reset."""
    names = watermarks_in(job.reads)
    marks = {mark.name: mark for mark in Watermark.objects.filter(job=job, name__in=names)}
    if len(marks) < len(names):
        successes = Run.objects.filter(HAS_A_TIME, job=job, state=State.SUCCEEDED)
        latest = successes.exclude(cause=Cause.BACKFILL).order_by("-scheduled_for")
        with in_index_order():
            runs = list(latest.defer(None).defer("output", "inputs")[:SUCCESSES_SEARCHED])
        for run in runs:
            marks |= {m.name: m for m in _given_by(run, [n for n in names if n not in marks])}
    return sorted(marks.values(), key=lambda mark: mark.name)


def _given_by(run: Run, names: Sequence[str]) -> list[Watermark]:
    if not names or _is_of_a_backfill(run):
        return []
    at = run.scheduled_for.astimezone(zone_named(run.timezone))
    given = {LAST_SUCCESS: Values({"value": at.isoformat()})}
    with suppress(Refusal):
        outputs = Values.unpacked(run.outputs)
        for name in set(names_read(names, "last")) & outputs.values.keys():
            given[f"last.{name}"] = Values.taken_from([outputs], {"value": outputs.values[name]})
    common = {"job_id": run.job_id, "as_of": run.scheduled_for, "origin": f"run {run.pk}"}
    return [Watermark(name=n, value=given[n].packed(), **common) for n in names if n in given]


def _is_of_a_backfill(run: Run) -> bool:
    earlier = Run.objects.filter(slot=run.slot, attempt__lt=run.attempt, cause=Cause.BACKFILL)
    return run.cause == Cause.BACKFILL or (run.attempt > 1 and earlier.exists())


def hand_to(reservations: Mapping[int, int | None]) -> dict[int, str]:
    """Add them to the inputs of runs that have just been claimed, and give those by id.

    A run has no reservation if this very transaction has started it.
    """
    # If this node has stalled since, another may have taken one, which keeps what it read then.
    is_still_ours = Q(reservation__in=set(reservations.values()))
    is_started_here = Q(pk__in=[pk for pk, number in reservations.items() if number is None])
    ours = Run.objects.filter(is_still_ours | is_started_here, pk__in=reservations)
    runs = ours.filter(parent=None).select_related("job").select_for_update(of=("self",))
    handed = {}
    for run in runs.defer(None).only("attempt", "inputs", "job__reads", "job__definition"):
        with suppress(Refusal):  # Its node then can't read them either, and says so.
            inputs = Values.unpacked(run.inputs)
            # A first attempt has some already if it was reserved before, and put back.
            if run.attempt == 1 or "last" not in inputs.values:
                handed[run.pk] = _with_watermarks(inputs, current(run.job))
            if is_sealed(packed := handed.get(run.pk, run.inputs)) and not run.job.spec.is_admins:
                handed[run.pk] = _without_secrets(Values.unpacked(packed))
    for run_id, packed in handed.items():
        Run.objects.filter(pk=run_id).update(inputs=packed)
    return handed


def _without_secrets(inputs: Values) -> str:
    """An editor may have made the job what it is since a run with secrets gave these."""
    return inputs._replace(values=inputs.values | {"last": inputs.masked()["last"]}).packed()


def _with_watermarks(inputs: Values, marks: Sequence[Watermark]) -> str:
    sources = [inputs]
    values: dict[str, Any] = inputs.values | {"last": {}, "run": {}}
    for mark in (mark for mark in marks if mark.value):
        try:
            sources.append(given := Values.unpacked(mark.value))
        except Refusal:  # To start from the param instead would repeat all the work.
            return mark.value
        source, _, name = mark.name.partition(".")
        values[source][name] = given.values["value"]
    return Values.taken_from(sources, values).packed()
