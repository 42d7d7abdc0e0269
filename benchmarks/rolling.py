"""Rolling restarts as Kubernetes makes them, under load. It fails if they leave any trace.

Each new node has a new name and an empty home. Once it is ready an old one gets SIGTERM, and that
one's home is deleted when it exits.
"""

import argparse
import json
import math
import re
import shutil
import subprocess
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from datetime import datetime
from urllib.request import Request

from benchmarks.contenders import Tickwell, iso
from benchmarks.rig import DIRECT, Rig, free_port, sleep_until, wait_for

REPLICAS = 2
CALLS = 10
LATE_SECONDS = 1
SESSION = """
from django.contrib.auth.models import User
from django.test import Client
(client := Client()).force_login(User.objects.get())
print(client.session.session_key)
"""


class Pod:
    def __init__(self, tickwell: Tickwell, number: int) -> None:
        self.name, self.rig = f"pod-{number}", tickwell.rig
        self.home = self.rig.folder / self.name
        self.program, self.env = tickwell.program, tickwell.env | {"TICKWELL_HOME": str(self.home)}
        command = (self.program, "node", "--name", self.name, "--grace", "1m")
        self.process = self.rig.spawn(*command, env=self.env, log_name=self.name)

    def passes(self, *probe: str) -> bool:
        command = (self.program, "health", self.name, *probe)
        done = subprocess.run(command, env=self.env, capture_output=True, check=False)
        return done.returncode == 0

    def delete(self) -> Iterator[str]:
        if code := self.process.wait(90):
            yield f"{self.name} exited with {code}"
        if list(self.home.glob("results/*/*")):
            yield f"{self.name} left results in its home"
        shutil.rmtree(self.home)


class Rollout:
    def __init__(self, rig: Rig, tickwell: Tickwell) -> None:
        self.rig, self.tickwell, self.port = rig, tickwell, free_port()
        self.pods = deque(Pod(tickwell, number) for number in range(REPLICAS))
        rig.spawn(tickwell.program, "web", f"--port={self.port}", env=tickwell.env)
        wait_for(lambda: self._get("/readyz"), 60, "the web server answers")
        for pod in self.pods:
            wait_for(pod.passes, 60, f"{pod.name} is ready")
        self.jobs = self._load()
        self.first, self.last = math.ceil(time.time()) + 2, 0

    def _load(self) -> list[str]:
        """All are due every second, and some outlast that, so every stop has runs to wait for."""
        actions = {
            f"call-{n}": {"http": {"url": f"{self.rig.sink}/tick/{n}"}} for n in range(CALLS)
        } | {
            "slow-call": {"http": {"url": f"{self.rig.sink}/slow/2500/"}},
            "command": {"shell": {"command": "sleep 1.5"}},
            "function": {"python": {"function": "time.sleep", "args": [1.2]}},
        }
        every_second = {"triggers": [{"cron": "* * * * * *"}], "overlap": "allow"}
        jobs = [{"name": name, **action, **every_second} for name, action in actions.items()]
        address = self.rig.sink.replace("http", "json", 1)
        file = {
            "jobs": [*jobs, {"name": "fails", "shell": {"command": "false"}}],
            "channels": [{"name": "ops", "url": f"{address}/alert"}],
            "alerts": [{"name": "everything", "channel": "ops"}],
        }
        (path := self.rig.folder / "jobs.json").write_text(json.dumps(file))
        self.tickwell.call("apply", path)
        return [f"default/{name}" for name in actions]

    def _get(self, path: str, **headers: str) -> str:
        request = Request(f"http://127.0.0.1:{self.port}{path}", headers=headers)
        return DIRECT.open(request, timeout=30).read().decode()

    def roll(self, restarts: int) -> Iterator[str]:
        sleep_until(self.first + 1)
        leaving = []
        for number in range(REPLICAS, REPLICAS + restarts):
            self.pods.append(pod := Pod(self.tickwell, number))
            wait_for(pod.passes, 60, f"{pod.name} is ready")
            leaving.append(old := self.pods.popleft())
            if not old.passes("--local"):
                yield f"{old.name} failed its liveness probe"
            old.process.terminate()
            while leaving and leaving[0].process.poll() is not None:
                yield from leaving.pop(0).delete()
        for old in leaving:
            yield from old.delete()
        self.last = math.ceil(time.time())

    def runs(self) -> list[dict]:
        """Of the slots that came during the rollout."""
        history = json.loads(self.tickwell.call("runs", "--json", "--limit", "100000"))
        span = (iso(self.first), iso(self.last))
        return [
            run
            for run in history
            if run["job"] in self.jobs and span[0] <= iso(_at(run["scheduled_for"])) <= span[1]
        ]

    def check_history(self) -> Iterator[str]:
        sleep_until(self.last + 3)
        wait_for(lambda: all(run["finished_at"] for run in self.runs()), 60, "every run ends")
        slots = range(self.first, self.last + 1)
        due = Counter((job, slot, "succeeded") for job in self.jobs for slot in slots)
        found = Counter((r["job"], _at(r["scheduled_for"]), r["state"]) for r in self.runs())
        if found != due:
            yield f"the history lacks {[*due - found][:5]}, and has {[*found - due][:5]} too many"
        called = Counter(
            (hit.path, slot)
            for hit in self.rig.hits()
            if hit.path.startswith("/tick/")
            and (slot := int(_at(hit.headers["tickwell-scheduled-for"]))) in slots
        )
        if called != Counter((f"/tick/{n}", slot) for n in range(CALLS) for slot in slots):
            yield "the target was not called once for each slot"

    def check_listings(self) -> Iterator[str]:
        session = self.tickwell.call("shell", "-v0", "-c", SESSION).strip()
        token = self.tickwell.call("token", "rolling", "--role=viewer").strip()
        page = self._get("/cluster/", Cookie=f"tickwell_session={session}")
        metrics = self._get("/metrics", Authorization=f"Bearer {token}")
        listings = {
            "the cluster page": re.findall(r'aria-label="Node (.*?)"', page),
            "`nodes`": [node["name"] for node in json.loads(self.tickwell.call("nodes", "--json"))],
        }
        for place, names in listings.items():
            if sorted(names) != sorted(pod.name for pod in self.pods):
                yield f"{place} lists {names}"
        if 'id="failover"' in page:
            yield "the cluster page shows a failover"
        counts = re.findall(r'^tickwell_nodes{state="(\w+)"} ([1-9]\d*)', metrics, re.MULTILINE)
        if counts != [("alive", str(REPLICAS))]:
            yield f"the metrics count {counts}"
        # A busy machine can strain its database, which is no trace of the rollout.
        for item in json.loads(self.tickwell.call("attention", "--json")):
            if not item["key"].startswith("database"):
                yield f"this needs attention: {item['title']}"

    def check_alerts(self) -> Iterator[str]:
        """Silence proves nothing unless alerts do get through, so this ends by causing one."""

        def alerts() -> list[str]:
            return [hit.body for hit in self.rig.hits() if hit.path.startswith("/alert")]

        # The leader looks for deaths only now and then.
        if self.rig.sql("select 1 from cluster_event where kind = 'died'"):
            yield "a node was declared dead"
        if earlier := alerts():
            yield f"an alert was sent: {earlier[0]}"
            return
        self.tickwell.call("run", "fails")
        [message] = wait_for(alerts, 60, "a failure's alert arrives")
        if "default/fails" not in message or any(job in message for job in self.jobs):
            yield f"an alert was sent: {message}"

    def traces(self, restarts: int) -> list[str]:
        return [
            *self.roll(restarts),
            *self.check_history(),
            *self.check_listings(),
            *self.check_alerts(),
        ]


def _at(instant: str) -> float:
    return datetime.fromisoformat(instant).timestamp()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--restarts", type=int, default=50)
    parser.add_argument("--late", type=float, default=LATE_SECONDS, help="seconds that fail it")
    options = parser.parse_args()
    with Rig() as rig:
        rollout = Rollout(rig, Tickwell(rig))
        traces = rollout.traces(options.restarts)
        started = [run for run in rollout.runs() if run["started_at"]]
    late = sorted(_at(run["started_at"]) - _at(run["scheduled_for"]) for run in started)
    if late[-1] > options.late:
        traces.append(f"{sum(seconds > options.late for seconds in late)} slots were late")
    print(
        f"{options.restarts} restarts in {rollout.last - rollout.first} s:",
        f"{len(started)} runs on {len({run['node'] for run in started})} nodes, late by",
        f"{late[len(late) // 2]:.3f} s at the median and {late[-1]:.3f} s at worst",
    )
    print(*traces, f"{len(traces)} traces", sep="\n")
    sys.exit(bool(traces))


if __name__ == "__main__":
    main()
