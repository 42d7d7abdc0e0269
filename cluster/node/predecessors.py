"""Proof of death: a node that starts after a crash need not wait for the old lease to end.

Only proof may cut a lease short. A closed connection is none, since a proxy's restart closes them
all under a healthy node. A free lock is: each start of a node holds one in its home for as long as
any of its own processes lives (`lock_file.py`), and its row names that lock. So a node that finds
its name's lock free declares that start dead, and settles its runs before it joins.

Results that the earlier start left on disk are recorded first, or a run that succeeded would be
taken for lost and started again. If any of this fails, the lease decides as usual.
"""

from django.conf import settings
from django.db.models.functions import Least, Now

from cluster.database.statements import LoggedFailures, brief_transaction
from cluster.duties import reaper
from cluster.models import Node
from cluster.node import lock_file
from cluster.restores.origin import is_original
from cluster.runner.postgres.results import record
from cluster.runner.spool import Spool


def settle_predecessors(name: str) -> None:
    with LoggedFailures("settle the runs of its last start, so they wait for its lease to end"):
        starts = lock_file.starts(settings.TICKWELL_HOME, name)
        if ended := [start for start in starts if not start.is_running]:
            _settle(name, [start.identity for start in ended])
        for start in ended:
            start.path.unlink(missing_ok=True)


def _settle(name: str, locks: list[str]) -> None:
    proven = Node.objects.filter(name=name, lock__in=locks, ended_at=None)
    with brief_transaction():
        # Nothing may be done in a restored copy until it has been paused.
        owners = set(proven.values_list("pk", flat=True) if is_original() else ())
    if not owners:
        return
    results = [result for result in Spool().load() if result.owner in owners]
    if results and record(results):
        raise TimeoutError("one of its results waits for a lock")
    with brief_transaction():
        proven.update(expires_at=Least("expires_at", Now()))
        reaper.declare_dead(owners, is_proven=True)
    reaper.reap_orphans()
