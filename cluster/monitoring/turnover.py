"""Which nodes that have gone are missed, and which have been replaced under another name.

A container gets a new name at each deploy, so names can't tell. Numbers can: while as many nodes
run as usual, none is missed. A node that is not missed is replaced once a new name has joined after
it, and is then no longer listed. Its row stays until it is pruned.
"""

from collections import Counter
from datetime import datetime, timedelta
from itertools import accumulate

from django.db.models import Case, Min, Q, Value, When
from django.db.models.functions import Greatest, Now

from cluster.models import IS_ALIVE, Node, NodeQuerySet

USUAL_WINDOW = timedelta(hours=24)
# A rolling upgrade runs an extra node for a while, which must not become the number to expect.
USUAL_AFTER = timedelta(minutes=10)
MOST_STARTS = 1000
DEATH_IS_NEWS_FOR = timedelta(hours=1)
WORKED_UNTIL = Case(
    # One that is finishing its last runs may long since have been replaced.
    When(stopping_since__isnull=False, then="stopping_since"),
    When(stopped=True, then="ended_at"),
    When(IS_ALIVE, then=Now()),
    default="last_heartbeat",
)


def listed_nodes(now: datetime) -> NodeQuerySet:
    """The latest start of each node, but for those that have been replaced."""
    current = Node.objects.current()
    first_starts = Node.objects.values("name").annotate(first=Min("pk")).values("first")
    if not (newcomer := Node.objects.filter(pk__in=first_starts).order_by("started_at").last()):
        return current
    joined = newcomer.started_at
    stopped = Q(stopped=True, started_at__lt=joined)
    if newcomer.ended_at:  # It took the place of none that outlived it.
        stopped &= Q(ended_at__lt=newcomer.ended_at)
    died = Q(stopped=False, ended_at__lt=now - DEATH_IS_NEWS_FOR, last_heartbeat__lt=joined)
    has_successor = stopped | died
    gone = current.filter(has_successor).order_by("stopped", "-last_heartbeat")
    if not gone.exists():
        return current
    others = current.filter(~has_successor, last_heartbeat__gt=now - USUAL_WINDOW).count()
    missed = list(gone.values_list("pk", flat=True)[: max(0, usual_number(now) - others)])
    return current.filter(~has_successor | Q(pk__in=missed))


def usual_number(now: datetime) -> int:
    """The size of the largest set of nodes that lately all ran together for more than a moment.

    In a long rollout one extra node may run all the time, but it is a different one each minute.
    """
    since = now - USUAL_WINDOW
    recent = Node.objects.filter(last_heartbeat__gt=since).order_by("-last_heartbeat")
    rows = recent.values_list(Greatest("started_at", Value(since)), WORKED_UNTIL, "ended_at")
    if not (spans := list(rows[:MOST_STARTS])):
        return 0
    last_end = max((ended_at for _, _, ended_at in spans if ended_at), default=now)
    age = last_end - min(start for start, _, _ in spans)
    needed = min(USUAL_AFTER, age / 2)  # Less, in a young cluster.
    changes = Counter[datetime]()
    for start, end, _ in spans:
        if start + needed < end:
            changes[start + needed] += 1
            changes[end] -= 1
    return max(accumulate(changes[instant] for instant in sorted(changes)), default=0)
