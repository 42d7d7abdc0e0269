"""A few harmless jobs, so that a new cluster has something to show within seconds."""

from typing import Any

from jobs.models import AuditEntry, Job
from jobs.operations.access import Actor
from jobs.operations.reschedule import editing
from jobs.operations.saving import save_jobs
from jobs.specs.job import JobSpec

DEMO_GROUP = "demo"
ACTOR = Actor("demo", "tickwell up")


@editing()
def add_once(web_url: str) -> None:
    """Add the demo's jobs unless they were ever added, even if since deleted or moved.

    A deleted job's row stays, and the audit trail remembers one that was moved to another group.
    """
    was_added = AuditEntry.objects.filter(interface=ACTOR.interface).exists
    specs = [JobSpec.parse({"group": DEMO_GROUP, **job}) for job in _jobs(web_url)]
    if not (Job.with_deleted.filter(group=DEMO_GROUP).exists() or was_added()):
        save_jobs(ACTOR, specs)
    elif _is_untouched(specs[0]):
        save_jobs(ACTOR, specs[:1])  # The dashboard may have moved to another port.


def _is_untouched(spec: JobSpec) -> bool:
    job = Job.objects.filter(group=spec.group, name=spec.name).first()
    edits = AuditEntry.objects.filter(job=job, after__isnull=False)
    return bool(job) and not edits.exclude(interface=ACTOR.interface).exists()


def _jobs(web_url: str) -> list[dict[str, Any]]:
    return [
        {
            "name": "check-sign-in-page",
            "description": "Calls this dashboard's own sign-in page.",
            "http": {"url": f"{web_url.rstrip('/')}/accounts/login/"},
            "triggers": [{"every": "3s"}],
        },
        {
            "name": "count-to-five",
            "description": "Prints a line a second. Open a run to watch it.",
            "shell": {"command": 'for step in 1 2 3 4 5; do echo "step $step of 5"; sleep 1; done'},
            "triggers": [{"every": "8s"}],
            "recover": True,
        },
        {
            "name": "after-counting",
            "description": "Starts each time count-to-five succeeds.",
            "shell": {"command": 'echo "Counting is done. This is run $TICKWELL_RUN_ID."'},
            "triggers": [{"after": f"{DEMO_GROUP}/count-to-five"}],
        },
        {
            "name": "python-version",
            "description": "Calls a function of Python's standard library.",
            "python": {"function": "platform.python_version"},
            "triggers": [{"cron": "*/5 * * * * *"}],
        },
        {
            "name": "flaky",
            "description": "Fails about one time in three, and is then tried once more.",
            "shell": {"command": "((RANDOM % 3)) || { echo 'Out of luck.' >&2; exit 1; }; echo OK"},
            "triggers": [{"every": "6s"}],
            "retries": 1,
            "retry_delay": "2s",
        },
        {
            "name": "sales-report",
            "description": "A workflow with made-up figures. Open a run to watch its steps.",
            "triggers": [{"every": "30s"}],
            "steps": _sales_report(),
        },
        {
            "name": "nightly-disk-report",
            "description": "Runs once a night by Berlin's clocks, even as they change.",
            "shell": {"command": "df -h ."},
            "triggers": [{"cron": "30 2 * * *", "timezone": "Europe/Berlin"}],
        },
    ]


def _sales_report() -> list[dict[str, Any]]:
    def step(name: str, command: str, env: object = None, **more: object) -> dict[str, Any]:
        return {"name": name, "shell": {"command": command, "env": env or {}}, **more}

    def gives(line: str) -> str:
        return f"echo '{line}' >> \"$TICKWELL_OUTPUT\""

    fails_once = "((TICKWELL_ATTEMPT > 1)) || { echo 'The warehouse is busy.' >&2; exit 1; }"
    shops = 'shops=["Berlin", "Lisbon", "Oslo", "Porto", "Riga", "Turin"]'
    return [
        step("orders", f"sleep 1.5; echo 'Read 1840 orders.'; {gives('orders=1840')}"),
        step(
            "stock",
            f"sleep 0.6; {fails_once}; echo 'Counted the stock.'",
            needs=[],
            retries=1,
            retry_delay="1s",
        ),
        step("shops", f"sleep 0.8; echo 'Found 6 shops.'; {gives(shops)}", needs=[]),
        step(
            "load",
            f'echo "Loading $ORDERS orders."; sleep 1.5; echo Done.; {gives("table=sales")}',
            {"ORDERS": "${{ steps.orders.orders }}"},
            needs=["orders", "stock", "shops"],
        ),
        step(
            "report",
            'echo "Writing to $TICKWELL_ITEM."; sleep 1',
            for_each="${{ steps.shops.shops }}",
            at_once=2,
        ),
        step("archive", "sleep 2; echo Archived.", needs=["load"]),
        step("warn-team", "echo 'The load failed.'", needs=["load"], when="failure"),
        step("tidy-up", "echo Tidied.", needs=["report", "archive", "warn-team"], when="always"),
    ]
