import os
import sys
import time
from importlib import import_module
from pathlib import Path

import django
from asgiref.sync import sync_to_async
from django.db import connection
from django.dispatch import receiver

NAME = "django.tasks" if django.VERSION >= (6,) else "django_tasks"
api, signals, exceptions = (import_module(NAME + part) for part in ("", ".signals", ".exceptions"))


def note(text):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO notes VALUES (%s)", [text])


@api.task
def echo(*args, **kwargs):
    return args, kwargs


@api.task
def write(text):
    note(text)


@api.task
async def write_async(text):
    await sync_to_async(note)(text)
    return text


@api.task
def write_and_wait(text, gate):
    """It goes on once the file exists."""
    note(text)
    Path(f"{gate}.reached").touch()
    while not Path(gate).exists():
        time.sleep(0.02)
    return text


@api.task(takes_context=True, priority=3)
def fail_at_first(context):
    if context.attempt == 1:
        raise KeyError("not yet")
    result, task = context.task_result, context.task_result.task
    times = [result.enqueued_at.isoformat(), task.run_after.isoformat()]
    return [result.id, result.status, task.queue_name, task.priority, *times]


@api.task
def give_a_set():
    return {1}


@api.task
def write_and_give(text, code):
    note(text)
    return eval(code)


@api.task
def enqueue_another(text):
    write.enqueue(text)
    return os.getpid()


@receiver([signals.task_enqueued, signals.task_started, signals.task_finished])
def watch(signal, sender, task_result, **_):
    if task_result.args == ["watched"]:
        [name] = [name for name, each in vars(signals).items() if each is signal]
        raised = getattr(sys.exc_info()[0], "__name__", None)
        note(f"{task_result.id} {name} {sender.__name__} {task_result.status} {raised}")
