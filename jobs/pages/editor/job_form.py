"""A whole job as a form, for the browser and the admin alike."""

import re

from django.http import QueryDict
from django.utils.timezone import get_current_timezone

from jobs.exceptions import Conflict, Forbidden, Invalid, Problem
from jobs.models import Job
from jobs.operations.access import Actor
from jobs.operations.saving import save_job
from jobs.pages.editor import layout
from jobs.pages.editor.action_form import action_form, kinds_offered_to
from jobs.pages.editor.inputs import Collapsible, Inputs, Written
from jobs.pages.editor.step_list import StepList
from jobs.pages.editor.steps_form import StepsForm
from jobs.pages.editor.trigger_form import TriggerForm
from jobs.pages.edits import Edit
from jobs.pages.merging_steps import StepsByName
from jobs.specs.job import JobSpec
from jobs.specs.labels import label_of, labelled, with_labels
from jobs.specs.work import ACTION_KINDS

TRIGGER_KEY = re.compile(r"\w{1,12}", re.ASCII)
MOST_TRIGGERS = 101  # One more than a job may have, so that the model is the one to refuse.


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
        self.fan_out = Collapsible(self.inputs.only(layout.OF_THE_ACTION))
        placed = (layout.IDENTITY, layout.POLICIES, layout.OF_THE_ACTION)
        self.collapsible = self.inputs.others(*placed)
        kinds = kinds_offered_to(actor)
        self.actions = {kind: action_form(kind, start.get(kind, {}), posted) for kind in kinds}
        chosen = [posted.get("kind")] if posted else start
        self.kind = next((kind for kind in self.actions if kind in chosen), "http")
        self.has_steps = posted.get("does") == "steps" if posted else bool(start.get("steps"))
        steps = StepList.posted(posted, kinds) if posted else StepList.of(start.get("steps"))
        self.steps = StepsForm(steps, kinds)
        if not (posted and self.has_steps):
            self.steps.show_problems()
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
        count = len(self.errors) + sum(len(each.errors) for p in parts for each in p.values())
        return count + (self.steps.error_count if self.posted and self.has_steps else 0)

    def save(self) -> Job | None:
        """None if it was refused, and then the form shows why."""
        triggers = [trigger.read() for trigger in self.triggers]
        steps: list[str] = []  # The names of those that are saved, with any that others added.
        of_steps: list[Problem] = []
        try:
            typed = JobSpec.parse(self._read() | {"triggers": triggers})
            is_sound = not (self.error_count or (self.has_steps and self.steps.problems))
            if is_sound and (spec := self._merged(typed)):
                # Others' triggers are not in the form, so their positions would mislead.
                triggers = triggers if spec.triggers == typed.triggers else []
                steps = [step.name for step in spec.steps]
                return save_job(self.actor, spec, self.job)
        except Invalid as invalid:
            for problem in invalid.problems:
                if of_step := self._in_the_form(problem, steps):
                    of_steps.append(of_step)
                else:
                    self._add_error(problem, triggers)
        except Forbidden as refusal:
            self.inputs.add_error(("group",), str(refusal))
        except Conflict as refusal:
            self.errors.append(str(refusal))
        if self.has_steps:
            self.steps.refuse(of_steps)
        return None

    def _read(self) -> Written:
        if not self.has_steps:
            action = self.actions[self.kind].inputs.read(ACTION_KINDS[self.kind])
            return self.inputs.read(JobSpec) | {self.kind: action}
        if not self.steps.written:
            raise Invalid([Problem((), "add a step, or choose “One action”")])
        return self.inputs.read(JobSpec, but=layout.OF_THE_ACTION) | {"steps": self.steps.written}

    def _in_the_form(self, problem: Problem, saved: list[str]) -> Problem | None:
        """A step's problem, placed from that step's position here. None if it is no such thing."""
        match problem.place:
            case ("steps", int(position), *inside):
                here = [step.name for step in self.steps.state.steps]
                if not saved or saved[position] in here:
                    position = here.index(saved[position]) if saved else position
                    return Problem((position, *inside), problem.message)
        return None

    def _merged(self, typed: JobSpec) -> JobSpec | None:
        if not self.edit:
            return typed
        steps = StepsByName(self.edit.opened, typed.definition, self.edit.stored)
        merged = self.edit.merged(typed.definition, steps.check, steps.keyed)
        return None if merged is None else JobSpec.parse(steps.listed(merged))

    def _add_error(self, problem: Problem, triggers: list[Written]) -> None:
        match problem.place:
            case ("triggers", int(position), *inside) if triggers:
                trigger = self.triggers[position]
                is_placed = trigger.require_kind_field(
                    triggers[position]
                ) or trigger.inputs.add_error(tuple(inside), problem.message)
            case (self.kind, *inside):
                message = with_labels(problem.message, {key: label_of(key) for key in self.inputs})
                is_placed = self.actions[self.kind].inputs.add_error(tuple(inside), message)
            case _:
                is_placed = self.inputs.add_error(*problem)
        if not is_placed:
            self.errors.append(labelled(problem))
