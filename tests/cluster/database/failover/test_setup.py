import os
import signal
import subprocess

import pytest

from cluster.database.private import PrivateDatabase
from jobs.exceptions import Refusal
from tests.rig.processes import is_running
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow


def test_the_private_database_is_adopted_with_its_data_and_its_key(site, tickwell):
    home = site.first.home  # As root, this is closed to PostgreSQL's user.
    with PrivateDatabase(home):
        (home / "secret-key").write_text("the key of the private database\n")
        private = {"DATABASE_URL": "", "TICKWELL_SECRET_KEY": "", "TICKWELL_HOME": str(home)}
        assert tickwell("migrate", env=private).returncode == 0
        job = "jobs: [{name: adopted, shell: {command: 'true'}}]"
        assert tickwell("apply", "-", input=job, env=private).returncode == 0
        site.witness.start().says("The witness is ready")
        assert site.first.start("--adopt").says("Another `tickwell up`").process.wait() == 1
    assert site.first.start().says("Add --adopt").process.wait() == 1

    site.first.start("--adopt").says(f"TICKWELL_SECRET_KEY to the contents of {home}/secret-key")
    site.first.says("taking writes")
    site.second.start().says("A takeover is possible")

    served = {"DATABASE_URL": site.url, "TICKWELL_SECRET_KEY": "the key of the private database"}
    assert "adopted" in tickwell("jobs", env=served).stdout
    assert site.second.ask("SELECT name FROM jobs_job") == "adopted"
    with pytest.raises(Refusal, match="was adopted by `tickwell db serve`"):
        PrivateDatabase(home).start()


def test_a_new_backup_does_not_wait_for_a_slow_checkpoint(site):
    site.witness.start().says("The witness is ready")
    site.first.start().says("taking writes")
    # PostgreSQL would write these at ten pages a second.
    site.first.ask("CREATE TABLE unwritten AS SELECT generate_series(1, 1000000)")
    site.second.start().says("A takeover is possible")
    assert site.second.ask("SELECT count(*) FROM unwritten") == 1_000_000


def test_a_backup_does_not_follow_a_server_with_another_certificate(site):
    site.start()
    site.second.interrupt()
    folder = site.first.home / "server"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=tickwell"]
    subprocess.run([*request, "-keyout", "tls.key", "-out", "tls.crt"], cwd=folder, check=True)
    site.first.ask("SELECT pg_reload_conf()")

    site.second.start()
    logs = site.second.home / "server/data/log"
    wait_for(
        lambda: any("certificate verify failed" in log.read_text() for log in logs.iterdir()),
        "the backup refuses",
    )
    assert site.first.ask("SELECT count(*) FROM pg_stat_replication") == 0


def test_two_servers_that_start_together_become_a_main_and_its_backup(site):
    site.witness.start().says("The witness is ready")
    for server in (site.first.start(), site.second.start()):
        server.says("A takeover is possible")
    assert site.status() == {"db-1": ("main", "taking writes"), "db-2": ("backup", "in step")}


def test_ctrl_c_leaves_nothing_and_all_start_again_in_any_order(site):
    site.start()
    site.first.ask("CREATE TABLE kept AS SELECT 7")
    machines = (site.witness, site.second, site.first)
    assert [machine.interrupt() for machine in machines] == [[], [], []]

    for machine in reversed(machines):
        machine.start().says("Listening at")
    site.witness.says("A takeover is possible")
    assert site.first.ask("SELECT * FROM kept") == site.second.ask("SELECT * FROM kept") == 7


def test_a_first_start_that_is_interrupted_goes_on_at_the_next(site):
    site.witness.start().says("The witness is ready")
    site.first.start().says("taking writes")
    site.second.start()
    site.first.says("db-2 (backup)")
    assert site.second.interrupt() == []
    site.second.start().says("A takeover is possible")


def test_nothing_outlives_a_killed_command_and_a_killed_pg_autoctl_is_replaced(site):
    site.witness.start("--takeover-after", "1m").says("The witness is ready")
    with site.witness.connect(dbname="pg_auto_failover") as witness:
        wait = witness.execute("SHOW pgautofailover.node_considered_unhealthy_timeout")
        assert wait.fetchone() == ("1min",)
    site.witness.family()[1].kill()
    site.witness.says("Starting it again")
    wait_for(lambda: "no database server yet" in site.run("status").stdout, "it is back")

    family = site.witness.family()
    os.kill(site.witness.process.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, family)), "all have ended")
