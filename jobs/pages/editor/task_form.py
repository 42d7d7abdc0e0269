"""A future task as a form."""

from django.http import QueryDict
from django.utils.timezone import get_current_timezone

from jobs.exceptions import Invalid, Place, Refusal
from jobs.models import Role, Task
from jobs.operations.access import Actor
from jobs.operations.tasks import replace_task, schedule_tasks
from jobs.pages.editor.action_form import action_form
from jobs.pages.editor.inputs import Inputs, Written
from jobs.queries.tasks import as_written
from jobs.schedules.instants import parse_instant
from jobs.specs.labels import labelled
from jobs.specs.task import TaskSpec
from jobs.specs.work import ACTION_KINDS

TIMES = ("at", "expires_at")
IDENTITY = ("name", "key", "group")
JOB = "job"


class TaskForm:
    def __init__(
        self, actor: Actor, posted: QueryDict | None, replacing: Task | None, job: str | None
    ) -> None:
        self.actor, self.replacing, self.zone = actor, replacing, str(get_current_timezone())
        self.errors: list[str] = []
        start: Written = as_written(replacing) if replacing else {JOB: job} if job else {}
        if replacing and replacing.label != replacing.key:
            start["name"] = replacing.label  # One with no name goes by its number.
        params = start.get("params", {})
        shown = actor.shown(params, start.get("group", ""))
        # Params that are masked for this user are left out of the form, and keep their values.
        self.masked_params = {name: value for name, value in params.items() if shown[name] != value}
        start["params"] = {name: params[name] for name in params if name not in self.masked_params}
        self.inputs = Inputs([TaskSpec], "", start | {"timezone": self.zone}, posted)
        self.inputs["at"].schema = self.inputs["at"].schema | {"description": ""}
        self.inputs.say_zone(self.zone)
        self.when, self.identity = self.inputs.only(TIMES), self.inputs.only(IDENTITY)
        self.job, self.params = self.inputs.only([JOB]), self.inputs.only(["params"])
        self.collapsible = self.inputs.others(TIMES, IDENTITY, [JOB, "params", "traceparent"])
        role = max(role for role, _ in actor.grants)
        self.actions = {
            kind: action_form(kind, start.get(kind, {}), posted)
            for kind, model in ACTION_KINDS.items()
            if role >= (Role.ADMIN if model.runs_code else Role.EDITOR)
        }
        chosen = [posted.get("kind")] if posted else start
        self.kind = next((kind for kind in self.actions if kind in chosen), JOB)

    @property
    def error_count(self) -> int:
        parts = [self.inputs, *(action.inputs for action in self.actions.values())]
        return len(self.errors) + sum(len(each.errors) for part in parts for each in part.values())

    def save(self) -> Task | None:
        """None if it was refused, and then the form shows why."""
        problems = []
        try:
            spec = TaskSpec.parse(self._written())
        except Invalid as invalid:
            problems = invalid.problems
        try:
            if not (problems or self.error_count):
                return self._schedule(spec)
        except Invalid as invalid:
            problems = [one._replace(place=one.place[1:]) for one in invalid.problems]
        except Refusal as refusal:
            self.errors.append(str(refusal))
        self.errors += [labelled(one) for one in problems if not self._add_error(*one)]
        return None

    def _schedule(self, spec: TaskSpec) -> Task:
        if self.replacing:
            return replace_task(self.actor, self.replacing, spec)
        return schedule_tasks(self.actor, [spec])[0]

    def _written(self) -> Written:
        written = self.inputs.read(TaskSpec)
        for key in written.keys() & TIMES:
            try:
                written[key] = parse_instant(written[key], self.zone)
            except ValueError as error:
                self.inputs.add_error((key,), str(error))
                del written[key]
        written["params"] = self.masked_params | written.get("params", {})
        if self.kind != JOB:
            written.pop(JOB, None)
            written[self.kind] = self.actions[self.kind].inputs.read(ACTION_KINDS[self.kind])
        elif JOB not in written:
            self.inputs.add_error((JOB,), "is required")
        elif self.masked_params and written[JOB] != str(self.replacing and self.replacing.job):
            self.inputs.add_error((JOB,), "only an editor can move hidden params to another job")
        return written

    def _add_error(self, place: Place, message: str) -> bool:
        if self.kind != JOB and place[:1] == (self.kind,):
            return self.actions[self.kind].inputs.add_error(place[1:], message)
        return self.inputs.add_error(place, message) or bool(not place and self.inputs[JOB].errors)
