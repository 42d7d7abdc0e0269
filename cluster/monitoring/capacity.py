"""Whether the database has run out of disk or connections. It answers all the same, so ask."""

from psycopg.errors import DiskFull

from cluster.database import faults
from cluster.models import IS_ALIVE, Node


def disk_fault() -> str:
    """A table may be on another disk than the one that is tried, so the nodes' errors count too."""
    reports = Node.objects.filter(
        IS_ALIVE, failing_loops__contains=[{"error_type": DiskFull.__name__}]
    )
    return faults.DISK_FULL if faults.disk_is_full() or reports.exists() else ""


def capacity_fault() -> str:
    return disk_fault() or ("" if faults.free_connections() else faults.NO_CONNECTIONS)
