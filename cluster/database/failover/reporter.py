"""Logs a line whenever the servers' state changes. pg_autoctl's own output goes to a file."""

import logging
import threading
import time
from contextlib import suppress

import psycopg

from cluster.database.failover.instance import Instance
from cluster.database.failover.witness import Member, Witness, database_url, why_no_takeover
from jobs.exceptions import Refusal

log = logging.getLogger(__name__)

REPORT_EVERY_SECONDS = 1
STARTING_TICKS = 5  # A witness that is starting too is not worth a warning.
WAITING_COPIES = "SELECT 1 FROM pg_stat_progress_basebackup WHERE phase ~ 'checkpoint'"


class Reporter(threading.Thread):
    def __init__(self, instance: Instance, witness: Witness) -> None:
        super().__init__(name="reporter", daemon=True)
        self.instance, self.witness = instance, witness
        self.ended = threading.Event()
        self._said = self._url = ""

    def run(self) -> None:
        quiet_until = time.monotonic() + STARTING_TICKS * REPORT_EVERY_SECONDS
        while not self.ended.wait(REPORT_EVERY_SECONDS):
            try:
                members = self.witness.members()
            except Refusal as refusal:
                if time.monotonic() > quiet_until:
                    self._say(logging.WARNING, f"{refusal} Until then no takeover is possible.")
                continue
            self._say(logging.INFO, _summary(members))
            if members and self._url != (url := database_url(members)):
                print(f"DATABASE_URL='{url}'", flush=True)
                self._url = url
            if why_no_takeover(members):
                self._force_checkpoint()

    def _say(self, level: int, text: str) -> None:
        if text != self._said and not self.ended.is_set():
            log.log(level, "%s", text)
        self._said = text

    def _force_checkpoint(self) -> None:
        """Force a checkpoint if a new backup's copy waits for one, which could take minutes."""
        local, password = self.instance.local, self.instance.password
        with suppress(psycopg.Error):
            if local.ask("postgres", password, WAITING_COPIES):
                local.ask("postgres", password, "CHECKPOINT")


def _summary(members: list[Member]) -> str:
    if not members:
        return "The witness is ready, and has no database server yet."
    servers = "; ".join(f"{each.name} ({each.role}) is {each.condition}" for each in members)
    return f"{servers}. {verdict(members)}"


def verdict(members: list[Member]) -> str:
    obstacle = why_no_takeover(members)
    return f"No takeover is possible: {obstacle}." if obstacle else "A takeover is possible."
