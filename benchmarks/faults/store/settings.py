import json
import os

SECRET_KEY = "faults"
INSTALLED_APPS = ["tickwell_client.django"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "store",
        "USER": "postgres",
        "HOST": "127.0.0.1",
        "PORT": os.environ["STORE_DATABASE_PORT"],
    }
}
QUEUES = json.loads(os.environ["STORE_QUEUES"])
TASKS = {
    "default": {
        "BACKEND": "tickwell_client.django.Backend",
        "QUEUES": list(QUEUES),
        "OPTIONS": {"app": "store", "queues": QUEUES},
    }
}
TARGET_PORT = int(os.environ["STORE_TARGET_PORT"])
