"""Future tasks: the list, a task's own page, and scheduling, replacing and cancelling one."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from jobs.api.paging import Paging, page_of
from jobs.models import Role, Run, State, Task
from jobs.operations.tasks import cancel_each, role_to_replace
from jobs.pages.editor.task_form import TaskForm
from jobs.pages.visits import Visit, action, form_page, page
from jobs.pages.waiting import explain
from jobs.problems import NotFound
from jobs.task_listing import STATES, as_shown, in_state, latest_runs, order_for, state_of

PAGE_SIZE = 50
MOST_COUNTED = 1000


class Entry:
    def __init__(self, visit: Visit, task: Task, latest: Run | None, why: str) -> None:
        self.task, self.latest, self.state = task, latest, state_of(task, latest)
        self.why = why or task.reason
        is_untried = self.state == State.WAITING and not (latest and latest.attempt > 1)
        self.can_cancel = is_untried and visit.actor.may(Role.OPERATOR, task.group)
        self.can_replace = self.can_cancel and visit.actor.may(role_to_replace(task), task.group)
        summary = task.spec.action.summary() if task.job.carrier else ""
        self.summary = visit.actor.shown(summary, task.group)


def _entries(visit: Visit, tasks: list[Task]) -> list[Entry]:
    runs = latest_runs(tasks)
    reasons = {run.task_id: why for run, why in explain(list(runs.values()), visit.now)}
    return [Entry(visit, task, runs.get(task.pk), reasons.get(task.pk, "")) for task in tasks]


def _task(visit: Visit, pk: object) -> Task:
    return get_object_or_404(visit.actor.visible(Task.objects.all()), pk=pk)


@page
def task_list(visit: Visit) -> HttpResponse:
    group, key = visit.query.get("group", "").strip(), visit.query.get("key", "")
    tasks = visit.actor.visible(Task.objects.defer("work", "params"))
    tasks = tasks.filter(group=group) if group else tasks
    tasks = tasks.filter(holds_key=True, key=key) if key else tasks
    asked = visit.query.get("state")
    state = asked if asked in STATES else None if key else State.WAITING
    found = (in_state(tasks, state) if state else tasks).prefetch_related("job")
    paging = Paging(limit=PAGE_SIZE, cursor=visit.query.get("cursor", "")[:4000])
    counts = [
        (one, in_state(tasks, one).order_by(*order_for(one))[: MOST_COUNTED + 1].count())
        for one in STATES
    ]
    return visit.show(
        "tasks/list.html",
        page=page_of(found, paging, order_for(state), lambda rows: _entries(visit, rows)),
        counts=[(one, n) for one, n in counts if n or one in (state, *STATES[:3])],
        state=state,
    )


@page
def task_page(visit: Visit, pk: int) -> HttpResponse:
    task = _task(visit, pk)
    runs = visit.runs.filter(slot=task.slot).prefetch_related("job").order_by("-attempt")[:50]
    later = Task.objects.filter(holds_key=True, key=task.key, group=task.group).exclude(pk=pk)
    return visit.show(
        "tasks/task.html",
        entry=_entries(visit, [task])[0],
        task=task,
        runs=explain(list(runs), visit.now),
        definition=as_shown(visit.actor, task),
        successor=later.first(),
    )


@form_page
def schedule(visit: Visit, pk: int | None = None) -> HttpResponse:
    visit.actor.require_somewhere(Role.OPERATOR)
    replacing = None if pk is None else _task(visit, pk)
    if replacing:
        visit.actor.require(role_to_replace(replacing), [replacing.group])
    form = TaskForm(visit.actor, visit.posted, replacing, visit.query.get("job"))
    if visit.posted is not None and (task := form.save()):
        return visit.done(f"Scheduled {task.title}.", reverse("task", args=[task.pk]))
    return visit.show("tasks/edit.html", form=form)


@action
def cancel(visit: Visit) -> HttpResponse:
    if not (tasks := list(visit.actor.visible(Task.objects.filter(pk__in=visit.ids("task"))))):
        raise NotFound("that task is no longer kept")
    cancel_each(visit.actor, tasks)
    return visit.done("Cancelled.")
