"""One workflow, while it is locked: counting the children that ended, and making the next."""

import json
import random
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Any
from uuid import UUID

from django.db.models import Max
from pydantic_core import to_json

from jobs.actions.attempt import Failure
from jobs.actions.output import masked_json
from jobs.actions.outputs import LARGEST_OUTPUTS, TOO_LARGE
from jobs.actions.placeholders import Reference, look_up
from jobs.engine.results import Result, next_try
from jobs.engine.slots import TICKETS
from jobs.engine.workflows import outputs
from jobs.engine.workflows.items import (
    Items,
    Parent,
    digest_of,
    eligible_nodes,
    items_from,
    stored_items,
)
from jobs.engine.workflows.plan import Plan, Step
from jobs.engine.workflows.progress import Steps, is_ready, verdict, why_skip
from jobs.exceptions import Refusal
from jobs.models import Cause, Run, State
from jobs.models.run import FAILURES, LIVE
from jobs.models.secret import outputs_key
from jobs.models.values import Key, Values
from jobs.specs.steps import EVERY_NODE, items_in

Child = dict[str, Any]  # The columns that differ from one new child to the next.

# Each item has a copy of its step's inputs. Large ones go out fewer at a time.
MOST_INPUTS_AT_ONCE = 8 * 2**20
# What one transaction makes, or it could outlast its limits on every try. Past this, steps with
# `for_each` wait for the next child to end. Listing ten items costs about as much as making one.
MOST_ITEMS_IN_ONE_GO = 5000


@dataclass
class Flow:
    id: int
    job_id: int
    slot: UUID
    attempt: int
    cause: str
    scheduled_for: float
    timezone: str
    pinned_to: str
    params: str | None
    packed_inputs: str | None
    span: str | None
    stop_request: str
    stops_as: str
    stops_all: bool
    needs_outputs: bool
    now: datetime
    plan: Plan
    steps: Steps
    new: list[Child] = field(default_factory=list)
    new_items: dict[str, str] = field(default_factory=dict)  # Packed, by step.
    items_handled: int = 0
    _items: dict[str, Items] = field(default_factory=dict)
    _outputs: dict[str, Values] = field(default_factory=dict)
    _key: Key = field(default_factory=lambda: cache(outputs_key))

    @cached_property
    def _parent(self) -> Parent:
        return Parent(self.slot)

    @cached_property
    def _own_params(self) -> dict[str, Any] | None:
        return json.loads(self.params) if self.params else None

    def _stop_reason(self, step: Step) -> str:
        is_spared = step.when == "always" and not self.stops_all
        return self.stop_request if self.stops_as and not is_spared else ""

    def _is_put_off(self, step: Step) -> bool:
        if not step.for_each or self.items_handled < MOST_ITEMS_IN_ONE_GO:
            return False
        return any(each.made > each.ended for each in self.steps.values())

    def note_end(self, name: str, result: Result) -> None:
        step = self.plan.steps[name]
        if result.state in FAILURES and not self._stop_reason(step) and self._retry(step, result):
            return
        self.steps[name].count(result.state, result.reason, len(result.outputs or ""))

    def _retry(self, step: Step, result: Result) -> bool:
        if not (step.retry_policy.retries or step.retry_policy.recover):
            return False
        copied = ("slot", "position", "item", "work", "inputs", "pinned_to")
        run = Run.objects.values(*copied, "attempt", "recoveries", "stop_request").get(pk=result.id)
        retried = Run.objects.filter(slot=run["slot"], parent=self.id, cause=Cause.RETRY).count()
        again = next_try(step.retry_policy, result, retried, run["recoveries"])
        if not again or run["stop_request"]:
            return False
        recoveries = run["recoveries"] + (again.cause == Cause.RECOVERY)
        later = {"attempt": run["attempt"] + 1, "recoveries": recoveries}
        self._add(step, again.delay, **{**run, **later, "cause": again.cause})
        return True

    def advance(self) -> Result | None:
        """Make the children that have become ready. After the last, give the parent's result."""
        for step in self.plan.in_order:
            progress = self.steps[step.name]
            try:
                if progress.state == State.WAITING and is_ready(step, self.steps):
                    self._begin(step)
                if progress.state == State.RUNNING:
                    self._go_on(step)
            except (Failure, Refusal) as failure:
                if progress.made > progress.ended:
                    raise
                self._end_unstarted(step, State.FAILED, str(failure))
        self._number_attempts()
        return None if any(each.state in LIVE for each in self.steps.values()) else self._result()

    def only_child_after(self, name: str, result: Result) -> Child | None:
        """Go on from a saved state, past a success that is not stored yet, if one child follows."""
        self.new, self.new_items, self.now = [], {}, result.finished_at
        self._outputs[name] = Values.unpacked(result.outputs, self._key)
        self.note_end(name, result)
        return self.new[0] if not self.advance() and len(self.new) == 1 else None

    def _begin(self, step: Step) -> None:
        progress = self.steps[step.name]
        if reason := why_skip(step, self.plan, self.steps, self._stop_reason(step)):
            self._end_unstarted(step, State.SKIPPED, reason)
            return
        if self._is_put_off(step):
            return
        progress.state, progress.total = State.RUNNING, 1
        progress.fans_out_over = step.fans_out_over
        if step.for_each:
            self._list_items(step)
        progress.since = progress.since or self.id
        if not progress.total:
            self._end_unstarted(step, State.SUCCEEDED, "there was no item")

    def _end_unstarted(self, step: Step, state: State, reason: str) -> None:
        """Its row has a slot of its own, so that the step's first real try is its attempt 1."""
        progress = self.steps[step.name]
        progress.state, progress.reason, progress.since = state, reason, progress.since or self.id
        slot = self._parent.slot_for(step.name, self.id)
        self._add(step, slot=slot, state=state, reason=reason, finished_at=self.now)

    def _list_items(self, step: Step) -> None:
        progress = self.steps[step.name]
        if step.for_each == EVERY_NODE and progress.items:  # A retry is for the same nodes.
            source = Values({"items": self._items_of(step).values})
        elif step.for_each == EVERY_NODE:
            source = Values(
                {
                    "items": eligible_nodes(
                        *map(step.routing.__getitem__, ("nodes", "labels", "lane"))
                    )
                }
            )
        elif reference := step.spec.items_from:
            given = self._inputs_for([reference])
            params = self.plan.spec.params | (self._own_params or {})
            found = items_from(reference, look_up(reference, given.values, params))
            source = Values.taken_from([given], {"items": found})
        else:
            source = Values({"items": items_in(step.for_each)})
        items = self._items[step.name] = self._parent.items(step.name, source)
        progress.total = len(items.slots)
        self.items_handled += progress.total // 10
        if progress.since:
            tried = outputs.latest([(s, progress.since) for s in items.slots], with_outputs=False)
            is_left = [child.state != State.SUCCEEDED for child in tried]
            source.values["turns"] = sorted(range(len(tried)), key=is_left.__getitem__)
            kept = [child for child in tried if child.state == State.SUCCEEDED]
            progress.made = progress.ended = len(kept)
            progress.outputs_size = sum(child.size or 0 for child in kept)
        self.new_items[step.name] = source.packed(self._key)
        progress.items = digest_of(self.new_items[step.name])

    def _items_of(self, step: Step) -> Items:
        digest = self.steps[step.name].items
        return self._items.get(step.name) or stored_items(self.id, self._parent, step.name, digest)

    def _go_on(self, step: Step) -> None:
        progress, stop_reason = self.steps[step.name], self._stop_reason(step)
        live = progress.made - progress.ended
        if progress.made < progress.total and not stop_reason:
            if live < step.at_once and not self._is_put_off(step):
                self._make_children(step, live)
        elif not live:
            progress.settle(step, stop_reason)

    def _make_children(self, step: Step, live: int) -> None:
        progress, inputs = self.steps[step.name], self._inputs_for(step.wants)
        more = {
            "step": step.name,
            "needs_outputs": step.is_quoted or self.needs_outputs,
            "seals_outputs": self.plan.is_confidential,
            "job_is_admins": self.plan.is_admins,
        }
        work = json.dumps(step.work | more)
        packed = inputs.packed(self._key) if inputs.values else None
        if not step.for_each:
            self._add(step, slot=self._parent.slot_for(step.name), work=work, inputs=packed)
            progress.made = 1
            return
        items = self._items_of(step)
        size = len(work) + len(packed or "") + len(self.params or "")
        at_once = min(step.at_once, MOST_INPUTS_AT_ONCE // size or 1)
        turns = items.turns[progress.made : progress.made + max(0, at_once - live)]
        for position in turns:
            item = items.values[position]
            own = Values.taken_from([inputs, items.source], inputs.values | {"item": item})
            self._add(
                step,
                slot=items.slots[position],
                position=position,
                item=json.dumps(masked_json(item, items.source.secrets)),
                work=work,
                inputs=own.packed(self._key),
                pinned_to=item if step.for_each == EVERY_NODE else self.pinned_to,
            )
        progress.made += len(turns)
        self.items_handled += len(turns)

    def _add(self, step: Step, delay: timedelta = timedelta(), **columns: Any) -> None:
        usual = {
            "parent_id": self.id,
            "job_id": self.job_id,
            "step": step.name,
            "timezone": self.timezone,
            "params": self._own_params,
            "traceparent": self.span,
            "pinned_to": self.pinned_to,
            "due_at": self.now + delay,
            "ticket": random.randrange(TICKETS),
        }
        self.new.append(usual | step.routing | columns)

    def _number_attempts(self) -> None:
        """An earlier attempt of the parent may have had children with the same slots."""
        if self.new and (self.attempt > 1 or self.cause == Cause.BACKFILL):
            earlier = Run.objects.filter(slot__in=[child["slot"] for child in self.new])
            last = {s.hex: n for s, n in earlier.values_list("slot").annotate(Max("attempt"))}
            for child in self.new:
                child.setdefault("attempt", last.get(child["slot"], 0) + 1)

    def _inputs_for(self, references: Collection[Reference]) -> Values:
        """Only what they refer to. Raises Failure if a step did not give it."""
        given = self._outputs_of({path[0] for source, path in references if source == "steps"})
        sources, values = [*given.values()], dict[str, Any]()
        for reference in references:
            source, (name, *rest) = reference
            if source == "steps":
                look_up(reference, {source: {name: given[name].values}}, {})
                of_step = values.setdefault(source, {}).setdefault(name, {})
                of_step[rest[0]] = given[name].values[rest[0]]
            elif source in self._own_inputs.values:
                sources.append(self._own_inputs)
                handed = self._own_inputs.values[source]
                values.setdefault(source, {}).update({name: handed[name]} if name in handed else {})
        return Values.taken_from(sources, values)

    @cached_property
    def _own_inputs(self) -> Values:
        return Values.unpacked(self.packed_inputs, self._key)

    def _outputs_of(self, names: Collection[str]) -> dict[str, Values]:
        unread = [name for name in names if name not in self._outputs]
        outputs.check_amount([self.steps[name] for name in unread])
        slots = {name: self._slots_of(name) for name in unread}
        wanted = [(slot, self.steps[name].since) for name in slots for slot in slots[name] or ()]
        children = iter(outputs.latest(wanted))
        for name, its_slots in slots.items():
            its = [next(children) for _ in its_slots or ()]
            if its_slots is not None and self.plan.steps[name].for_each:
                self._outputs[name] = outputs.of_items(its, self._key)
            else:
                self._outputs[name] = Values.unpacked(its[0].outputs if its else None, self._key)
        return {name: self._outputs[name] for name in names}

    def _slots_of(self, name: str) -> list[str] | None:
        """None for a step that has given nothing, unless that is because it had no item."""
        step, progress = self.plan.steps[name], self.steps[name]
        if not progress.outputs_size:
            return [] if progress.state == State.SUCCEEDED and not progress.total else None
        return self._items_of(step).slots if step.for_each else [self._parent.slot_for(name)]

    def _result(self) -> Result:
        state, reason = verdict(self.plan, self.steps)
        if self.stops_as:
            state, reason = State(self.stops_as), self.stop_request
        result = Result(self.id, None, state, self.now, reason)
        try:
            result.outputs = self._merged_outputs()
        except (Failure, Refusal) as failure:
            if self.needs_outputs and state == State.SUCCEEDED:
                result.state, result.reason = State.FAILED, str(failure)
        return result

    def _merged_outputs(self) -> str | None:
        whole = outputs.merged(self._outputs_of(self.plan.steps))
        if len(to_json(whole.values)) > LARGEST_OUTPUTS:
            raise Failure(f"{TOO_LARGE}: they are those of all its steps")
        return whole.packed(self._key) if whole.values else None
