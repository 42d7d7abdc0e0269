"""Pruning beside real work, on two nodes and a durable PostgreSQL.

python -m benchmarks.retention old                  a million old runs, beside 50 runs a second
python -m benchmarks.retention flow --seconds 1200  2,000 runs a second, and the table's size
"""

import argparse
import json
import subprocess
import time
from datetime import datetime

from benchmarks.contenders import Tickwell
from benchmarks.rig import Hit, Rig, memory_mb, sleep_until, wait_for

LATE_SECONDS = 1
OLD_RUNS = """
INSERT INTO jobs_run (
    slot, attempt, job_id, cause, origin, recoveries, state, reason, held, stop_request,
    scheduled_for, timezone, count, due_at, ticket, pinned_to, node, started_at, finished_at,
    command, output, lane, exclusive, pool, priority, nodes, labels)
SELECT (lpad(to_hex(n), 12, '0') || left(md5(n::text), 20))::uuid, 1, first + n % 50, 'clock', '',
    0, CASE WHEN n % 101 = 0 THEN 'failed' ELSE 'succeeded' END, '', false, '', at, 'UTC', 1, at, 0,
    '', 'a', at, at, 'GET /', repeat('output ', 10), 'call', true, '', 5, '{{}}', '{{}}'
FROM (SELECT min(id) AS first FROM jobs_job) jobs, generate_series(1, {runs}) n,
    LATERAL (SELECT now() - interval '200 days' + n * interval '1 s' AS at) times;
INSERT INTO cluster_tallymark (id, passed, newest, unfinished) VALUES (1, {runs}, {runs}, '{{}}');
VACUUM ANALYZE jobs_run;
CHECKPOINT;
"""
SIZE = """SELECT n_live_tup, n_dead_tup, pg_total_relation_size(relid) >> 20, n_tup_del
FROM pg_stat_user_tables WHERE relname = 'jobs_run'"""
OUTCOMES = "SELECT state, sum(runs) FROM cluster_tally WHERE span = 3600 GROUP BY state"


def retain(tickwell: Tickwell, **limits: object) -> None:
    path = tickwell.rig.folder / "retention.json"
    path.write_text(json.dumps({"retention": limits}))
    tickwell.call("apply", path)


def load(tickwell: Tickwell, jobs: int, after: int) -> int:
    first = int(time.time()) + after
    tickwell.load([f"{tickwell.rig.sink}/{n}" for n in range(jobs)], 1, first)
    return first


def lateness(hits: list[Hit], start: float, end: float) -> list[float]:
    slots = (datetime.fromisoformat(hit.headers["tickwell-scheduled-for"]) for hit in hits)
    pairs = ((hit.at, slot.timestamp()) for hit, slot in zip(hits, slots, strict=True))
    return sorted(at - slot for at, slot in pairs if start <= slot < end)


def summary(late: list[float]) -> str:
    if not late:
        return "no calls"
    middle, high, worst = (late[int((len(late) - 1) * share)] * 1000 for share in (0.5, 0.99, 1))
    return f"{len(late):,} calls, late by p50 {middle:.0f}, p99 {high:.0f}, max {worst:.0f} ms"


def memory(nodes: list[subprocess.Popen]) -> float:
    return sum(map(memory_mb, nodes))


def old(rig: Rig, tickwell: Tickwell, runs: int) -> None:
    retain(tickwell, max_age="999d", failures_max_age="999d", max_runs=1_000_000)
    load(tickwell, 50, after=3600)
    rig.sql(OLD_RUNS.format(runs=runs))
    first = load(tickwell, 50, after=6)
    nodes = [tickwell.start_node(name) for name in "ab"]
    sleep_until(first + 12)
    retain(tickwell)

    def oldest() -> int:
        return int(rig.sql("SELECT min(id) FROM jobs_run"))

    wait_for(lambda: oldest() > 1 or time.sleep(0.4), 300, "pruning starts")
    began, sizes = int(time.time()), [memory(nodes)]
    while oldest() <= runs - 50 * 20:  # The latest 20 of a job may stay for the first seconds.
        time.sleep(2)
        sizes.append(memory(nodes))
        if time.time() > began + 600:
            raise SystemExit("not pruned within ten minutes")
    ended = int(time.time())
    time.sleep(LATE_SECONDS + 1)
    hits = rig.hits()
    during = lateness(hits, began, ended)
    left = rig.sql(f"SELECT count(*) FROM jobs_run WHERE id <= {runs}").strip()
    print(f"before:  {summary(lateness(hits, first + 2, began - 1))}")
    print(f"pruning: {summary(during)}")
    print(f"{runs:,} runs took {ended - began} s, and {left} are left")
    print(f"both nodes: {sizes[0]:.0f} MB at first, {max(sizes):.0f} MB at most")
    if len(during) != 50 * (ended - began) or during[-1] > LATE_SECONDS:
        raise SystemExit("a run was late or missing")
    if max(sizes) > sizes[0] * 1.1:
        raise SystemExit("memory grew")


def flow(rig: Rig, tickwell: Tickwell, rate: int, seconds: int, hold: int) -> None:
    """Run `rate` jobs a second for `seconds`, with a line of figures for each minute or less.

    With `hold`, a transaction then stays open for that long, and two more lines show the recovery.
    """
    retain(tickwell, max_runs=20)
    first, step, lines = int(time.time()) + 8, min(60, seconds // 2), {}
    # The sink could not hold every call, so it notes those of one job in twenty.
    tickwell.load([f"{rig.sink}/{'unnoted/' if n % 20 else ''}{n}" for n in range(rate)], 1, first)
    nodes = [tickwell.start_node(name) for name in "ab"]
    for start in range(0, seconds + hold + 2 * step * bool(hold), step):
        if start == seconds:
            rig.spawn("psql", rig.database_url, "-c", f"SELECT txid_current(), pg_sleep({hold})")
        sleep_until(first + start + step + 0.8)
        live, dead, size, pruned = map(int, rig.sql(SIZE).split("|"))
        lines[first + start] = (
            f"{start + step:5} s{'*' if seconds <= start < seconds + hold else ' '}"
            f" {live:9,} rows, {dead:9,} dead, {size:4} MB, {pruned:9,} pruned;"
            f" nodes {memory(nodes):.0f} MB"
        )
    print("* with the transaction open. Outcomes:", *rig.sql(OUTCOMES).split())
    hits = rig.hits()
    for start, line in lines.items():
        print(f"{line}; {summary(lateness(hits, start, start + step))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("mode", choices=["old", "flow"])
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=1200)
    parser.add_argument("--hold", type=int, default=0, help="seconds of a long transaction")
    options = parser.parse_args()
    with Rig() as rig:
        if options.mode == "old":
            old(rig, Tickwell(rig), options.runs)
        else:
            flow(rig, Tickwell(rig), options.rate, options.seconds, options.hold)


if __name__ == "__main__":
    main()
