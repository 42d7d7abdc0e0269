"""Where fields go and what they offer. Any other goes in a collapsible section."""

IDENTITY = ("name", "group", "description")
POLICIES = ("retries", "timeout", "overlap", "recover")
# Always in view, like the required fields.
ACTION_FIELDS = ("connection", "url", "method", "exchange", "app", "function", "kwargs")
TRIGGER_FIELDS = ("outcome", "webhook.verify", "webhook.secret", "webhook.params", "timezone")
STEP_FIELDS = ("name", "when")
OF_THE_ACTION = ("for_each", "at_once", "await_result")  # A job with steps has none of its own.
# What a step takes from its job unless it has its own.
INHERITED = (
    "retries",
    "retry_delay",
    "retry_on",
    "recover",
    "nodes",
    "labels",
    "priority",
    "kill_after",
    "stop_if_isolated",
)
AS_THE_JOB = "As the job"

LONG_TEXT = frozenset({"description", "command", "body", "stdin"})

TRIGGER_KINDS = {
    "every": "Interval",
    "at": "Once",
    "delay": "Fixed delay",
    "after": "After a job",
}
EXAMPLES = {
    "url": "https://billing.example.com/reports",
    "command": "pg_dump shop | gzip > /backups/shop.gz",
    "function": "reports.digest",
    "manage": "purge --days 3",
    "exchange": "triggeredJobEvent",
    "cron": "0 9 * * mon-fri",
    "every": "5m",
    "for_each": "north, south",
    "delay": "30s",
    "webhook.secret": "${{ secrets.HOOK }}",
}
CHOICES = {
    ("overlap", "queue"): "Wait for the current run",
    ("overlap", "skip"): "Skip the slot",
    ("overlap", "replace"): "Stop the current run",
    ("overlap", "allow"): "Run alongside it",
    ("when", "success"): "All that it needs succeeded",
    ("when", "failure"): "One that it needs failed",
    ("when", "always"): "Always, once they have ended",
    ("misfire", "run_once"): "Run once",
    ("misfire", "skip"): "Skip them",
    ("misfire", "run_all"): "Run them all, in order",
    ("webhook.verify", "bearer"): "Bearer token",
    ("webhook.verify", "github"): "GitHub's signature",
    ("webhook.verify", "standard"): "Standard Webhooks",
    ("if_excluded", "previous"): "Move to the previous allowed day",
    ("if_excluded", "next"): "Move to the next allowed day",
}
# The kind of name, in jobs/queries/names.py, that each field completes.
SUGGESTIONS = {
    "timezone": "zones",
    "group": "groups",
    "nodes": "nodes",
    "labels": "labels",
    "pool": "pools",
    "connection": "connections",
    "app": "apps",
    "calendar": "calendars",
    "base": "calendars",
    "after": "jobs",
    "job": "jobs",
}
PRESETS = {
    "Every minute": "* * * * *",
    "Every 15 min": "*/15 * * * *",
    "Hourly": "0 * * * *",
    "Nightly": "0 3 * * *",
    "Weekdays at 9": "0 9 * * mon-fri",
    "Weekly": "0 9 * * mon",
    "Monthly": "0 9 1 * *",
}
