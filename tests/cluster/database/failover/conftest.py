from contextlib import closing

import pytest

from cluster.database.failover import programs
from jobs.exceptions import Refusal
from tests.cluster.database.failover.machines import Site


@pytest.fixture(scope="session")
def pg_auto_failover():
    try:
        programs.pg_autoctl(programs.programs_of(programs.newest_version_with_extension()))
    except Refusal as missing:
        pytest.skip(str(missing))


@pytest.fixture
def site(pg_auto_failover):
    with closing(Site()) as site:
        yield site


@pytest.fixture(scope="module")
def running_site(pg_auto_failover):
    """For tests that leave it as they find it."""
    with closing(Site()) as site:
        site.start()
        yield site
