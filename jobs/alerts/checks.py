"""The leader's periodic checks, for alerts that no run's end causes, such as a run being too long.

A rule keeps the keys of what its last check found (`told`), and alerts only about new ones.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Exists, F, Max, OuterRef, Q, Subquery, Value
from django.db.models.functions import Coalesce

from jobs.actions.base import Lane
from jobs.alerts.events import NewAlert, raise_alerts
from jobs.engine.hung import hung_runs
from jobs.engine.sql import database_now
from jobs.models import AlertRule, AuditEntry, Job, Pause, Run, State, Trigger
from jobs.models.alert import Kind
from jobs.models.job import is_paused
from jobs.models.run import HAS_A_TIME, IS_RUNNING
from jobs.schedules import spell_duration
from jobs.schedules.words import counted

log = logging.getLogger(__name__)

# Each alert comes with a key, which is the same at every check that finds the same occurrence.
Findings = Iterator[tuple[str, NewAlert]]
Finder = Callable[[AlertRule, datetime], Findings]

# A rule's `marks` are the newest run id at each of its last few checks, and a check reads from the
# oldest mark. One would not do: a run with a lower id may commit later.
MARKS_KEPT = 3
MOST_MISSED = 20_000  # For one rule in one check. A message lists only a few anyway.


def watch(more_finders: Sequence[Finder] = ()) -> None:
    """Check every rule that needs it, and create the new alerts. Needs a transaction."""
    with_checks = AlertRule.objects.filter(
        Q(when__overlap=[Kind.MISSED, Kind.NODE_DEAD, Kind.TAKEOVER])
        | Q(running_for__isnull=False)
        | Q(no_success_for__isnull=False)
    )
    if not (rules := list(with_checks.select_for_update(skip_locked=True, no_key=True))):
        return
    now, newest, alerts = database_now(), newest_run(), []
    finders = (_missed, _hung, _running_too_long, _without_success, *more_finders)
    for rule in rules:
        try:
            with transaction.atomic():
                found = {key: alert for finder in finders for key, alert in finder(rule, now)}
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:  # One broken rule must not silence the others.
            log.warning("the alert %s can't be checked: %r", rule, error)
            continue
        alerts += [found[key] for key in found.keys() - set(rule.told)]
        marks = [*rule.marks, newest][-MARKS_KEPT:]
        if (set(rule.told), rule.marks) != (set(found), marks):
            AlertRule.objects.filter(pk=rule.pk).update(told=list(found), marks=marks)
    raise_alerts(alerts)


def newest_run() -> int:
    return Run.objects.aggregate(newest=Max("pk"))["newest"] or 0


def _covered(rule: AlertRule, path: str = "job__") -> Q:
    if rule.job_id:
        return Q(**{f"{path}pk": rule.job_id})
    return Q(**{f"{path}group": rule.group}) if rule.group else Q()


def _missed(rule: AlertRule, now: datetime) -> Findings:
    if Kind.MISSED not in rule.when:
        return
    # A pinned run is missed through `finish`, which has raised its alert.
    missed = Run.objects.filter(_covered(rule), state=State.MISSED, pinned_to="")
    # Most rows are inserted as missed, with `finished_at` equal to their slot, and are found by id.
    # A few waited first, so their ids are old, and they are found by when they ended.
    written = missed.filter(pk__gt=rule.marks[0] if rule.marks else newest_run())
    ended = missed.filter(
        scheduled_for__gt=now - timedelta(days=1),
        finished_at__gt=max(now - timedelta(hours=1), rule.since),
    ).exclude(finished_at=F("scheduled_for"))
    columns = ("pk", "slot", "job__group", "job__name", "count", "reason")
    rows = written.values_list(*columns).union(ended.values_list(*columns), all=True)
    for pk, slot, group, name, count, reason in rows[:MOST_MISSED]:
        text = f"missed {counted(count, 'slot')}: {reason}"
        yield str(slot), NewAlert(rule.channel_id, Kind.MISSED, f"{group}/{name}", text, now, pk)


def _hung(rule: AlertRule, now: datetime) -> Findings:
    """Whoever wants to hear of missed slots wants to hear of those that a hung run keeps back."""
    if Kind.MISSED not in rule.when:
        return
    for hung in hung_runs(Run.objects.filter(_covered(rule)), now):
        run, text = hung.run, f"seems to have hung: it {hung}"
        alert = NewAlert(rule.channel_id, Kind.RUNNING_FOR, str(run.job), text, now, run.pk)
        yield f"hung {run.pk}", alert


def _running_too_long(rule: AlertRule, now: datetime) -> Findings:
    if not rule.running_for:
        return
    runs = Run.objects.filter(
        _covered(rule), IS_RUNNING, started_at__lte=now - rule.running_for, parent=None
    )
    rows = runs.values_list("pk", "job__group", "job__name", "node", "lane")
    for pk, group, name, node, lane in rows:
        where = "" if lane == Lane.WORKFLOW else f" on {node}"
        text = f"has been running{where} for over {spell_duration(rule.running_for)}"
        alert = NewAlert(rule.channel_id, Kind.RUNNING_FOR, f"{group}/{name}", text, now, pk)
        yield f"run {pk}", alert


def _without_success(rule: AlertRule, now: datetime) -> Findings:
    """Time counts from the last success, which is never pruned, or from a creation or a resume."""
    if not rule.no_success_for or (cutoff := now - rule.no_success_for) < rule.since:
        return
    jobs = Job.objects.filter(_covered(rule, ""), ~is_paused()).order_by()
    if not rule.job_id:  # Among many jobs, only those with a repeating trigger are expected to run.
        triggers = Trigger.objects.filter(job=OuterRef("pk"), active=True)
        jobs = jobs.filter(Exists(triggers.exclude(definition__has_key="at")))
    successes = Run.objects.filter(HAS_A_TIME, job=OuterRef("pk"), state=State.SUCCEEDED)
    last = Subquery(successes.order_by("-scheduled_for").values("finished_at")[:1])
    starts = AuditEntry.objects.filter(verb__in=("created", "resumed"), at__gt=cutoff)
    resumed = set(starts.filter(job=None).values_list("subject", flat=True))
    silent = jobs.alias(last=Coalesce(last, Value(rule.since))).filter(last__lte=cutoff)
    rows = silent.exclude(Exists(starts.filter(job=OuterRef("pk"))))
    text = f"has not succeeded for over {spell_duration(rule.no_success_for)}"
    for pk, group, name in rows.values_list("pk", "group", "name"):
        if not resumed or resumed.isdisjoint({str(Pause(group=group)), str(Pause())}):
            alert = NewAlert(rule.channel_id, Kind.NO_SUCCESS_FOR, f"{group}/{name}", text, now)
            yield f"job {pk}", alert
