from importlib import import_module

from django.conf import settings


class Backend(import_module(f"{settings.TASKS_PACKAGE}.backends.dummy").DummyBackend):
    def run_for_tickwell(self, task, args, kwargs, run):
        return [task.call(*args, **kwargs), run]
