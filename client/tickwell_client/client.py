"""The operations. Each fixes its key and its time before it is first sent, so a retry is safe."""

import os
import time
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from string import punctuation
from typing import Any
from urllib.parse import quote
from uuid import UUID, uuid4

from tickwell_client.environment import token_from_environment
from tickwell_client.errors import Conflict, StillRunning
from tickwell_client.replies import Run, Task
from tickwell_client.transport import Transport

When = datetime | timedelta
Key = str | int | UUID  # Such as the id of a row. Tickwell keeps it as text.
FIRST_POLL, SLOWEST_POLL = 0.02, 1.0
PLAIN_IN_HEADER = punctuation.replace("%", "")


class Client:
    """Safe to share between threads, and to keep across a fork."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        retries: int = 5,
    ) -> None:
        url = url or os.environ.get("TICKWELL_URL", "")
        token = token or token_from_environment()
        self._transport = Transport(url.strip(), token.strip(), timeout, retries)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def schedule(self, *, at: When | None = None, key: Key | None = None, **fields: Any) -> Task:
        """`at` is a time or a wait, and by default now. `fields` are those of the API's tasks."""
        body = _settled({"at": at, "key": key, **fields})
        return Task.of(self._transport.request("POST", "tasks", body))

    def schedule_many(self, tasks: Iterable[Mapping[str, Any]]) -> list[Task]:
        """Up to 10,000, each with the arguments of `schedule`. All are taken, or none."""
        reply = self._transport.request("POST", "tasks", [_settled(task) for task in tasks])
        return [Task.of(item) for item in reply["items"]]

    def get_task(self, key: Key, *, group: str | None = None, app: str | None = None) -> Task:
        """The latest with this key."""
        return Task.of(self._transport.request("GET", _path_of(key), query=_owner(group, app)))

    def move(
        self,
        key: Key,
        at: When,
        *,
        expires_at: When | None = None,
        group: str | None = None,
        app: str | None = None,
    ) -> Task:
        """Raises Conflict if it has started at another time."""
        body = {"at": _instant(at)} | ({"expires_at": _instant(expires_at)} if expires_at else {})
        try:
            reply = self._transport.request("PATCH", _path_of(key), body, _owner(group, app))
        except Conflict:
            # A first try whose reply was lost may have moved it, and so started it.
            task = self.get_task(key, group=group, app=app)
            if task.at == body["at"] and task.state not in ("cancelled", "expired"):
                return task
            raise
        return Task.of(reply)

    def cancel(self, key: Key, *, group: str | None = None, app: str | None = None) -> None:
        """Raises Conflict if it is running or has run."""
        self._transport.request("DELETE", _path_of(key), query=_owner(group, app))

    def cancel_many(
        self, keys: Iterable[Key], *, group: str | None = None, app: str | None = None
    ) -> dict[str, str]:
        """Up to 10,000. Returns, by key, why each of those that it could not cancel."""
        if isinstance(keys, str):
            raise TypeError("keys must be a list; use cancel() for one")
        body = [{"key": str(key)} | _owner(group, app) for key in keys]
        reply = self._transport.request("POST", "cancel-tasks", body)
        return {refused["key"]: refused["detail"] for refused in reply["refused"]}

    def run(
        self, job: str, params: Mapping[str, Any] | None = None, *, key: Key | None = None
    ) -> Run:
        """Starts `group/name` now. With a `key` that the job has seen, gives that run instead."""
        group, _, name = job.rpartition("/")
        path = f"jobs/{quote(group or 'default', safe='')}/{quote(name, safe='')}/run"
        headers = {"Idempotency-Key": quote(_given_or_new(key), safe=PLAIN_IN_HEADER)}
        body = {"params": dict(params or {})}
        return Run.of(self._transport.request("POST", path, body, headers=headers))

    def get_run(self, run: Run | int) -> Run:
        """As it is now, with its output and outputs."""
        number = run.id if isinstance(run, Run) else int(run)
        return Run.of(self._transport.request("GET", f"runs/{number}"))

    def wait(self, run: Run | int, *, timeout: float | None = None) -> Run:
        """Follows it through its retries, and returns the last attempt, however that ended."""
        began, pause = time.monotonic(), FIRST_POLL
        while True:
            run = self.get_run(run)
            if following := run.data.get("retried_as"):
                run = following
                continue
            if run.is_finished:
                return run
            left = pause if timeout is None else began + timeout - time.monotonic()
            if left <= 0:
                raise StillRunning(f"run {run.id} of {run.job} is {run.state} after {timeout} s")
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, SLOWEST_POLL)

    def report(
        self,
        run: Run | int | str | UUID,
        *,
        success: bool = True,
        message: str | None = None,
        outputs: Mapping[str, Any] | None = None,
        attempt: int | None = None,
    ) -> Run:
        """Ends a run that awaits its result. `run` may be its number or its key."""
        name = quote(str(run.id if isinstance(run, Run) else run), safe="")
        body = {"success": success, "message": message, "attempt": attempt}
        given = {"outputs": dict(outputs)} if outputs else {}
        return Run.of(self._transport.request("POST", f"runs/{name}/result", body | given))


def _instant(when: When) -> datetime:
    return datetime.now(timezone.utc) + when if isinstance(when, timedelta) else when


def _given_or_new(key: Key | None) -> str:
    if key == "":
        raise ValueError("a key can't be empty; leave it out to get a new one")
    return str(uuid4() if key is None else key)


def _settled(task: Mapping[str, Any]) -> dict[str, Any]:
    settled = {"key": _given_or_new(task.get("key")), "at": task.get("at") or timedelta()}
    body = {**task, **settled}
    for name, value in body.items():
        if isinstance(value, timedelta):
            is_time = name in ("at", "expires_at")
            body[name] = _instant(value) if is_time else f"{value.total_seconds():f}s"
    return body


def _path_of(key: Key) -> str:
    if key in ("", ".", ".."):
        raise ValueError(f"no URL can hold the key {key!r}")
    return f"tasks/{quote(str(key), safe='')}"


def _owner(group: str | None, app: str | None) -> dict[str, str]:
    return {name: value for name, value in (("group", group), ("app", app)) if value}
