import random
from collections import Counter
from datetime import timedelta

import pytest
from django.db.models import Sum
from django.utils import timezone

from cluster.models import Tally, TallyMark
from cluster.monitoring import tallies
from cluster.pages.trends import PERIODS, Trends
from jobs.models import Run
from tests.jobs.pages.conftest import add_job, add_run

pytestmark = pytest.mark.django_db


def catch_up(passes=3):
    for _ in range(passes):
        tallies.tally()


def counted(span=60):
    return Counter(dict(Tally.objects.filter(span=span).values_list("state").annotate(Sum("runs"))))


def test_each_run_is_counted_once_whenever_it_ends_and_outlives_its_row():
    job = add_job()
    slow = add_run(job, "running", ago=3000)
    add_run(job)
    add_run(job, "missed", count=40)
    catch_up()
    assert counted() == {"succeeded": 1, "missed": 40}
    Run.objects.filter(pk=slow.pk).update(
        state="failed", finished_at=timezone.now() - timedelta(minutes=1)
    )
    catch_up()
    Run.objects.all().delete()
    catch_up()
    assert [counted(span) for span in tallies.KEPT] == [
        {"succeeded": 1, "missed": 40, "failed": 1}
    ] * 3
    assert TallyMark.objects.get().unfinished == []


def test_a_run_that_commits_after_a_later_one_is_not_passed_over():
    job = add_job()
    catch_up()
    slow_commit = add_run(job).pk
    add_run(job)
    Run.objects.filter(pk=slow_commit).delete()
    tallies.tally()
    add_run(job, id=slow_commit)
    catch_up()
    assert counted() == {"succeeded": 2}


def test_a_pass_is_bounded_and_an_idle_one_is_one_statement(monkeypatch, django_assert_num_queries):
    monkeypatch.setattr(tallies, "BATCH", 4)
    job = add_job()
    for _ in range(10):
        add_run(job)
    catch_up()
    assert counted() == {"succeeded": 4}
    catch_up()
    with django_assert_num_queries(1):
        tallies.tally()
    assert counted() == {"succeeded": 10}


def test_fine_tallies_are_dropped_before_coarse_ones():
    start = timezone.now() - timedelta(hours=2)
    for span in tallies.KEPT:
        Tally.objects.create(span=span, start=start, state="succeeded", band=0, runs=1)
    catch_up()
    assert set(Tally.objects.values_list("span", flat=True)) == {60, 3600}


@pytest.mark.parametrize("period", PERIODS.values())
def test_percentiles_are_at_most_a_fifth_above_the_true_ones(period):
    job, chance, due = add_job(), random.Random(4), timezone.now() - timedelta(minutes=3)
    lateness = sorted(0.002 + chance.expovariate(10) for _ in range(100))
    for seconds in lateness:
        add_run(job, due_at=due, started_at=due + timedelta(seconds=seconds))
    catch_up()
    shown = Trends(period, timezone.now()).lateness
    assert all(
        1 <= a / lateness[rank - 1] < 1.2 for a, rank in zip(shown, (50, 95, 99), strict=True)
    )
