"""What jobs, groups, pools and labels may be called."""

import re
from typing import Annotated

from pydantic import AfterValidator

DEFAULT_GROUP = "default"
CARRIER = "(tasks)"  # The job under which a group's tasks with their own action have their runs.
LONGEST = 200


def check_name(name: str) -> str:
    """Names stand in URLs, in `group/name` and after options on a command line."""
    name = name.strip()
    if not name:
        raise ValueError("is required")
    if len(name) > LONGEST:
        raise ValueError(f"is longer than {LONGEST} characters")
    if "/" in name or not name.isprintable() or re.fullmatch(r"\.+|-.*", name):
        raise ValueError("a name is one line with no /, and neither starts with - nor is all dots")
    return name


Name = Annotated[str, AfterValidator(check_name)]


def split_job(job: str) -> tuple[str, str]:
    """The group and name of `group/name`, or of a bare name."""
    group, _, name = job.rpartition("/")
    return group or DEFAULT_GROUP, name
