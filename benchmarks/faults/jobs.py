"""The kinds of job. Every group has one of each, and every run is a call to the target."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from random import Random

from benchmarks.contenders import iso
from benchmarks.faults import steps

GROUPS = ("red", "green", "blue")
POOLS = ("narrow", "wide")
PACED_POOL, RATES = "paced", ("5/s", "8/s")
CONNECTION = "partner"  # Its calls are in the paced pool.
APP = "shop"
CALENDARS = ("early", "late")
GRID_ORIGIN = 1_700_000_040  # A whole minute, long ago.

# It calls as an HTTP job would, and says four times a second that it is still at work. The target
# can then tell a suspended process, whose connection stays open, from one that runs.
SHELL = r"""[ "$IGNORES_SIGTERM" ] && trap '' TERM
exec 3<>/dev/tcp/127.0.0.1/{port} 4<>/dev/tcp/127.0.0.1/{port}
printf 'GET {path} HTTP/1.1\r\nTickwell-Run-Id: %s\r\nTickwell-Attempt: %s\r\n'\
'Tickwell-Scheduled-For: %s\r\nIdempotency-Key: %s\r\n\r\n' \
  "$TICKWELL_RUN_ID" "$TICKWELL_ATTEMPT" "$TICKWELL_SCHEDULED_FOR" "$TICKWELL_IDEMPOTENCY_KEY" >&3
until read -t 0 -u 3; do
  printf 'GET /working/%s HTTP/1.1\r\n\r\n' "$TICKWELL_RUN_ID" >&4
  sleep 0.25
done"""
WORK: dict[str, Callable[[int, str], dict]] = {
    "http": lambda port, path: {"url": f"http://127.0.0.1:{port}{path}"},
    "python": lambda port, path: {"function": "python_job.call", "args": [port, path]},
    "shell": lambda port, path: {"command": SHELL.format(port=port, path=path)},
}
_revisions = count()


@dataclass(frozen=True)
class Kind:
    """What stays true of a job through all its edits.

    Its slots are multiples of `tick` seconds, which its triggers take in turn, and its jitter is at
    most one tick. So a run's time alone tells its trigger and its slot.
    """

    name: str
    action: str = "http"
    reply: str = "/quick"  # How the target answers: see sink.py.
    triggers: tuple[str, ...] = ("cron",)
    periods: tuple[int, ...] = (1, 2)  # In turns.
    tick: int = 1
    settings: dict = field(default_factory=dict)
    trigger_settings: dict = field(default_factory=dict)
    keeps_settings: bool = False  # Edits change its times and action, and none of its policies.
    action_settings: dict = field(default_factory=dict)
    is_new: bool = False  # Release 0.1.0 would refuse it.
    builder: Callable[[steps.Action, int], dict] | None = None  # In place of `action` and `reply`.
    is_workflow: bool = False

    def slot_at(self, instant: float) -> tuple[int, int]:
        """The trigger's position, and the slot's time before any jitter."""
        ticks = int(instant // self.tick)
        return ticks % len(self.triggers), ticks * self.tick

    def times(self, key: str, position: int, chance: Random) -> dict:
        """The part of a trigger that says when. slots.py reads what is written here."""
        turn = self.tick * len(self.triggers)
        period = turn * chance.choice(self.periods)
        first = self.tick * position + turn * chance.randrange(period // turn)
        return {
            "cron": {"cron": f"{','.join(map(str, range(first, 60, period)))} * * * * *"},
            "every": {"every": f"{period}s", "starts_at": iso(GRID_ORIGIN + first)},
            "at": {"at": iso(int(time.time()) + chance.randint(2, 4))},
            "delay": {"delay": "1s"},
            "after": {},
            "webhook": {
                "webhook": {"secret": "${{ secrets.HOOK }}", "params": {"event": "event.id"}}
            },
        }[key]

    def work(self, job: str, port: int) -> dict:
        """An action with a path that no other has, so that a call shows which edit it ran by."""
        revision = next(_revisions)

        def of_step(action: str, reply: str, step: str) -> dict:
            return WORK[action](port, f"{reply}/{job}/{revision}/{step}/")

        if self.builder:
            return self.builder(of_step, revision)
        path = f"{self.reply}/{job}/{revision}/"
        action = WORK[self.action](port, path) | self.action_settings
        return {self.action: action | {"url": path} if "connection" in action else action}

    def new(self, job: str, port: int, chance: Random) -> dict:
        triggers = [
            self.times(key, position, chance) | self.trigger_settings
            for position, key in enumerate(self.triggers)
        ]
        definition = self.work(job, port) | self.settings | {"triggers": triggers}
        return json.loads(json.dumps(definition).replace("GROUP", group_of(job)))


ALLOW, RECOVER = {"overlap": "allow"}, {"recover": True}
RETRY = {"retries": 1, "retry_delay": "1s"}
NewKind = partial(Kind, periods=(4, 5), keeps_settings=True, is_new=True)
Workflow = partial(NewKind, is_workflow=True)
KINDS = (
    Kind("default", keeps_settings=True, periods=(1,)),
    Kind("default-shell", "shell", "/slow/2600", periods=(2, 3), keeps_settings=True),
    Kind("default-python", "python", "/slow/2200", ("every",), (3, 4), keeps_settings=True),
    Kind("plain", triggers=("every",), settings=ALLOW, trigger_settings={"name": "clock"}),
    Kind("recovering", reply="/slow/1500", settings=ALLOW | RECOVER, keeps_settings=True),
    Kind("two-triggers", triggers=("cron", "cron")),
    Kind("jittered", tick=2, trigger_settings={"jitter": "2s"}),
    Kind("spread", triggers=("every",), tick=4, periods=(1, 3), trigger_settings={"jitter": "4s"}),
    Kind("calendar", settings=ALLOW, trigger_settings={"calendar": "early"}),
    Kind("misfiring", settings={"nodes": ["a"]}, trigger_settings={"misfire_threshold": "2s"}),
    Kind("limited", periods=(2,), trigger_settings={"max_runs": 12}, keeps_settings=True),
    Kind("once", triggers=("at",)),
    Kind("delayed", triggers=("delay",)),
    # Any oftener, and on a busy machine three of these outrun a pool of one place.
    Kind("pooled", reply="/slow/500", periods=(4, 5), settings=ALLOW | {"pool": "narrow"}),
    Kind(
        "skipping", "python", "/slow/1400", periods=(2, 3), settings={"overlap": "skip"} | RECOVER
    ),
    Kind("guarded", reply="/slow/2400", settings={"stop_if_isolated": True}, keeps_settings=True),
    Kind("failing", reply="/fail", periods=(4, 5), settings=RETRY),
    NewKind("paced", periods=(2, 3), settings=ALLOW | RECOVER | {"pool": PACED_POOL}),
    NewKind("connected", reply="/slow/500", action_settings={"connection": CONNECTION}),
    NewKind(
        "stubborn",
        "shell",
        "/slow/2600",
        periods=(1, 4),
        settings={"timeout": "1s", "kill_after": "1s"},
        action_settings={"env": {"IGNORES_SIGTERM": "yes"}},
    ),
    NewKind("in-app", "python", "/slow/1400", settings=RECOVER, action_settings={"app": APP}),
    NewKind("expecting", reply="/fail", action_settings={"expect": {"status": 500}}),
    NewKind("retried-on-5xx", reply="/fail", settings=RETRY | {"retry_on": ["5xx"]}),
    NewKind(
        "retried-if-lost",
        reply="/slow/1500",
        settings=RETRY | {"retry_on": ["lost"]},
        action_settings={"expect": {"status": 201}},
    ),
    Kind("parent", periods=(2, 3), keeps_settings=True),
    Kind("follower", triggers=("after",), trigger_settings={"after": "GROUP/parent"}),
    Kind("hooked", triggers=("webhook",), is_new=True),
    Workflow("nightly", builder=steps.nightly, settings={"params": {"cursor": ""}}),
    Workflow("fanning", builder=steps.fanning, keeps_settings=False),
    Workflow("everywhere", builder=steps.everywhere),
    NewKind(
        "reporting",
        builder=steps.reporting,
        triggers=("after",),
        settings={"params": {"cursor": "", "text": ""}},
        trigger_settings={"after": "GROUP/nightly"},
    ),
)
JOBS = {f"{group}/{kind.name}": kind for group in GROUPS for kind in KINDS}


def group_of(job: str) -> str:
    return job.partition("/")[0]


def pause_scopes(job: str, position: int) -> list[str]:
    """All whose pause stops this trigger, as their paths in the API."""
    return ["cluster", f"groups/{group_of(job)}", f"jobs/{job}", trigger_path(job, position)]


def trigger_path(job: str, position: int) -> str:
    return f"jobs/{job}/triggers/{position}"


def new_connection(port: int) -> dict:
    """A header that no other version has shows which of them a call went by."""
    return {
        "url": f"http://127.0.0.1:{port}",
        "pool": PACED_POOL,
        "headers": {"X-Revision": str(next(_revisions))},
    }


def new_app(folder: Path, chance: Random) -> dict:
    return {"interpreter": sys.executable, "cwd": str(folder), "workers": chance.randint(3, 5)}


def new_calendar(chance: Random) -> dict:
    """It excludes three seconds in a row of every ten."""
    first = chance.randrange(8)
    excluded = (str(second) for second in range(60) if first <= second % 10 < first + 3)
    return {"exclude": {"cron": f"{','.join(excluded)} * * * * *"}}
