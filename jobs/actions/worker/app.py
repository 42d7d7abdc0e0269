"""The main loop of an app's worker. A request's `kind` says what it asks.

look    Whether tickwell-client is installed. None of the project's code is run.
start   Set the project up. What the process is like after that is what each run must leave.
run     Call a function, a task or a management command.
sweep   Send what is left in the project's outbox. The worker asks the dispatcher to schedule it.

If the project's code has changed, a run or a sweep is answered with `STALE`, and the worker exits.
"""

import json
import os
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .calling import resolve
from .code_watch import CodeWatch
from .session import STALE, Request, Session
from .targets import call_target

CLIENT = "tickwell_client"
SENT_AT_ONCE = 500
THREAD_SECONDS = 0.05


class App:
    def __init__(self, session: Session, folder: str) -> None:
        self._session, self._folder = session, str(Path.cwd())  # With its links resolved.
        self._code = CodeWatch(folder)
        self._has_django = bool(os.environ.get("DJANGO_SETTINGS_MODULE"))
        self._has_outbox, self._threads = False, set[threading.Thread]()
        self._connections: list[Any] = []  # Django's, as the last run left them.
        sys.path.insert(0, self._folder)

    def serve(self) -> None:
        session = self._session
        while request := session.next_request():
            if request["kind"] in ("look", "start"):
                outcome = session.call(request, getattr(self, request["kind"]))
                session.take_as_usual(transaction=self._is_in_a_transaction)
                self._code.add_new_modules()
                self._threads = set(threading.enumerate())
            elif self._code.has_changed() and not request.get("trusts_code"):
                session.send(STALE)
                return
            else:
                outcome = session.call(request, self._as_a_request)
                self._let_threads_end()
            session.report(*outcome)

    def look(self, _: Request) -> dict[str, bool]:
        """Its part for Django is looked for as a file, since importing it would need Django."""
        spec = find_spec(CLIENT)
        places = (spec and spec.submodule_search_locations) or ()
        return {"has_client": any(Path(place, "django").is_dir() for place in places)}

    def start(self, _: Request) -> dict[str, bool]:
        if not self._has_django:
            return {"has_outbox": False}
        import django
        from django.apps import apps
        from django.db import connections

        django.setup()
        for connection in connections.all():
            if pool := getattr(connection, "pool", None):
                pool.open()  # Or its threads would seem to be the first run's.
        self._tidy_django()
        self._has_outbox = apps.is_installed(f"{CLIENT}.django")
        return {"has_outbox": self._has_outbox}

    def _as_a_request(self, request: Request) -> Any:
        self._close_old_connections()
        try:
            if request["kind"] == "run":
                return call_target(request, self._folder)
            if self._has_outbox:
                import_module(f"{CLIENT}.django.outbox").sweep(self._send)
            return {"has_outbox": self._has_outbox}
        finally:
            if self._has_django:
                self._tidy_django()

    def _let_threads_end(self) -> None:
        """The thread in which Django runs an async function ends just after that returns."""
        if threading.active_count() == len(self._threads) + 1:
            for thread in set(threading.enumerate()) - self._threads:
                with suppress(RuntimeError, AssertionError):  # Python did not start it.
                    thread.join(THREAD_SECONDS)

    def _tidy_django(self) -> None:
        self._connections = resolve("django.db:connections").all()  # It is slow to ask.
        self._close_old_connections()
        resolve("django.utils.timezone:deactivate")()
        resolve("django.utils.translation:deactivate")()

    def _close_old_connections(self) -> None:
        """As Django does before and after a request."""
        for connection in self._connections:
            connection.queries_log.clear()
            connection.close_if_unusable_or_obsolete()

    def _is_in_a_transaction(self) -> bool:
        return any(connection.in_atomic_block for connection in self._connections)

    def _send(self, tasks: list[dict[str, Any]]) -> list[str | None]:
        """Each goes as a text of its own, so that one which can't be read is refused alone."""
        refusals: list[str | None] = []
        for start in range(0, len(tasks), SENT_AT_ONCE):
            bodies = [json.dumps(task) for task in tasks[start : start + SENT_AT_ONCE]]
            answer = self._session.ask({"tasks": bodies})
            if "error" in answer:
                raise ConnectionError(f"Tickwell could not take the tasks: {answer['error']}")
            refusals += answer["refusals"]
        return refusals


def main(descriptor: int, folder: str) -> None:
    os.set_inheritable(descriptor, False)
    App(Session(socket.socket(fileno=descriptor), keeps_environment=True), folder).serve()
    os._exit(0)  # Without waiting for the project's threads.
