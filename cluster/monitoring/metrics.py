"""/metrics. It describes the whole cluster, or some groups' jobs, and never scans the history."""

from collections import Counter
from collections.abc import Iterator, Mapping

from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Min, Q
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from cluster.database.statements import brief_transaction
from cluster.models import TAKES_RUNS, Node
from cluster.monitoring.job_metrics import ByJob
from cluster.monitoring.tallies import BANDS_PER_DOUBLING, seconds_late
from cluster.monitoring.totals import totals
from cluster.monitoring.turnover import listed_nodes
from jobs.actions.base import Lane
from jobs.alerts.outbox import UNSENT
from jobs.api.request import BearerToken
from jobs.engine.hung import hung_runs
from jobs.engine.overdue import OVERDUE_AFTER, due_by
from jobs.engine.sql import database_now
from jobs.models import Channel, Job, Message, Pause, Role, Run, State, Trigger
from jobs.models.job import is_paused
from jobs.models.run import IS_RUNNING, LIVE
from jobs.operations.access import EVERY_GROUP

NODE_STATES = ("alive", "draining", "stopped", "dead")
# From 4 ms to 17 minutes, each four times the one before.
BUCKET_BANDS = range(2 * BANDS_PER_DOUBLING, 21 * BANDS_PER_DOUBLING, 2 * BANDS_PER_DOUBLING)
MIDDLE_OF_A_BAND = 2 ** (-0.5 / BANDS_PER_DOUBLING)
MOST_GROUPS = 50


@login_not_required
@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if not (actor := BearerToken()(request)):
        advice = "Send the header Authorization: Bearer TOKEN.\n"
        return HttpResponse(advice, "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    groups = [group for group in request.GET.getlist("group") if group]
    if not all(actor.may(Role.VIEWER, group) for group in groups or [EVERY_GROUP]):
        advice = "This needs a token for every group, or ?group= with groups that it may view.\n"
        return HttpResponse(advice, "text/plain", 403)
    jobs = Job.objects.all()
    parts = [ByJob(jobs.filter(group__in=groups))] if groups else [Cluster(), ByJob(jobs)]
    with brief_transaction():
        return HttpResponse(b"".join(map(generate_latest, parts)), CONTENT_TYPE_PLAIN_0_0_4)


class Cluster(Collector):
    def collect(self) -> Iterator[Metric]:
        for part in (_nodes, _jobs, _live_runs, _ended_runs, _alerts):
            yield from part()


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"tickwell_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"tickwell_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _nodes() -> Iterator[Metric]:
    nodes = [(node.state, node.leader) for node in listed_nodes(database_now()).with_status()]
    states = Counter(state for state, _ in nodes)
    yield _gauges("nodes", "Nodes, by state.", "state", {s: states[s] for s in NODE_STATES})
    yield _gauge("has_leader", "1 if a live node leads.", any(leads for _, leads in nodes))
    yield _gauge("workers", "Nodes that take runs.", Node.objects.filter(TAKES_RUNS).count())
    yield _gauge(
        "paused", "1 if the whole cluster is paused.", Pause.objects.filter(group="").count()
    )


def _jobs() -> Iterator[Metric]:
    jobs = Job.objects.order_by()
    rows = jobs.values_list("group").annotate(
        every=Count("*"),
        paused_jobs=Count("pk", filter=is_paused()),
        failing=Count("pk", filter=Q(~is_paused(), failures__gt=0)),
    )
    states, failing = {"active": 0, "paused": 0}, Counter[str]()
    for group, every, paused, failed in rows:
        states["active"] += every - paused
        states["paused"] += paused
        failing[group] = failed
    named = dict((+failing).most_common(MOST_GROUPS))
    named[""] = failing.total() - sum(named.values())
    yield _gauges("jobs", "Jobs, by state.", "state", states)
    meaning = f"Active jobs whose last slot failed. Beyond {MOST_GROUPS} groups, under no group."
    yield _gauges("jobs_failing", meaning, "group", named)
    now = database_now()
    behind = Trigger.objects.filter(next_at__lte=now)
    oldest = behind.filter(error="").aggregate(at=Min("next_at"))["at"] or now
    lag = (now - oldest).total_seconds()
    yield _gauge("planning_lag_seconds", "Age of the oldest slot that has no run yet.", lag)
    broken = behind.exclude(error="").count()
    yield _gauge("triggers_broken", "Due triggers that can't be planned.", broken)


def _live_runs() -> Iterator[Metric]:
    now, idle = database_now(), dict.fromkeys(map(str, Lane), 0)
    running = dict(Run.objects.filter(IS_RUNNING).values_list("lane").annotate(Count("pk")))
    yield _gauges("runs_running", "Runs under way.", "lane", idle | running)
    hung = len(hung_runs(Run.objects.all(), now))
    yield _gauge("runs_hung", "Runs that hold up their job's slots for longer than usual.", hung)
    rows = list(
        due_by(now - OVERDUE_AFTER).values_list("lane").annotate(Count("pk"), Min("due_at"))
    )
    overdue = {lane: count for lane, count, _ in rows}
    yield _gauges("runs_overdue", "Runs that are due and have not started.", "lane", idle | overdue)
    wait = now - min((oldest for _, _, oldest in rows), default=now)
    yield _gauge("longest_wait_seconds", "Of the overdue runs.", wait.total_seconds())


def _ended_runs() -> Iterator[Metric]:
    states, bands = Counter[str](), Counter[int]()
    for state, band, runs in totals():
        states[state] += runs
        if band >= 0:
            bands[band] += runs
    ended = CounterMetricFamily("tickwell_runs", "Runs that have ended.", labels=["state"])
    for state in State.values:
        if state not in LIVE:
            ended.add_metric([state], states[state])
    yield ended
    buckets = [
        (f"{seconds_late(edge):g}", sum(runs for band, runs in bands.items() if band <= edge))
        for edge in BUCKET_BANDS
    ]
    yield HistogramMetricFamily(
        "tickwell_run_lateness_seconds",
        "From due to started, of runs that have ended. The sum is an estimate.",
        buckets=[*buckets, ("+Inf", bands.total())],
        sum_value=sum(seconds_late(band) * MIDDLE_OF_A_BAND * runs for band, runs in bands.items()),
    )


def _alerts() -> Iterator[Metric]:
    failing = Channel.objects.filter(~Q(error="") | Q(secret=None)).count()
    yield _gauge("channels_failing", "Alert channels whose last try failed.", failing)
    unsent = Message.objects.filter(UNSENT).count()
    yield _gauge("alert_messages_unsent", "Messages that wait for a try.", unsent)
