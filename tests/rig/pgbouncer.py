"""A real PgBouncer in transaction mode, in front of the tests' PostgreSQL."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.cluster.database.loopback import proxy_to_test_database, unused_port
from tests.rig.waiting import wait_for

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
# Round robin, so that two transactions in a row seldom get the same server connection.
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
server_login_retry = 0.5
"""


@contextmanager
def pgbouncer():
    """Gives its port."""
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
        with subprocess.Popen([PGBOUNCER, "--quiet", file.name], user=user) as pooler:
            try:
                wait_for(is_listening, "PgBouncer listens")
                yield port
            finally:
                pooler.kill()
