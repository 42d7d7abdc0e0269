"""Remembers how many standbys the database has had, because PostgreSQL forgets one that has gone.

A witness knows its own members, so there is nothing to remember where there is one.
"""

from django.db.models import Case, F, When
from django.db.models.functions import Greatest, Now

from cluster.database.health import EVERY_STANDBY, SETTINGS
from cluster.database.statements import in_one_trip
from cluster.models import DatabaseServer


def note_standbys() -> None:
    [[(witness, _)], [(count,)]] = in_one_trip([SETTINGS, f"SELECT count(*) {EVERY_STANDBY}"], {})
    if not witness:
        lost_at = Case(When(standbys__gt=count, then=Now()), default=F("standby_lost_at"))
        DatabaseServer.objects.exclude(standbys=count).update(
            standbys=count,
            most_standbys=Greatest("most_standbys", count),
            standby_lost_at=lost_at,
        )
