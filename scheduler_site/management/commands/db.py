import json
import sys
from argparse import SUPPRESS, ArgumentParser
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from cluster.database.failover import setup
from cluster.database.failover.address import LOOPBACK, Address
from cluster.database.failover.folder import Folder
from cluster.database.failover.instance import Instance
from cluster.database.failover.reporter import verdict
from cluster.database.failover.switchover import switch
from cluster.database.failover.witness import Witness, database_url, why_no_takeover
from cluster.database.url import PASSWORD_VARIABLE
from jobs import secret_settings
from jobs.exceptions import Refusal
from scheduler_site.configuration import environment
from scheduler_site.management import database_server
from scheduler_site.management.commands.node import duration, explained

WITNESS_PORT, SERVER_PORT = 5440, 5441  # A PostgreSQL of the system's often has 5432.
# Servers report every second, so less would take one slow report for a death.
SHORTEST_TAKEOVER_WAIT, LONGEST_TAKEOVER_WAIT = timedelta(seconds=3), timedelta(hours=1)
# A false server that is sent a SCRAM proof can try passwords against it offline.
SHORTEST_PASSWORD = 16


class Command(BaseCommand):
    help = "Run a main and a backup database, with a witness that decides on a takeover."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        witness, serve, status, switch = (
            actions.add_parser(step.__name__, help=step.__doc__, description=step.__doc__)
            for step in (self.witness, self.serve, self.status, self.switch)
        )
        for action in actions.choices.values():
            action.add_argument("--traceback", action="store_true", help=SUPPRESS)
        for server, port in ((witness, WITNESS_PORT), (serve, SERVER_PORT)):
            add = server.add_argument
            add("--host", help=f"the name or address that others use (default {LOOPBACK})")
            add("--port", type=explained(_port), help=f"default {port}")
            add("--listen", metavar="ADDRESS", help="what to listen on (default: --host)")
        for client in (serve, status, switch):
            client.add_argument(
                "--witness",
                type=explained(lambda text: str(Address.parse(text, WITNESS_PORT))),
                metavar="HOST[:PORT]",
                help=f"default: the one known here, or {LOOPBACK}:{WITNESS_PORT}",
            )
        witness.add_argument(
            "--takeover-after",
            type=explained(_wait),
            default="5s",
            metavar="T",
            help="how long the main may be silent before the backup takes over (default 5s)",
        )
        serve.add_argument("--adopt", action="store_true", help="start from the private database")
        serve.add_argument("--replace", metavar="NAME", help="take the place of a lost server")
        status.add_argument("--json", action="store_true", help="print the servers as one array")
        switch.add_argument("--to", default=setup.NAMES[0], metavar="NAME", help="default db-1")

    def handle(self, *, action: str, **options: Any) -> None:
        self.password = _password()
        getattr(self, action)(options)

    def witness(self, options: dict[str, Any]) -> None:
        """Run the witness, best on a third machine."""
        folder = Folder(settings.TICKWELL_HOME, "witness")
        address, listen = database_server.claim(folder, options, WITNESS_PORT)
        wait = options["takeover_after"]
        database_server.run(
            lambda: setup.prepare_witness(folder, address, listen, self.password, wait)
        )

    def serve(self, options: dict[str, Any]) -> None:
        """Run a database server. The first is the main, and the next its backup."""
        folder = Folder(settings.TICKWELL_HOME, "server")
        address, listen = database_server.claim(folder, options, SERVER_PORT)
        witness = self._witness(options)
        if address.is_loopback and not witness.address.is_loopback:
            raise Refusal(
                f"The witness at {witness.address} could not reach this server at {address.host}. "
                "Give this machine's name or address with --host."
            )

        def prepare() -> Instance:
            choices = {"adopt": options["adopt"], "replace": options["replace"]}
            instance = setup.prepare_server(folder, address, listen, witness, **choices)
            if options["adopt"]:
                print(_advice_on_the_key(), flush=True)
            return instance

        database_server.run(prepare, witness)

    def status(self, options: dict[str, Any]) -> None:
        """Show which is which. Exits with 3 if no takeover is possible now."""
        members = self._witness(options).members()
        rows = [
            {
                "name": member.name,
                "address": str(member.address),
                "role": member.role,
                "condition": member.condition,
                "lag_bytes": member.lag_bytes,
            }
            for member in members
        ]
        if options["json"]:
            print(json.dumps(rows))
        elif members:
            width = max(len(str(member.address)) for member in members)
            for member in members:
                lag = f", {member.lag_bytes:,} bytes behind" * (member.role == "backup")
                place = f"{member.name}  {member.address!s:<{width}}"
                print(f"{place}  {member.role:<6}  {member.condition}{lag}")
            print(verdict(members), f"DATABASE_URL='{database_url(members)}'", sep="\n")
        else:
            print("The witness has no database server yet. Start one with `tickwell db serve`.")
        if why_no_takeover(members):
            sys.exit(3)

    def switch(self, options: dict[str, Any]) -> None:
        """Make the first server, or the one named, the main again."""
        print(switch(self._witness(options), options["to"]))

    def _witness(self, options: dict[str, Any]) -> Witness:
        ours = Folder(settings.TICKWELL_HOME, "witness").remembered
        here = Address(ours.get("host", LOOPBACK), ours.get("port", WITNESS_PORT))
        known = Folder(settings.TICKWELL_HOME, "server").remembered.get("witness", str(here))
        return Witness(Address.parse(options["witness"] or known), self.password)


def _password() -> str:
    password = secret_settings.read(PASSWORD_VARIABLE)
    if len(password) < SHORTEST_PASSWORD or not (password.isascii() and password.isprintable()):
        raise Refusal(
            f"Set {PASSWORD_VARIABLE} to the same value on every machine: at least "
            f"{SHORTEST_PASSWORD} printable ASCII characters, such as from `openssl rand -hex 24`."
        )
    return password


def _advice_on_the_key() -> str:
    kept = settings.TICKWELL_HOME / environment.KEY_FILE
    key = f"the contents of {kept}" if kept.exists() else "the key that `tickwell up` was given"
    return f"The data keeps its key: on every machine, set TICKWELL_SECRET_KEY to {key}."


def _port(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 65535:
        raise ValueError("must be a port from 1 to 65535")
    return int(text)


def _wait(text: str) -> timedelta:
    wait = duration(text)
    if not SHORTEST_TAKEOVER_WAIT <= wait <= LONGEST_TAKEOVER_WAIT:
        raise ValueError("must be from 3s to 1h")
    return wait
