"""The inputs for one kind of action, of a job, a step or a task."""

from typing import NamedTuple

from django.http import QueryDict

from jobs.models import Role
from jobs.operations.access import Actor
from jobs.pages.editor import layout
from jobs.pages.editor.inputs import Collapsible, Input, Inputs, Written
from jobs.specs.labels import label_of
from jobs.specs.work import ACTION_KINDS


class ActionForm(NamedTuple):
    kind: str
    label: str
    inputs: Inputs
    main: list[Input]
    collapsible: Collapsible


def action_form(
    kind: str, stored: Written, posted: QueryDict | None, prefix: str = ""
) -> ActionForm:
    inputs = Inputs([ACTION_KINDS[kind]], f"{prefix}{kind}-", stored, posted)
    main = [k for k, i in inputs.items() if i.schema["required"] or k in layout.ACTION_FIELDS]
    return ActionForm(kind, label_of(kind), inputs, inputs.only(main), inputs.others(main))


def kinds_offered_to(actor: Actor) -> list[str]:
    """In a job's editor. Saving checks the role for the job's group."""
    is_admin = any(role >= Role.ADMIN for role, _ in actor.grants)
    return [kind for kind, model in ACTION_KINDS.items() if is_admin or not model.runs_code]
