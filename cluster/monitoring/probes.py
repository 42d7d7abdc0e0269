"""Health for probes. It means that work gets done, not that a process exists."""

from collections.abc import Callable
from datetime import timedelta

from django.contrib.auth.decorators import login_not_required
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from cluster.database.deadlines import waits_limited_to
from cluster.database.faults import UNREACHABLE, fault_behind
from cluster.database.statements import OUTAGES
from cluster.duties.planner import unplanned, unplanned_tasks
from cluster.models import IS_ALIVE, TAKES_RUNS, Node
from cluster.monitoring.capacity import capacity_fault
from cluster.monitoring.schema_check import schema_mismatch
from cluster.node.heartbeat import LEASE
from jobs.engine.overdue import due_by

PROBE_SECONDS = 2
STALLED_AFTER = LEASE + timedelta(seconds=1)  # A change of leader is not a stall.


def _unready() -> str:
    return "this server is too old for the schema" if schema_mismatch() else ""


def _stalled() -> str:
    overdue = Now() - STALLED_AFTER
    if (
        unplanned().filter(next_at__lt=overdue).exists()
        or unplanned_tasks().filter(at__lt=overdue).exists()
    ):
        return "slots are overdue, and no scheduler is planning them"
    if due_by(overdue).exists() and not Node.objects.filter(TAKES_RUNS).exists():
        return "runs are overdue, and no worker is taking them"
    return ""


def _failing() -> str:
    reports = Node.objects.filter(IS_ALIVE).values_list("failing_loops", flat=True)
    failures = {failure["loop"]: failure["error_type"] for report in reports for failure in report}
    return "; ".join(
        f"a node has not been able to {loop} ({why})" for loop, why in failures.items()
    )


def _probe(check: Callable[[], str]) -> Callable[[HttpRequest], HttpResponse]:
    """Open to anyone, so it names no host, job or node."""

    @login_not_required
    @never_cache
    @require_safe
    def view(request: HttpRequest) -> HttpResponse:
        try:
            with waits_limited_to(PROBE_SECONDS):
                fault = check()
        except OUTAGES as error:
            fault = fault_behind(error) or UNREACHABLE
        return JsonResponse({"status": fault or "ok"}, status=503 if fault else 200)

    return view


readyz = _probe(_unready)
healthz = _probe(lambda: _unready() or capacity_fault() or _failing() or _stalled())
