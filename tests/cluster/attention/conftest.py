import pytest

from cluster.attention.findings import finding_rows
from cluster.attention.items import Survey
from cluster.pages.database import Health
from jobs.engine.sql import database_now
from jobs.operations.tasks import schedule_tasks
from jobs.specs.task import TaskSpec
from tests.cluster.pages.test_cluster import add_node
from tests.rig import engine
from tests.rig.jobs import ADMIN


@pytest.fixture
def node(transactional_db):
    """A healthy cluster's only node."""
    return add_node("a", leads=True)


@pytest.fixture
def strain(monkeypatch):
    """Sets what the database's card worries about."""
    return lambda worry: monkeypatch.setattr(Health, "worry", worry)


@pytest.fixture(autouse=True)
def unstrained(strain):
    """A busy machine would otherwise find the database slow."""
    strain("")


def listed(actor=ADMIN):
    """By title, the items that are not acknowledged."""
    rows = finding_rows(Survey(actor, database_now()))
    return {row["title"]: row for row in rows if not row["acknowledged_by"]}


def task_ends(node, state, name="mail", group="billing", at=None):
    written = {"at": at or database_now(), "name": name, "group": group, "shell": {"command": ":"}}
    [task] = schedule_tasks(ADMIN, [TaskSpec.parse(written)])
    engine.end(engine.take(node)[0], state)
    return task
