"""Workflows: one mechanism for `steps` and `for_each`, a parent run with child runs.

Opening. The parent is planned, claimed and marked as any run is, so overlap, misfire and its pool
apply to it. Its node does nothing but record it as opened. That copies the job's definition into a
`Workflow` row, makes the first children, and leaves the parent `running` with no owner.

Advancing. Whenever children end, `finish` passes them here in the same transaction. Under the lock
of the `Workflow` row they are counted, the children that have become ready are made, and after the
last the parent's own result is given back. So a running parent always has a live child, and needs
no watcher. A child's slot derives from the parent's, its step and its item, so a join fires once.

Stopping. A cancel or a timeout sets `stops_as` and stops the live children (`stopping.py`). The
rest is advancing, in which only steps with `when: always` still start.

Retrying. A later attempt of the parent starts from the earlier one's progress. The children that
it keeps stay with the attempt that made them, which `Progress.since` leads to.

    plan.py       What a definition means for each step
    progress.py   How far each step has got, and what follows from that. No database
    flow.py       One locked workflow: its children, their items and their inputs
    outputs.py    Reading what the steps gave
    handover.py   Starting the next child on the node that recorded the last
    advancing.py  Locking, saving, and surviving a workflow that can't go on
"""

from jobs.engine.workflows.advancing import EndedChild, advance, lock, open_workflows

__all__ = ["EndedChild", "advance", "lock", "open_workflows"]
