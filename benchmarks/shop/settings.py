import os

CONTENDER = os.environ["CONTENDER"]
SECRET_KEY = "benchmark"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": "127.0.0.1",
        "PORT": os.environ["DATABASE_PORT"],
        "NAME": "shop",
        "USER": "postgres",
        "CONN_MAX_AGE": None,
    }
}
INSTALLED_APPS = [
    "shop",
    {
        "tickwell": "tickwell_client.django",
        "django-tasks-db": "django_tasks_db",
        "procrastinate": "procrastinate.contrib.django",
        "django-q2": "django_q",
    }[CONTENDER],
]
TASKS = {
    "default": {"BACKEND": "tickwell_client.django.Backend", "OPTIONS": {"app": "shop"}}
    if CONTENDER == "tickwell"
    else {"BACKEND": "django_tasks_db.DatabaseBackend"}
}
Q_CLUSTER = {
    "orm": "default",
    "workers": 2,
    "bulk": 200,
    "queue_limit": 1000,
    "poll": 0.01,
    "recycle": 1_000_000,
    "save_limit": 0,  # The whole history, as the others keep it.
    "timeout": 300,
    "retry": 600,
    "log_level": "WARNING",
}
# No contender writes a line for each task.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "loggers": {name: {"level": "WARNING"} for name in ("django_tasks", "django_tasks_db")},
}
