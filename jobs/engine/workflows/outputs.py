"""What a workflow's steps gave, read from their children."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jobs.actions.attempt import Failure
from jobs.engine.sql import execute
from jobs.engine.workflows.progress import Progress
from jobs.models.values import Key, Values

# The most that is read in order to hand the outputs of many runs on together.
MOST_GATHERED, MOST_ITEMS_GATHERED = 16 * 2**20, 30_000

LATEST = """
SELECT child.* FROM json_to_recordset(%s) wanted (slot uuid, since bigint) LEFT JOIN LATERAL (
    SELECT state, outputs, octet_length(outputs) FROM jobs_run
    WHERE slot = wanted.slot AND parent_id >= since ORDER BY attempt DESC LIMIT 1) child ON true
"""


class Latest(NamedTuple):
    """A slot's last attempt. Each field is None if it has had none."""

    state: str | None
    outputs: str | None
    size: int | None


def check_amount(steps: Sequence[Progress]) -> None:
    if sum(step.outputs_size for step in steps) > MOST_GATHERED:
        raise Failure("the outputs that it takes in come to over 16 MiB")
    if sum(step.total for step in steps if step.outputs_size) > MOST_ITEMS_GATHERED:
        raise Failure(f"it takes in the outputs of over {MOST_ITEMS_GATHERED:,} items")


def latest(slots: Sequence[tuple[str, int]], with_outputs: bool = True) -> list[Latest]:
    """Each slot comes with the id of the earliest attempt of the parent that counts for it."""
    statement = LATEST if with_outputs else LATEST.replace("state, outputs", "state, NULL")
    rows = execute(statement, [{"slot": slot, "since": since} for slot, since in slots])
    return [*map(Latest._make, rows)]


class NoItems(dict[str, Any]):
    """The outputs of a step that had no item: an empty list, under any name."""

    def __missing__(self, name: str) -> list[Any]:
        return []


def of_items(children: Sequence[Latest], key: Key) -> Values:
    """A list for each name that every item gave, in the items' order."""
    if not children:
        return Values(NoItems())
    each = [Values.unpacked(child.outputs, key) for child in children]
    names = [name for name in each[0].values if all(name in one.values for one in each)]
    return Values.taken_from(each, {name: [one.values[name] for one in each] for name in names})


def merged(steps: Mapping[str, Values]) -> Values:
    values = {name: value for each in steps.values() for name, value in each.values.items()}
    return Values.taken_from(steps.values(), values)
