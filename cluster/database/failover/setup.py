"""Makes a witness or a database server ready to start. Each step survives an interruption."""

import logging
import time
from datetime import timedelta

import psycopg

from cluster.database.failover.address import SECURITY_QUERY, Address, cause_of
from cluster.database.failover.folder import Folder
from cluster.database.failover.instance import REPLICATOR, Instance
from cluster.database.failover.programs import newest_version_with_extension, programs_of
from cluster.database.failover.witness import DATABASE, Member, Witness, named
from cluster.database.launching import NAME, version_of
from cluster.database.private import PrivateDatabase
from jobs.exceptions import Refusal

log = logging.getLogger(__name__)

NAMES = ("db-1", "db-2")
SET_PASSWORD = f"ALTER ROLE {NAME} PASSWORD {{password}}"
# After it has promoted the backup, the witness gives the old main this long to stop. Safety does
# not rest on it: with no backup to confirm them, the old main's commits never return.
STEP_DOWN_SECONDS = 3
# A main that has heard from neither its backup nor the witness for this long stops itself.
ALONE_SECONDS = 10
MAIN_START_SECONDS = 20


def prepare_witness(
    folder: Folder, address: Address, listen: str, password: str, wait: timedelta
) -> Instance:
    version = folder.remembered.get("version") or newest_version_with_extension()
    instance = Instance(folder, programs_of(version), address, listen, password)
    milliseconds = {
        "node_considered_unhealthy_timeout": wait // timedelta(milliseconds=1),
        "primary_demote_timeout": STEP_DOWN_SECONDS * 1000,
        "health_check_period": 1000,
        "health_check_timeout": 2000,
        "health_check_retry_delay": 250,
    }
    instance.configure({f"pgautofailover.{name}": value for name, value in milliseconds.items()})
    folder.remember(version=version)
    if not instance.data.exists():
        instance.create_certificate()
        instance.create_data([SET_PASSWORD, "CREATE ROLE autoctl_node LOGIN PASSWORD {password}"])
    if not folder.remembered.get("registered"):
        instance.register("monitor")
        folder.remember(registered=True, host=address.host, port=address.port, listen=listen)
    return instance


def prepare_server(
    folder: Folder,
    address: Address,
    listen: str,
    witness: Witness,
    *,
    adopt: bool,
    replace: str | None,
) -> Instance:
    if folder.remembered.get("registered"):
        return _configured_server(folder, address, listen, witness)
    with witness.one_at_a_time():
        if not folder.remembered:
            place = _choose_place(folder, address, witness, adopt, replace)
            folder.remember(
                **place, **address._asdict(), listen=listen, witness=str(witness.address)
            )
        instance = _configured_server(folder, address, listen, witness)
        _join(instance, witness)
    return instance


def _configured_server(folder: Folder, address: Address, listen: str, witness: Witness) -> Instance:
    programs = programs_of(folder.remembered["version"])
    instance = Instance(folder, programs, address, listen, witness.password)
    instance.configure({"tickwell.witness": witness.address, "wal_sender_timeout": "10s"})
    return instance


def _join(instance: Instance, witness: Witness) -> None:
    folder, plan = instance.folder, instance.folder.remembered
    certificate, key = witness.certificate_and_key()
    folder.write(instance.certificate.name, certificate)
    folder.write(instance.key.name, key)
    if plan["origin"] == "main":
        log.info("Copying the main database.")
    elif not instance.data.exists():
        roles = [
            SET_PASSWORD,
            f"CREATE ROLE {REPLICATOR} LOGIN SUPERUSER REPLICATION PASSWORD {{password}}",
        ]
        private = PrivateDatabase(folder.home)
        instance.create_data(roles, private.hand_over() if plan["origin"] == "private" else None)
    monitor = f"postgres://autoctl_node@{witness.address}/{DATABASE}?{SECURITY_QUERY}"
    instance.register(
        "postgres",
        *("--name", plan["name"], "--monitor", monitor, "--pghost", instance.local.host),
        *("--dbname", NAME, "--username", NAME),
    )
    instance.set("timeout.network_partition_timeout", ALONE_SECONDS)
    folder.remember(registered=True)


def _choose_place(
    folder: Folder, address: Address, witness: Witness, adopt: bool, replace: str | None
) -> dict[str, object]:
    members = witness.members()
    replaced = _replaceable(members, replace) if replace else None
    others = [member for member in members if member != replaced]
    _require_room(others, address, adopt)
    private = PrivateDatabase(folder.home)
    if others:
        origin, version = "main", _version_of_main(others[0], witness.password)
    elif adopt:
        origin, version = "private", version_of(private.hand_over())
    elif private.data.exists():
        raise Refusal(
            f"{folder.home} has a private database. Add --adopt to serve it with its data, "
            "or set TICKWELL_HOME to another folder to start empty."
        )
    else:
        origin, version = "nothing", witness.version()
    programs_of(version)
    if replaced:
        witness.forget(replaced)
    name = next(name for name in NAMES if name not in {member.name for member in others})
    return {"name": name, "origin": origin, "version": version}


def _version_of_main(main: Member, password: str) -> int:
    """The main may have been started just before us, so it is given some time."""
    deadline = time.monotonic() + MAIN_START_SECONDS
    while True:
        try:
            return main.address.version(NAME, password)
        except psycopg.OperationalError as error:
            if time.monotonic() > deadline:
                raise Refusal(
                    f"A backup starts as a copy of the main, {main.name} at {main.address}, "
                    f"which cannot be used: {cause_of(error)}."
                ) from None
        time.sleep(0.25)


def _require_room(others: list[Member], address: Address, adopt: bool) -> None:
    if others and adopt:
        raise Refusal(
            f"Only the first server can adopt a database, and the witness knows {others[0].name}. "
            "A backup is a copy of the main."
        )
    if len(others) >= len(NAMES) or address in [member.address for member in others]:
        known = " and ".join(f"{member.name} at {member.address}" for member in others)
        raise Refusal(
            f"The witness already has {known}. "
            "To take the place of one that is lost for good, add --replace NAME."
        )


def _replaceable(members: list[Member], name: str) -> Member:
    member = named(members, name)
    if member.is_up or not any(other.is_main for other in members if other != member):
        raise Refusal(
            f"{name} can be replaced only while it is down and the other server is the main: "
            "until then it may hold the only copy of some data."
        )
    return member
