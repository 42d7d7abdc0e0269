"""Each scheduler behind one interface: load jobs that call a URL, then start nodes."""

import json
import os
import subprocess
import zipfile
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.rig import HERE, Hit, Rig, run


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


class Tickwell:
    """With default settings, through the commands that its users call."""

    def __init__(self, rig: Rig, program: Path | None = None):
        self.rig = rig
        self.program = Path(program or os.environ.get("TICKWELL", ".venv/bin/tickwell")).absolute()
        if not self.program.exists():
            raise SystemExit("no .venv/bin/tickwell here: run `make install`, or set TICKWELL")
        self.env = os.environ | {
            "DATABASE_URL": rig.database_url,
            "TICKWELL_HOME": str(rig.folder / "home"),
            "TICKWELL_SECRET_KEY": os.urandom(32).hex(),
        }
        self.call("migrate")

    def call(self, *arguments) -> str:
        return run(self.program, *arguments, env=self.env)

    def apply(self, jobs: list[dict]) -> None:
        path = self.rig.folder / "jobs.json"
        path.write_text(json.dumps({"jobs": jobs}))
        self.call("apply", path)

    def load(self, urls: list[str], period: int, first: int) -> None:
        trigger = {"cron": f"*/{period} * * * * *", "starts_at": iso(first)}
        self.apply(
            [
                {"name": f"job-{n}", "http": {"url": url}, "recover": True, "triggers": [trigger]}
                for n, url in enumerate(urls)
            ]
        )

    def start_node(self, name: str, *options: str) -> subprocess.Popen:
        return self.rig.spawn(self.program, "node", "--name", name, *options, env=self.env)

    def check_calls(self, hits: list[Hit], slots: range, memory_mb: float) -> None:
        """Each call is the only one for its slot, is not early, and is in the history."""
        due = [
            datetime.fromisoformat(h.headers["tickwell-scheduled-for"]).timestamp() for h in hits
        ]
        if len({(h.path, at) for h, at in zip(hits, due, strict=True)}) != len(hits) or set(
            due
        ) != set(slots):
            raise SystemExit("the calls do not name each slot once")
        if any(h.at < at for h, at in zip(hits, due, strict=True)):
            raise SystemExit("a call arrived before its slot")
        history = self.call("runs", "--json", "--state", "succeeded", "--limit", str(2 * len(hits)))
        instants = (datetime.fromisoformat(r["scheduled_for"]) for r in json.loads(history))
        if sum(int(instant.timestamp()) in slots for instant in instants) != len(hits):
            raise SystemExit("the history does not hold a succeeded run for each call")
        if memory_mb > 200 and len(hits) <= 30_000:
            raise SystemExit(f"a node takes {memory_mb:.0f} MB, over the 200 allowed")

    def check_recovery(self, first: Hit, second: Hit) -> None:
        same_slot = first.headers["idempotency-key"] == second.headers["idempotency-key"]
        if not same_slot or second.headers["tickwell-attempt"] != "2":
            raise SystemExit("the call after the kill is not a second attempt at the same slot")


class Quartz:
    """Debian's Quartz, clustered, tuned for throughput with batch acquisition."""

    JARS = ("quartz2", "postgresql", "HikariCP", "slf4j-api", "slf4j-nop", "c3p0")

    def __init__(self, rig: Rig):
        self.rig = rig
        jars = [f"/usr/share/java/{name}.jar" for name in self.JARS]
        classes = ":".join([*jars, str(rig.folder)])
        run("javac", "-cp", classes, "-d", rig.folder, HERE / "QuartzNode.java")
        schema = zipfile.ZipFile(jars[0]).read("org/quartz/impl/jdbcjobstore/tables_postgres.sql")
        rig.sql(schema.decode())
        batch = os.environ.get("QUARTZ_BATCH", "100")
        self.java = ("java", "-cp", classes, "QuartzNode", str(rig.db_port), batch)

    def load(self, urls: list[str], period: int, first: int) -> None:
        run(*self.java, "load", str(period), str(first), input="\n".join(urls))

    def start_node(self, name: str) -> subprocess.Popen:
        return self.rig.spawn(*self.java, name)

    def check_calls(self, *_) -> None:
        """Its calls name no slot and it keeps no history: there is only the count to check."""

    def check_recovery(self, *_) -> None:
        """Its calls name no attempt."""


CONTENDERS = {"tickwell": Tickwell, "quartz": Quartz}
