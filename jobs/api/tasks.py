"""Future tasks, and results that services report."""

from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any, Literal, TypeVar
from uuid import UUID

from django.http import HttpResponse
from ninja import Body, Query, Router, Schema, Status
from pydantic import Field, JsonValue, PlainValidator, TypeAdapter, ValidationError, WrapValidator
from pydantic_core import to_json

from jobs.api.errors import JSON, STATUSES
from jobs.api.names import warn_of_unknown
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest, Id, TooLarge
from jobs.exceptions import Invalid, NotFound, Problem
from jobs.models import Role, Run, Task
from jobs.operations import results, tasks
from jobs.queries.apps import group_of
from jobs.queries.rows import RunRow, run_rows
from jobs.queries.runs import find_run
from jobs.queries.task_results import TaskResult, result_of
from jobs.queries.tasks import (
    ScheduledRow,
    TaskRow,
    as_shown,
    in_state,
    named_like,
    order_for,
    scheduled_rows,
    task_rows,
    tasks_for,
)
from jobs.specs.task import Move, Report, TaskKey, TaskSpec

router = Router(tags=["Tasks"])

Item = TypeVar("Item")

TASK = "tasks/{path:key}"


# The endpoint validates it: as a union, each mistake would be reported once for each form.
OneOrMany = Annotated[
    Any, PlainValidator(lambda body: body, json_schema_input_type=TaskSpec | list[TaskSpec])
]
Keys = Annotated[Any, PlainValidator(lambda body: body, json_schema_input_type=list[TaskKey])]
SPECS, KEYS = TypeAdapter(list[TaskSpec]), TypeAdapter(list[TaskKey])


def _one_error(value: object, parse: Callable[[object], int | UUID]) -> int | UUID:
    try:
        return parse(value)
    except ValidationError:
        raise ValueError("is neither a run's number nor its key") from None


NumberOrKey = Annotated[Id | UUID, WrapValidator(_one_error)]


class TaskFilters(Paging):
    state: (
        Literal[
            "waiting", "running", "succeeded", "failed", "timed_out", "cancelled", "lost", "expired"
        ]
        | None
    ) = None
    group: str = Field("", max_length=200)
    q: str = Field("", max_length=200, description="Words in the name, the key or the group.")


class Where(Schema):
    group: str = Field("", description="Default: default.")
    app: str = Field("", description="In place of group: the app whose group it is.")

    def its_group(self, request: ApiRequest) -> str:
        return group_of(request.auth, self.group, self.app)


class TaskDetail(TaskRow, TaskResult):
    created_at: datetime
    created_by: str
    definition: dict[str, JsonValue]


class NotCancelled(Schema):
    group: str
    key: str
    status: int = Field(description="What deleting it alone would answer: 404 or 409.")
    detail: str


class Cancelled(Schema):
    cancelled: int
    refused: list[NotCancelled]


@router.post("tasks", response={201: ScheduledRow | Page[ScheduledRow]})
def schedule_tasks(request: ApiRequest, body: Body[OneOrMany]) -> HttpResponse:
    """One, or a list of up to 10,000 that is taken whole or not at all.

    Each replaces a waiting task with its key in its group. One with the key, time and content of
    a task that was not cancelled and has not expired gives that task, marked `repeated`.
    """
    request.auth.require_somewhere(Role.OPERATOR)
    is_list = isinstance(body, list)
    try:
        specs = _checked(SPECS, body if is_list else [body])
        rows = scheduled_rows(tasks.schedule_tasks(request.auth, specs))
    except Invalid as invalid:
        raise Invalid(
            Problem(place if is_list else place[1:], text) for place, text in invalid.problems
        ) from None
    # Serialised here, because ninja would spend time validating thousands of rows.
    reply = {"items": rows, "next": None} if is_list else rows[0]
    return HttpResponse(to_json(reply), JSON, status=201)


def _checked(adapter: TypeAdapter[list[Item]], body: object) -> list[Item]:
    if isinstance(body, list) and len(body) > tasks.MOST_TASKS_AT_ONCE:
        raise TooLarge(f"that is more than {tasks.MOST_TASKS_AT_ONCE:,} tasks at once")
    try:
        return adapter.validate_python(body)
    except ValidationError as error:
        raise Invalid.of(error) from None


@router.get("tasks", response=Page[TaskRow])
def list_tasks(
    request: ApiRequest, filters: Query[TaskFilters], response: HttpResponse
) -> dict[str, Any]:
    """Newest first. With a state, by their time: the next due, or the latest that has ended."""
    warn_of_unknown(request, response, {"group": filters.group})
    found = tasks_for(request.auth, filters.group).defer("definition")
    found = in_state(found, filters.state) if filters.state else found
    return page_of(found, filters, order_for(filters.state), task_rows, named_like(filters.q))


@router.get(TASK, response=TaskDetail)
def get_task(request: ApiRequest, key: str, where: Query[Where]) -> TaskDetail:
    """The latest with that key, with its attempts. One that calls an app has its result too."""
    group = where.its_group(request)
    request.auth.require(Role.VIEWER, [group])
    if not (task := Task.objects.filter(holds_key=True, key=key, group=group).first()):
        raise NotFound(f"the group {group} has no task with the key {key!r}")
    return _detail(request, task)


@router.patch(TASK, response=TaskDetail)
def move_task(request: ApiRequest, key: str, body: Move, where: Query[Where]) -> TaskDetail:
    """Gives a task that has not started another time. One that has is a 409."""
    return _detail(request, tasks.move_task(request.auth, where.its_group(request), key, body))


def _detail(request: ApiRequest, task: Task) -> TaskDetail:
    return TaskDetail(
        **task_rows([task])[0],
        **result_of(request.auth, task),
        created_at=task.created_at,
        created_by=task.created_by,
        definition=as_shown(request.auth, task),
    )


@router.delete(TASK, response={204: None})
def cancel_task(request: ApiRequest, key: str, where: Query[Where]) -> Status[None]:
    """It may wait to start or for a retry. One that is running or has ended otherwise is a 409."""
    for refusal in tasks.cancel_tasks(request.auth, [(where.its_group(request), key)]).values():
        raise refusal
    return Status(204, None)


@router.post("cancel-tasks", response=Cancelled)
def cancel_tasks(request: ApiRequest, body: Body[Keys]) -> Cancelled:
    """Up to 10,000. Those that can't be cancelled are listed, and don't hold back the rest."""
    request.auth.require_somewhere(Role.OPERATOR)
    group = cache(partial(group_of, request.auth))
    keys = list(dict.fromkeys((group(k.group, k.app), k.key) for k in _checked(KEYS, body)))
    refused = [
        NotCancelled(group=group, key=key, status=STATUSES[type(refusal)], detail=str(refusal))
        for (group, key), refusal in tasks.cancel_tasks(request.auth, keys).items()
    ]
    return Cancelled(cancelled=len(keys) - len(refused), refused=refused)


@router.post("runs/{id}/result", response=RunRow)
def report_result(request: ApiRequest, id: NumberOrKey, body: Report) -> RunRow:  # noqa: A002
    """Ends a run whose job has `await_result`. `id` may also be the run's key.

    The same result again changes nothing. Another, or one that is too late, is a 409.
    """
    actor = request.auth
    run = results.run_with_key(actor, id) if isinstance(id, UUID) else find_run(actor, id)
    results.report_result(actor, run, body.success, body.message or "", body.attempt, body.outputs)
    return run_rows(Run.objects.filter(pk=run.pk))[0]
