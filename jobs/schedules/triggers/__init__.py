"""The kinds of trigger. A new kind is one file here, and its name in TRIGGER_KINDS."""

from functools import reduce
from operator import or_
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from jobs.exceptions import Problem, suggestion
from jobs.schedules.triggers.after import AfterTrigger
from jobs.schedules.triggers.at import AtTrigger
from jobs.schedules.triggers.base import TriggerSpec
from jobs.schedules.triggers.cron import CronTrigger
from jobs.schedules.triggers.delay import DelayTrigger
from jobs.schedules.triggers.every import EveryTrigger
from jobs.schedules.triggers.webhook import WebhookTrigger
from jobs.schedules.words import listed
from jobs.specs.strict import keys_of, refuse

TRIGGER_KINDS: dict[str, type[TriggerSpec]] = {
    spec.kind: spec
    for spec in (CronTrigger, EveryTrigger, AtTrigger, DelayTrigger, AfterTrigger, WebhookTrigger)
}


def parse_trigger(data: object) -> TriggerSpec:
    """Picks the kind by its key. Raises pydantic's ValidationError."""
    if isinstance(data, TriggerSpec):
        return data
    if not isinstance(data, dict):
        refuse(Problem((), 'a trigger is a mapping, such as {cron: "0 9 * * *"} or {every: 5m}'))
    kinds = [kind for kind in TRIGGER_KINDS if kind in data]
    if len(kinds) > 1:
        refuse(Problem((), f"has {listed(kinds)}; write a separate trigger for each"))
    if not kinds:
        known = {key for spec in TRIGGER_KINDS.values() for key in keys_of(spec)}
        unknown = [str(key) for key in data if key not in known]
        refuse(
            *(Problem((key,), f"unknown key{suggestion(key, known)}") for key in unknown),
            Problem((), f"needs one of {listed(TRIGGER_KINDS, 'or')}"),
        )
    return TRIGGER_KINDS[kinds[0]].model_validate(data)


_ONE_OF_THE_KINDS = reduce(or_, TRIGGER_KINDS.values())
AnyTrigger = Annotated[
    TriggerSpec,
    PlainValidator(parse_trigger, json_schema_input_type=_ONE_OF_THE_KINDS),
    PlainSerializer(lambda trigger: trigger.written(), return_type=dict[str, object]),
]
