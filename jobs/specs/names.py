"""What jobs, groups, pools and labels may be called."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator

from jobs.exceptions import Problem

DEFAULT_GROUP = "default"
# The name of a group's carrier: the hidden job that owns the runs of those tasks that have their
# own action and so belong to no real job.
CARRIER = "(tasks)"
LONGEST_NAME = 200
MOST_NAMES = 1_000_000  # Of one kind, in one reply.


def check_name(name: str) -> str:
    """Names stand in URLs, in `group/name` and after options on a command line."""
    name = name.strip()
    if not name:
        raise ValueError("is required")
    if len(name) > LONGEST_NAME:
        raise ValueError(f"is longer than {LONGEST_NAME} characters")
    if "/" in name or not name.isprintable() or re.fullmatch(r"\.+|-.*", name):
        raise ValueError("a name is one line with no /, and neither starts with - nor is all dots")
    return name


Name = Annotated[str, AfterValidator(check_name)]


def defined_twice(names: Iterable[str]) -> Iterator[Problem]:
    """Each problem's place starts with the repeat's position."""
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if first.setdefault(name, index) != index:
            yield Problem((index, "name"), f"{name} is defined twice")


def split_job(job: str) -> tuple[str, str]:
    """The group and name of `group/name`, or of a bare name."""
    group, _, name = job.rpartition("/")
    return group or DEFAULT_GROUP, name


def group_in(definition: Mapping[str, object]) -> str:
    """A job's stored definition leaves the default group out."""
    return str(definition.get("group", DEFAULT_GROUP))
