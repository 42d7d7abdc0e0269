import json
import os

SECRET_KEY = "test"
INSTALLED_APPS = ["tickwell_client.django"]
DATABASES = {"default": json.loads(os.environ["SHOP_DATABASE"])}
QUEUES = {
    "retried": {"retries": 1, "retry_delay": "50ms"},
    "brief": {"timeout": "500ms"},
    "refused": {"pool": "unknown"},
    "atomic": {"atomic": True},
}
TASKS = {
    "default": {
        "BACKEND": "tickwell_client.django.Backend",
        "QUEUES": ["default", *QUEUES],
        "OPTIONS": {"app": os.environ["SHOP_APP"], "queues": QUEUES},
    }
}
exec(os.environ.get("SHOP_SETTINGS", ""))
