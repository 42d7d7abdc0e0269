"""A whole job as a form, for the browser and the admin alike."""

import re
from typing import NamedTuple

from django.http import QueryDict
from django.utils.timezone import get_current_timezone

from jobs.exceptions import Conflict, Forbidden, Invalid, Problem
from jobs.models import Job, Role
from jobs.operations.access import Actor
from jobs.operations.saving import save_job
from jobs.pages.editor import layout
from jobs.pages.editor.inputs import Collapsible, Input, Inputs, Written
from jobs.pages.editor.trigger_form import TriggerForm
from jobs.pages.edits import Edit
from jobs.specs.job import JobSpec
from jobs.specs.labels import label_of, labelled
from jobs.specs.work import ACTION_KINDS

TRIGGER_KEY = re.compile(r"\w{1,12}", re.ASCII)
MOST_TRIGGERS = 101  # One more than a job may have, so that the model is the one to refuse.


class ActionForm(NamedTuple):
    kind: str
    label: str
    inputs: Inputs
    main: list[Input]
    collapsible: Collapsible


def action_form(kind: str, stored: Written, posted: QueryDict | None) -> ActionForm:
    inputs = Inputs([ACTION_KINDS[kind]], f"{kind}-", stored, posted)
    main = [k for k, i in inputs.items() if i.schema["required"] or k in layout.ACTION_FIELDS]
    return ActionForm(kind, label_of(kind), inputs, inputs.only(main), inputs.others(main))


def new_trigger() -> Written:
    return {"timezone": str(get_current_timezone())}


class JobForm:
    """`start` is the definition that it opens with: `job`'s own, a copy's, or a few defaults."""

    def __init__(
        self, actor: Actor, start: Written, posted: QueryDict | None, job: Job | None = None
    ) -> None:
        self.actor, self.job, self.posted = actor, job, posted
        self.errors: list[str] = []
        self.edit = Edit(job, start, posted) if job else None
        start = self.edit.opened if self.edit else start
        self.inputs = Inputs([JobSpec], "", start, posted)
        self.inputs["paused"].is_hidden = job is not None
        self.identity = self.inputs.only(layout.IDENTITY)
        self.policies = self.inputs.only(layout.POLICIES)
        self.collapsible = self.inputs.others(layout.IDENTITY, layout.POLICIES)
        self.actions = {
            kind: action_form(kind, start.get(kind, {}), posted)
            for kind, model in ACTION_KINDS.items()
            if not model.runs_code or any(role >= Role.ADMIN for role, _ in actor.grants)
        }
        chosen = [posted.get("kind")] if posted else start
        self.kind = next((kind for kind in self.actions if kind in chosen), "http")
        self.triggers = self._triggers(start.get("triggers", []))

    def _triggers(self, definitions: list[Written]) -> list[TriggerForm]:
        stored = {str(position): written for position, written in enumerate(definitions)}
        saved = {str(t.position): t for t in self.job.triggers.all()} if self.job else {}
        keys = stored if self.posted is None else dict.fromkeys(self.posted.getlist("trigger"))
        return [
            TriggerForm(key, stored.get(key, {}), self.posted, saved.get(key))
            for key in [*filter(TRIGGER_KEY.fullmatch, keys)][:MOST_TRIGGERS]
        ]

    @property
    def error_count(self) -> int:
        parts = [self.inputs, self.actions[self.kind].inputs, *(t.inputs for t in self.triggers)]
        return len(self.errors) + sum(len(each.errors) for part in parts for each in part.values())

    def save(self) -> Job | None:
        """None if it was refused, and then the form shows why."""
        triggers = [trigger.read() for trigger in self.triggers]
        action = self.actions[self.kind].inputs.read(ACTION_KINDS[self.kind])
        written = self.inputs.read(JobSpec) | {self.kind: action, "triggers": triggers}
        try:
            typed = JobSpec.parse(written)
            if not self.error_count and (spec := self._merged(typed)):
                # Others' triggers are not in the form, so their positions would mislead.
                triggers = triggers if spec.triggers == typed.triggers else []
                return save_job(self.actor, spec, self.job)
        except Invalid as invalid:
            for problem in invalid.problems:
                self._add_error(problem, triggers)
        except Forbidden as refusal:
            self.inputs.add_error(("group",), str(refusal))
        except Conflict as refusal:
            self.errors.append(str(refusal))
        return None

    def _merged(self, typed: JobSpec) -> JobSpec | None:
        if not self.edit:
            return typed
        merged = self.edit.merged(typed.definition, JobSpec.parse)
        return None if merged is None else JobSpec.parse(merged)

    def _add_error(self, problem: Problem, triggers: list[Written]) -> None:
        match problem.place:
            case ("triggers", int(position), *inside) if triggers:
                trigger = self.triggers[position]
                is_placed = trigger.require_kind_field(
                    triggers[position]
                ) or trigger.inputs.add_error(tuple(inside), problem.message)
            case (self.kind, *inside):
                is_placed = self.actions[self.kind].inputs.add_error(tuple(inside), problem.message)
            case _:
                is_placed = self.inputs.add_error(*problem)
        if not is_placed:
            self.errors.append(labelled(problem))
