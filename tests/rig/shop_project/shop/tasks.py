import os
from importlib import import_module

from django.conf import settings

task = import_module(settings.TASKS_PACKAGE).task


@task
def echo(*args, **kwargs):
    return [args, kwargs]


@task
async def later(number):
    return number + 1


@task(takes_context=True)
def in_context(context):
    return [context.task_result.id, context.attempt]


@task(backend="own")
def through_its_backend(number):
    return number * 2


@task
def sized(size):
    return "x" * size


@task
def leak(fails):
    if fails:
        raise LookupError(f"no use for {os.environ['DB_PASSWORD']}")
    return os.environ["DB_PASSWORD"]
