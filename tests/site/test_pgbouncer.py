import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.rig.pgbouncer import pgbouncer
from tests.site.visiting import can_sign_in


@pytest.fixture
def pooled_database(empty_database):
    with pgbouncer() as port:
        yield f"postgresql://tickwell@127.0.0.1:{port}/{conninfo_to_dict(empty_database)['dbname']}"


def test_migrating_and_signing_in_work_in_transaction_mode(tickwell, serve, pooled_database):
    env = {"DATABASE_URL": pooled_database, "TICKWELL_ADMIN_PASSWORD": "pooled"}
    migration = tickwell("migrate", env=env)
    assert migration.returncode == 0, migration.stderr
    assert can_sign_in(serve("web", "--port", 0, env=env).url, "pooled")
