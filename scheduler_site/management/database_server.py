"""Keeps the witness or a database server running, for `tickwell db`."""

import signal
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen
from typing import Any

from cluster.database.failover.address import LOOPBACK, Address
from cluster.database.failover.folder import Folder
from cluster.database.failover.instance import EVERYWHERE, Instance
from cluster.database.failover.reporter import Reporter
from cluster.database.failover.witness import Witness
from cluster.database.launching import shut_down
from cluster.node.children import Child, Supervisor, stop_signals
from cluster.node.process_tree import adopt_orphans, kill_descendants
from jobs.exceptions import Refusal
from scheduler_site.web import listening


def claim(folder: Folder, options: dict[str, Any], port: int) -> tuple[Address, str]:
    """The address and what to listen on. Those of the first start hold for good."""
    folder.lock()
    known = folder.remembered
    given = {
        name: options[name] for name in ("host", "port", "listen", "witness") if options.get(name)
    }
    for name, value in given.items():
        if known.get(name, value) != value:
            raise Refusal(f"{folder.path} was set up with --{name} {known[name]}, not {value}.")
    chosen: dict[str, Any] = {"host": LOOPBACK, "port": port} | known | given
    if chosen["host"] in EVERYWHERE:
        raise Refusal(f"Others need a name or an address in --host. Add --listen {chosen['host']}.")
    listen = chosen.get("listen", chosen["host"])
    if not known.get("registered"):  # Later, what holds the port may be our own leftovers.
        listening.listen(listen, chosen["port"]).close()
    return Address(chosen["host"], chosen["port"]), listen


def run(prepare: Callable[[], Instance], witness: Witness | None = None) -> None:
    for number in stop_signals():  # Until the supervisor takes them over.
        signal.signal(number, signal.default_int_handler)
    adopt_orphans()
    try:
        with suppress(KeyboardInterrupt):
            instance = prepare()
            print(f"Listening at {instance.address}. The log is {instance.folder.log}.", flush=True)
            reporter = Reporter(instance, witness or Witness(instance.local, instance.password))
            reporter.start()
            child = Child("pg_autoctl", instance.start)
            Supervisor([child]).run_until_told_to_stop()
            reporter.ended.set()
            if isinstance(child.process, Popen):
                shut_down(child.process)
    finally:
        kill_descendants()
