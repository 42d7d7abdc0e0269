"""django-q2 as it comes, with its own scheduler and ORM broker, tuned for a burst."""

import os

SECRET_KEY = "benchmark"
USE_TZ = True
INSTALLED_APPS = ["django_q"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": "127.0.0.1",
        "PORT": os.environ["DATABASE_PORT"],
        "NAME": "postgres",
        "USER": "postgres",
        "CONN_MAX_AGE": None,
    }
}
Q_CLUSTER = {
    "orm": "default",
    "workers": 4,
    "bulk": 200,
    "queue_limit": 1000,
    "poll": 0.05,
    "recycle": 1_000_000,
    "save_limit": 0,  # The whole history, as Tickwell keeps it.
    "timeout": 300,
    "retry": 600,
    "log_level": "WARNING",
}
