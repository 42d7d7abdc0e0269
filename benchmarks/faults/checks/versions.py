"""Every save is a version, and a run names the one that it ran."""

import json
import re
from collections.abc import Iterator

from benchmarks.faults.evidence import Evidence


def _revisions(job: str, definitions: list[dict | None]) -> list[str]:
    """Of its action, in the order in which it had them. A deletion has none."""
    found = (re.search(rf"/{job}/(\d+)/", json.dumps(each)) for each in definitions)
    revisions = [match[1] if match else "none" for match in found]
    return [now for before, now in zip(["", *revisions], revisions, strict=False) if now != before]


def saves_are_versions(evidence: Evidence) -> Iterator[str]:
    """In their order and with no gap. A request that was repeated makes no second one."""
    for job, versions in evidence.versions.items():
        saves, numbers = [entry.value for entry in evidence.log["job", job]], sorted(versions)
        if numbers != [*range(1, len(numbers) + 1)] or len(numbers) > len(saves):
            yield f"{job} was saved {len(saves)} times, and has the versions {numbers}"
        saved, kept = _revisions(job, saves), _revisions(job, [*map(versions.get, numbers)])
        if saved != kept:
            yield f"{job} was saved with the actions {saved}, and its versions have {kept}"


def runs_name_their_version(evidence: Evidence) -> Iterator[str]:
    for run in (run for run in evidence.with_children if run.job in evidence.versions):
        definition = evidence.versions[run.job].get(run.version)
        if run.call and run.call.path not in json.dumps(definition):
            yield f"it called {run.call.path}, which version {run.version} does not: {run}"
        if run.version and not run.started_at and not run.parent:
            yield f"it names version {run.version}, and never started: {run}"
