"""Which runs are still to be sent as spans, and the loop that sends them.

No index finds runs by when they ended. So, as for the tallies, a mark moves through them by id, and
keeps the ids that it has passed and not sent: runs that have not ended, runs that the collector did
not take, and ids with no row, whose transaction may yet commit. It passes no more ids while the
collector refuses, which keeps that list short.

The mark is saved after the collector has answered. A leader that dies in between loses nothing, and
the next sends those spans again, with the same ids.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import cached_property

from cluster.database.deadlines import limit_waits
from cluster.database.statements import STATEMENT_SECONDS, LoggedFailures, brief_transaction
from cluster.models import TraceMark
from cluster.monitoring.traces.collector import Collector
from cluster.monitoring.traces.spans import Spans
from jobs.engine.sql import database_now, execute
from jobs.models import Run
from jobs.models.run import LIVE
from jobs.tracing.variables import whole_number

STRIDE = 20_000  # The ids in one statement, and the new ones in one pass.
KEPT_FOR = timedelta(hours=1)  # A span that the collector has not taken by then is dropped.
FIRST_LOOK_BACK = timedelta(minutes=1)  # Runs can end before a new cluster has a leader.
COMMITS_WITHIN_SECONDS = 120  # An id that still has no row then will never have one.
LONGEST_REST_SECONDS = 30
STOP_SECONDS = 2

# Whether each has ended, and whether it gets a span. A slot that was skipped or missed does not.
LOOK = """
SELECT id, finished_at IS NOT NULL, finished_at >= (SELECT since FROM cluster_tracemark)
    AND (parent_id IS NOT NULL OR state NOT IN ('skipped', 'missed'))
FROM jobs_run WHERE id = ANY(ARRAY(SELECT json_array_elements_text(%s)::bigint)) ORDER BY id
"""
# A leader that was frozen must not set the mark back. The ORM takes seconds over a long list.
SAVE = """
UPDATE cluster_tracemark mark SET passed = moved.passed, pending = moved.pending
FROM json_to_recordset(%s) moved (was bigint, passed bigint, pending bigint[])
WHERE mark.passed = was
"""


class Sender:
    def __init__(self, leads: Callable[[], bool]) -> None:
        self._leads, self._collector = leads, Collector()
        self._rest = whole_number("OTEL_BSP_SCHEDULE_DELAY", 5000) / 1000
        self._batch = whole_number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)
        self._newest_ids = deque[tuple[float, int]]()  # As each recent pass found it.
        self._settled = 0  # No id up to this will get a row any more.
        self._sending = threading.Lock()

    @cached_property
    def _spans(self) -> Spans:
        """It reads the environment, and so can fail, which a pass survives."""
        return Spans()

    def run(self) -> None:
        """It is no loop of the node's health: a collector's trouble must not fail a probe."""
        limit_waits(STATEMENT_SECONDS + 1)
        failures, rest = LoggedFailures("send traces"), self._rest
        while True:
            with self._sending, failures:
                while self._leads() and self.send():
                    pass
            rest = min(2 * rest, LONGEST_REST_SECONDS) if failures.failing else 0
            time.sleep(rest := max(rest, self._rest))

    def stop(self) -> None:
        """Give a pass a moment to save its mark, or its spans would be sent twice."""
        self._sending.acquire(timeout=STOP_SECONDS)

    def send(self) -> bool:
        """One pass. Whether there are more ids to pass at once."""
        mark, newest = _read_mark()
        self._note(newest)
        pending, passed = set(mark.pending), mark.passed
        try:
            self._send_among(mark.pending, pending)
            passed = max(passed, min(newest, passed + STRIDE))
            fresh = range(mark.passed + 1, passed + 1)
            pending.update(fresh)
            self._send_among(list(fresh), pending)
        finally:
            if (passed, len(pending)) != (mark.passed, len(mark.pending)):
                moved = {"was": mark.passed, "passed": passed, "pending": sorted(pending)}
                with brief_transaction():
                    execute(SAVE, [moved])
        return passed < newest

    def _note(self, newest: int) -> None:
        now = time.monotonic()
        self._newest_ids.append((now, newest))
        while self._newest_ids and self._newest_ids[0][0] <= now - COMMITS_WITHIN_SECONDS:
            _, self._settled = self._newest_ids.popleft()

    def _send_among(self, ids: Sequence[int], pending: set[int]) -> None:
        """Send those that have ended, and take out of `pending` all that are done with."""
        for part in _parts(ids, STRIDE):
            with brief_transaction():
                rows = execute(LOOK, part)
            absent = set(part).difference(pk for pk, *_ in rows)
            pending.difference_update(pk for pk in absent if pk <= self._settled)
            pending.difference_update(
                pk for pk, ended, is_wanted in rows if ended and not is_wanted
            )
            for batch in _parts([pk for pk, _, is_wanted in rows if is_wanted], self._batch):
                if not self._leads():
                    return
                if spans := self._spans.of(batch):
                    self._collector.send(spans)
                pending.difference_update(batch)


@brief_transaction()
def _read_mark() -> tuple[TraceMark, int]:
    """With the newest run's id. If tracing has been off for long, the mark begins afresh."""
    now, newest = (
        database_now(),
        Run.objects.order_by("pk").values_list("pk", flat=True).last() or 0,
    )
    if mark := TraceMark.objects.filter(since__gt=now - 2 * KEPT_FOR).first():
        TraceMark.objects.filter(since__lt=now - KEPT_FOR).update(since=now - KEPT_FOR)
        return mark, newest
    passed = max(0, newest - STRIDE)
    earlier = Run.objects.filter(pk__lte=passed).values_list("pk", flat=True)
    live = [pk for state in LIVE for pk in earlier.filter(state=state)]  # Each has its own index.
    mark = TraceMark(pk=1, passed=passed, pending=live, since=now - FIRST_LOOK_BACK)
    mark.save()
    return mark, newest


def _parts(ids: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
