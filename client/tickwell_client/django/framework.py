"""The Tasks API that the project uses: Django's own, or the django-tasks backport.

They have the same names, and separate classes and signals. On Django 6, the backport is used only
if it is in INSTALLED_APPS.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import django
from django.conf import settings

if TYPE_CHECKING or (django.VERSION >= (6,) and "django_tasks" not in settings.INSTALLED_APPS):
    from django.tasks import base, checks, exceptions, signals, task_backends
    from django.tasks.backends.base import BaseTaskBackend
    from django.utils.json import normalize_json
else:
    from django_tasks import base, checks, exceptions, signals, task_backends
    from django_tasks.backends.base import BaseTaskBackend
    from django_tasks.utils import normalize_json

# In quotes, because they are generic only to a type checker.
AnyTask: TypeAlias = "base.Task[..., Any]"
AnyResult: TypeAlias = "base.TaskResult[..., Any]"

__all__ = [
    "AnyResult",
    "AnyTask",
    "BaseTaskBackend",
    "base",
    "checks",
    "exceptions",
    "normalize_json",
    "signals",
    "task_backends",
]
