"""Recognising a request for a task that has been made before."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from jobs.engine.holding import AFTER_A_RESTORE
from jobs.models import State, Task
from jobs.operations.saving import verb_for


class Repeatable:
    """The tasks that a request with the same key, time and content gives back."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._tasks = defaultdict[tuple[str, str, datetime], list[Task]](list)
        for task in tasks:
            self.add(task)

    def add(self, task: Task) -> None:
        # One that was dropped after a restore may have run, in the cluster that it came from.
        was_dropped = task.reason.endswith(AFTER_A_RESTORE)
        if was_dropped or task.outcome not in (State.CANCELLED, State.EXPIRED):
            self._alike(task).append(task)

    def remove(self, task: Task) -> None:
        alike = self._alike(task)
        alike[:] = [other for other in alike if other is not task]

    def original_of(self, new: Task) -> Task | None:
        alike = self._alike(new)
        return next((t for t in alike if verb_for(_content(t), _content(new)) == "unchanged"), None)

    def _alike(self, task: Task) -> list[Task]:
        return self._tasks[task.group, task.key, task.at]


def _content(task: Task) -> list[object]:
    return [task.job_id, task.name, task.expires_at, task.params, task.definition]
