"""Reserved is not started.

A claim only *reserves* runs: they become `running`, with an owner and the claim's number in
`Run.reservation`. Moments before a slice of them begins, the owner commits one `StartMark` that
lists the slice. Until then nothing has been called, so a reserved run can go back to `waiting` as
the same attempt: when its job is edited or paused, when it is cancelled, or when its node dies or
stalls. Only a marked run can be `lost`.

The mark holds a share lock on its runs until it commits. So whoever would put a run back locks it
first, and looks for a mark in a later statement.

A running run with no reservation has started. Nodes of 0.1.0 claim in that way, and the column is
cleared at a run's next write, so that its mark can be removed.
"""

from datetime import timedelta

from django.db.models import Exists, Func, OuterRef, Q, QuerySet
from django.db.models.expressions import Combinable
from django.db.models.functions import Now

from jobs.actions.base import Lane
from jobs.engine.sql import News, announce
from jobs.models import Run, StartMark, State
from jobs.models.run import IS_RUNNING

# A node that is well marks a run before its instant, or else is busy marking others.
STALLED_AFTER = timedelta(seconds=0.4)


def _is_marked() -> Combinable:
    this_run = Func(OuterRef("pk"), template="ARRAY[%(expressions)s]")
    marks = StartMark.objects.filter(reservation=OuterRef("reservation"), runs__contains=this_run)
    return Exists(marks)


def reserved(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Nothing of a workflow has begun until it is opened, whatever its mark says."""
    is_unbegun = Q(lane=Lane.WORKFLOW) | Q(~_is_marked())
    return runs.filter(IS_RUNNING, is_unbegun, reservation__isnull=False)


def stalled() -> QuerySet[Run]:
    """Reserved runs that are overdue, of a node that is starting nothing."""
    recent_marks = StartMark.objects.filter(owner=OuterRef("owner"), at__gt=Now() - STALLED_AFTER)
    late = Run.objects.filter(started_at__lt=Now() - STALLED_AFTER, stop_request="")
    return reserved(late.filter(~Exists(recent_marks)))


def revoke(runs: QuerySet[Run]) -> None:
    """Make those that are only reserved wait again, and lock all that wait: none can start now."""
    # Waiting ones first, or one could be reserved between the two statements and escape both.
    list(runs.filter(state=State.WAITING).select_for_update(of=("self",)).values_list("pk"))
    put_back_reserved(reserved(runs))


def put_back_reserved(runs: QuerySet[Run], skip_locked: bool = False) -> None:
    locked = runs.select_for_update(of=("self",), skip_locked=skip_locked)
    if ids := list(locked.values_list("pk", flat=True)):
        put_back(reserved(Run.objects.filter(pk__in=ids)))


def put_back(runs: QuerySet[Run]) -> None:
    """They are locked and have not begun. One that has been asked to stop is left to be ended."""
    waiting = {"state": State.WAITING, "started_at": None, "reservation": None, "version": None}
    if runs.filter(stop_request="").update(owner=None, node="", **waiting):
        announce(News.RUNS)


def spent_marks() -> QuerySet[StartMark]:
    """Without its mark, a running run would seem not to have started."""
    in_use = Run.objects.filter(IS_RUNNING, reservation__isnull=False).values("reservation")
    return StartMark.objects.filter(at__lt=Now() - STALLED_AFTER).exclude(reservation__in=in_use)
