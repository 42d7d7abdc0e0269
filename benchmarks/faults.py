"""Break a busy cluster at random, then check the target's own record against the history."""

import argparse
import math
import random
import shutil
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.chaos import Chaos
from benchmarks.contenders import Tickwell, iso
from benchmarks.rig import Rig, sleep_until, wait_for
from benchmarks.verdict import violations

PLAIN_JOBS = 200
QUIET_SECONDS = 20  # After the last fault: every timeout runs out, and the last slots must succeed.
ALIVE = (
    "select count(distinct name) from cluster_node where ended_at is null and expires_at > now()"
)
SETTLE_SECONDS = 45  # What has not ended by then is stuck.
UNFINISHED = "select count(*) from jobs_run where finished_at is null"
SHELL = """exec curl -sS --noproxy '*' {url} -H "Tickwell-Run-Id: $TICKWELL_RUN_ID" \
-H "Tickwell-Attempt: $TICKWELL_ATTEMPT" -H "Tickwell-Scheduled-For: $TICKWELL_SCHEDULED_FOR" """


def workload(sink: str, first: int) -> list[dict]:
    """Each job is due every second and calls a path that ends in its name."""
    jobs: list[dict] = [
        {"name": f"plain-{n}", "overlap": "allow", "recover": n % 2 == 0} for n in range(PLAIN_JOBS)
    ]
    for job in jobs:
        job["http"] = {"url": f"{sink}/job/{job['name']}"}
    for overlap in ("queue", "skip"):
        for setting in ("recover", "retries", "stop_if_isolated", "nothing"):
            for kind in ("http", "shell", "python"):
                name = f"{kind}-{overlap}-{setting}"
                url = f"{sink}/slow/{2500 if kind == 'http' else 1500}/{name}"
                action = {
                    "http": {"url": url},
                    "shell": {"command": SHELL.format(url=url)},
                    "python": {"function": "benchmarks.calls.call", "args": [url]},
                }[kind]
                more = {"nothing": {}, "retries": {"retries": 2, "retry_delay": "1s"}}
                settings = more.get(setting, {setting: True})
                jobs.append({"name": name, "overlap": overlap, kind: action, **settings})
    trigger = {"cron": "* * * * * *", "starts_at": iso(first)}
    return [job | {"triggers": [trigger]} for job in jobs]


def trial(seed: int, faults: int, lease: float, break_claim: bool) -> list[str]:
    chance = random.Random(seed)
    with Rig() as rig:
        tickwell = Tickwell(rig)
        first = math.ceil(time.time() + 6)
        jobs = workload(rig.sink, first)
        tickwell.apply(jobs)
        with Chaos(rig, tickwell, chance, lease, break_claim) as chaos:
            sleep_until(first + lease)
            for _ in range(faults):
                chaos.inject_fault()
                chaos.wait(chance.uniform(0.05, 0.75) * lease)
            chaos.undo_all()
            wait_for(lambda: int(rig.sql(ALIVE)) == 3, 60, "the three nodes are back")
            last = math.ceil(time.time() + QUIET_SECONDS)
            for job in jobs:
                job["triggers"] = [job["triggers"][0] | {"ends_at": iso(last)}]
            chaos.wait(lease)
            tickwell.apply(jobs)
            chaos.wait(last + 1 - time.time())
            deadline = time.time() + SETTLE_SECONDS
            while int(rig.sql(UNFINISHED)) and time.time() < deadline:
                chaos.wait(0.5)
            found = violations(rig, jobs, range(first, last + 1), chaos.freezes)
            found += chaos.stop_nodes()
        if found and not break_claim:
            kept = shutil.copytree(
                rig.folder, f"{rig.folder}-kept", ignore=shutil.ignore_patterns("pg")
            )
            shutil.copy(rig.data / "log", Path(kept, "database.log"))
            print(f"the logs are in {kept}")
        calls = len(rig.hits())
        states = rig.sql("select state, count(*) from jobs_run group by 1 order by 2 desc").split()
        print(f"seed {seed}: {faults} faults, {calls / (last + 1 - first):.0f} calls a second")
        print(" ", ", ".join(f"{n} {name}" for name, n in Counter(chaos.injected).most_common()))
        print(" ", ", ".join(states).replace("|", " "), flush=True)
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--faults", type=int, default=100, help="for each seed")
    parser.add_argument("--lease", type=float, default=5, help="faults scale with it")
    parser.add_argument("--break-claim", action="store_true", help="claim with no row lock")
    options = parser.parse_args()
    found = []
    for seed in options.seeds:
        found += trial(seed, options.faults, options.lease, options.break_claim)
    print(*found[:40], f"{len(found)} violations", sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
