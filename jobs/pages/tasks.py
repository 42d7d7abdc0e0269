"""Future tasks: the list, a task's own page, and scheduling, changing and cancelling one."""

from datetime import datetime, timedelta

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.timezone import get_current_timezone, localtime

from jobs.api.paging import Paging, page_of
from jobs.exceptions import NotFound
from jobs.models import Role, Run, State, Task
from jobs.operations.tasks import cancel_each, move_each, role_to_replace
from jobs.pages.context import Context, action, form_page, page
from jobs.pages.editor.task_form import TaskForm
from jobs.pages.forms import moment_field, problems_on
from jobs.queries.tasks import (
    TASK_STATES,
    as_shown,
    in_state,
    latest_runs,
    named_like,
    order_for,
    state_of,
    tasks_for,
)
from jobs.queries.waiting import HELD_BY_A_RESTORE, explain
from jobs.schedules.instants import instant_in_words
from jobs.specs.task import Move

PAGE_SIZE = 50
MOST_COUNTED = 1000
AS_GOOD_AS_NOW = timedelta(minutes=1)  # A time is usually typed to the minute.


class Entry:
    """A task as a page shows it: its state and reason, and what this user may do to it."""

    def __init__(self, context: Context, task: Task, latest: Run | None, why: str) -> None:
        self.task, self.latest, self.state = task, latest, task.ended_as or state_of(task, latest)
        self.why = why or task.reason
        is_waiting = self.state == State.WAITING
        self.is_held = why == HELD_BY_A_RESTORE
        is_untried = is_waiting and not (self.is_held or (latest and latest.attempt > 1))
        self.can_cancel = is_waiting and context.actor.may(Role.OPERATOR, task.group)
        self.can_move = is_untried and self.can_cancel
        self.can_replace = is_untried and context.actor.may(role_to_replace(task), task.group)
        summary = (task.fault or task.spec.action.summary()) if task.job.carrier else ""
        self.summary = context.actor.shown(summary, task.group)


def _entries(context: Context, tasks: list[Task]) -> list[Entry]:
    runs = latest_runs(tasks)
    reasons = {run.task_id: why for run, why in explain(list(runs.values()), context.now)}
    return [Entry(context, task, runs.get(task.pk), reasons.get(task.pk, "")) for task in tasks]


def _task(context: Context, pk: object) -> Task:
    return get_object_or_404(context.actor.visible(Task.objects.all()), pk=pk)


@page
def task_list(context: Context) -> HttpResponse:
    group, key = context.query.get("group", "").strip(), context.query.get("key", "")
    tasks, named = tasks_for(context.actor, group, key), named_like(context.query.get("q", ""))
    asked = context.query.get("state")
    state = asked if asked in TASK_STATES else None if key or named else State.WAITING
    found = (in_state(tasks, state) if state else tasks).prefetch_related("job")
    paging = Paging(limit=PAGE_SIZE, cursor=context.query.get("cursor", "")[:4000])
    counts = [
        (one, in_state(tasks, one).order_by(*order_for(one))[: MOST_COUNTED + 1].count())
        for one in TASK_STATES
    ]
    page = page_of(found, paging, order_for(state), lambda rows: _entries(context, rows), named)
    return context.show(
        "tasks/list.html",
        page=page,
        stopped_early=page["next"] and len(page["items"]) < PAGE_SIZE,
        is_search=bool(key or named),
        is_counted=not named,  # Counting the matches would mean reading every task.
        counts=[(one, n) for one, n in counts if n or one in (state, *TASK_STATES[:3])],
        state=state,
    )


@page
def task_page(context: Context, pk: int) -> HttpResponse:
    task = _task(context, pk)
    runs = context.runs.filter(slot=task.slot).prefetch_related("job").order_by("-attempt")[:50]
    later = Task.objects.filter(holds_key=True, key=task.key, group=task.group).exclude(pk=pk)
    ids = [each for each in (task.replaces, task.replaced_by) if each]
    linked = context.actor.visible(Task.objects.defer("work")).in_bulk(ids)
    return context.show(
        "tasks/task.html",
        entry=_entries(context, [task])[0],
        task=task,
        runs=explain(list(runs), context.now),
        definition=as_shown(context.actor, task),
        successor=later.first(),
        replaces=linked.get(task.replaces),
        replaced_by=linked.get(task.replaced_by),
    )


@form_page
def schedule(context: Context, pk: int | None = None) -> HttpResponse:
    context.actor.require_somewhere(Role.OPERATOR)
    replacing = None if pk is None else _task(context, pk)
    if replacing:
        context.actor.require(role_to_replace(replacing), [replacing.group])
    form = TaskForm(context.actor, context.posted, replacing, context.query.get("job"))
    with context.confirming() as confirm:
        if context.posted is not None and (task := form.save()):
            if not task.repeated and task.at < context.now - AS_GOOD_AS_NOW:
                confirm(*_about_a_past_time(task, context.now, form.zone))
            news = (
                f"{task.title} was already scheduled"
                if task.repeated
                else f"Scheduled {task.title}"
            )
            return context.done(f"{news}.", reverse("task", args=[task.pk]))
    return context.show("tasks/edit.html", form=form)


class MoveForm(forms.Form):
    at = moment_field(label="Due")
    expires_at = moment_field(label="Expires", required=False)


@form_page
def move(context: Context, pk: int) -> HttpResponse:
    task = _task(context, pk)
    context.actor.require(Role.OPERATOR, [task.group])
    times = {"at": task.at, "expires_at": task.expires_at}
    shown = {name: f"{localtime(at):%Y-%m-%dT%H:%M:%S}" for name, at in times.items() if at}
    form = MoveForm(context.posted, initial=shown)
    if form.is_valid():
        with context.confirming() as confirm, problems_on(form):
            move_each(context.actor, [task], Move.parse(form.cleaned_data))
            task.refresh_from_db()
            if task.at < context.now - AS_GOOD_AS_NOW:
                confirm(*_about_a_past_time(task, context.now, str(get_current_timezone())))
            return context.done(f"Moved {task.title}.", reverse("task", args=[pk]))
    return context.show("tasks/move.html", task=task, form=form)


def _about_a_past_time(task: Task, now: datetime, zone: str) -> tuple[str, str]:
    past = f"{instant_in_words(task.at, zone)} ({zone}) is in the past"
    if task.expires_at and task.expires_at < now:
        return "Schedule a task that has expired?", f"{past}, and so is its expiry: it never runs."
    return "Run this task at once?", f"{past}, so it starts now."


@action
def cancel(context: Context) -> HttpResponse:
    if not (tasks := list(context.actor.visible(Task.objects.filter(pk__in=context.ids("task"))))):
        raise NotFound("that task is no longer kept")
    cancel_each(context.actor, tasks)
    return context.done("Cancelled.")
