import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.cluster.database.loopback import proxy_to_test_database, unused_port
from tests.rig.waiting import wait_for
from tests.site.visiting import can_sign_in

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={upstream} user=tickwell
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
"""


@pytest.fixture
def pooled_database(empty_database):
    if not PGBOUNCER:
        pytest.skip("pgbouncer is not installed")
    port = unused_port()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    # PgBouncer refuses to run as root, and the database admits only us, hence the proxy.
    user = "nobody" if os.geteuid() == 0 else None
    with proxy_to_test_database() as proxy, tempfile.NamedTemporaryFile("w") as file:
        Path(file.name).write_text(CONFIGURATION.format(upstream=proxy.port, port=port))
        Path(file.name).chmod(0o644)
        with subprocess.Popen([PGBOUNCER, file.name], user=user) as pooler:
            try:
                wait_for(is_listening, "PgBouncer listens")
                name = conninfo_to_dict(empty_database)["dbname"]
                yield f"postgresql://tickwell@127.0.0.1:{port}/{name}"
            finally:
                pooler.kill()


def test_migrating_and_signing_in_work_in_transaction_mode(tickwell, serve, pooled_database):
    env = {"DATABASE_URL": pooled_database, "TICKWELL_ADMIN_PASSWORD": "pooled"}
    migration = tickwell("migrate", env=env)
    assert migration.returncode == 0, migration.stderr
    assert can_sign_in(serve("web", "--port", 0, env=env).url, "pooled")
