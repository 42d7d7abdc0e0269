import pytest
from django.test import Client

from jobs.models import Job
from tests.jobs.pages.conftest import add_job
from tests.rig.api import Caller

pytestmark = pytest.mark.django_db


def test_a_misspelt_dry_run_applies_nothing():
    add_job()
    emptied = {"defaults": {"group": "default"}, "jobs": []}
    reply = Caller().post("apply?dry-run=true&prune=true", emptied)
    assert reply.status_code == 422
    assert reply.json()["errors"] == [
        {"field": "dry-run", "message": "unknown query parameter; did you mean 'dry_run'?"}
    ]
    assert Job.objects.exists()


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("runs?status=failed", "status: unknown query parameter; did you mean 'state'?"),
        ("export?zzz=1", "zzz: unknown query parameter; this takes group and format"),
        ("retention?x=1", "x: unknown query parameter; this takes none"),
        ("jobs?limit=1&limit=2", "limit: is given more than once"),
        ("jobs?limit=1,000", "limit: must be a whole number, written in digits only"),
    ],
)
def test_a_query_that_would_be_misread_is_refused(address, said):
    reply = Caller().get(address)
    assert (reply.status_code, reply.json()["detail"]) == (422, said)


def test_a_list_may_be_repeated_and_the_token_is_checked_first():
    add_job(group="a"), add_job(group="b")
    assert Caller().get("export?group=a&group=b").status_code == 200
    assert Client().get("/api/v1/runs?status=failed").status_code == 401
