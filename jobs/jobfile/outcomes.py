"""What applying did, or would do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from jobs.jobfile.writing import difference
from jobs.operations.saving import verb_for
from jobs.specs.wording import each_once


@dataclass
class Outcome:
    """Of one pool, calendar, job or other entry."""

    kind: str
    name: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def verb(self) -> str:
        return verb_for(self.before, self.after)

    def difference(self) -> list[str]:
        return difference(self.before, self.after)


def warnings_of(outcomes: Sequence[Outcome]) -> list[str]:
    return each_once((f"{each.kind} {each.name}", each.warnings) for each in outcomes)
