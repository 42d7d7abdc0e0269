import os
from pathlib import Path

import django

FOLDER = Path(__file__).parents[1]
TASKS_PACKAGE = "django.tasks" if django.VERSION >= (6,) else "django_tasks"

with (FOLDER / "starts").open("a") as starts:
    print(os.getpid(), file=starts)
os.environ["FROM_DOT_ENV"] = "kept"

SECRET_KEY = "for tests"
TIME_ZONE = "Asia/Tokyo"
INSTALLED_APPS = ["shop", *os.environ.get("MORE_APPS", "").split()]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": FOLDER / "db.sqlite3",
        "CONN_MAX_AGE": int(os.environ.get("MAX_AGE", "0")),
    }
}
TASKS = {
    "default": {"BACKEND": f"{TASKS_PACKAGE}.backends.immediate.ImmediateBackend"},
    "own": {"BACKEND": "shop.backend.Backend"},
}
