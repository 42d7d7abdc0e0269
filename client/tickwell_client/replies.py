"""Tasks and runs as the server describes them. `data` is the whole reply."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

UNFINISHED = ("waiting", "running")


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))  # Python 3.10 knows no Z.


def optional_time(text: str | None) -> datetime | None:
    return parse_time(text) if text else None


@dataclass(frozen=True)
class _Outcome:
    state: str
    reason: str
    data: dict[str, Any] = field(repr=False, compare=False)

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def succeeded(self) -> bool:
        return self.state == "succeeded"


@dataclass(frozen=True)
class Task(_Outcome):
    key: str
    group: str
    at: datetime
    run: int | None  # Its latest attempt, once it has one.
    repeated: bool  # The server had it already.

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Task":
        return cls(
            **{name: data[name] for name in ("state", "reason", "key", "group", "run")},
            at=parse_time(data["at"]),
            repeated=data.get("repeated", False),
            data=data,
        )


@dataclass(frozen=True)
class Run(_Outcome):
    id: int
    job: str
    attempt: int
    node: str | None
    started_at: datetime | None
    finished_at: datetime | None
    output: str = field(repr=False)
    outputs: dict[str, Any] = field(repr=False)

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Run":
        return cls(
            **{name: data[name] for name in ("state", "reason", "id", "job", "attempt", "node")},
            started_at=optional_time(data["started_at"]),
            finished_at=optional_time(data["finished_at"]),
            output=data.get("output", ""),
            outputs=data.get("outputs", {}),
            data=data,
        )
