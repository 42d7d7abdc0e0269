"""The race's `steady`, on the database that `large` has seeded and while its history is pruned."""

import os

from django.db import connection

from benchmarks.contenders import Tickwell
from benchmarks.race import steady
from benchmarks.rig import Rig

# Nothing answers at the seeded jobs' URLs, so their slots are put off by a day.
PUT_OFF_SEEDED_WORK = """
UPDATE jobs_trigger SET next_at = next_at + interval '1 day';
UPDATE cluster_node SET expires_at = now(), ended_at = now(), stopped = true;
DELETE FROM jobs_run WHERE state = 'running';
DELETE FROM jobs_run WHERE state = 'waiting'"""


class OnSeededDatabase(Tickwell):
    def __init__(self, rig: Rig):
        super().__init__(rig)
        self.env |= {name: os.environ[name] for name in ("DATABASE_URL", "TICKWELL_SECRET_KEY")}


def measure() -> bool:
    with connection.cursor() as cursor:
        cursor.execute(PUT_OFF_SEEDED_WORK)
        cursor.execute("VACUUM jobs_run, jobs_trigger")
    print(f"steady: {steady(OnSeededDatabase):.3f} s")
    return True
