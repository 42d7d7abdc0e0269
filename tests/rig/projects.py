"""The Pythons of Django projects, which `tests/client/environments.sh` makes."""

import sys
from pathlib import Path

import pytest

PROJECTS = Path(sys.prefix) / "projects"


def provided(path):
    if not (PROJECTS / path).exists():
        pytest.skip(f"{PROJECTS / path} is missing; tests/client/environments.sh makes it")
    return PROJECTS / path


def python_with(django):
    """`django-5` also has django-tasks, django-q2 and django-celery-beat."""
    return provided(f"{django}/bin/python")
