"""Definitions as YAML that reads back as the same values, with the keys in a person's order."""

import json
from difflib import unified_diff
from typing import Any

import yaml

from jobs.jobfile.spaces import ODD_SPACE
from jobs.jobfile.values import LITERAL
from jobs.schedules import TRIGGER_KINDS
from jobs.specs.job import JobSpec
from jobs.specs.steps import FanOut, StepSpec

JOB_ORDER = [
    *dict.fromkeys(["name", "group", "description", *FanOut.model_fields, *JobSpec.model_fields])
]
STEP_ORDER = [
    *dict.fromkeys(["name", "needs", "when", *FanOut.model_fields, *StepSpec.model_fields])
]
FLOAT, STRING_TAG = "tag:yaml.org,2002:float", "tag:yaml.org,2002:str"
UNWRAPPED = 2**30


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: Any, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else '"' if ODD_SPACE.search(text) else None
    return yaml.ScalarNode(STRING_TAG, text, style=style)


# PyYAML takes 1e3 for text and would leave it unquoted.
_Dumper.add_implicit_resolver(FLOAT, LITERAL, list("-0123456789"))
_Dumper.add_representer(float, lambda _, number: yaml.ScalarNode(FLOAT, json.dumps(number)))
_Dumper.add_representer(str, _text)


def to_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=UNWRAPPED)


def difference(before: Any, after: Any) -> list[str]:
    """Lines of YAML, each after a +, a - or a space."""
    lines = list(unified_diff(_lines(before), _lines(after), lineterm=""))
    return [" ..." if line.startswith("@@") else line for line in lines[3:]]  # No headers.


def _lines(value: Any) -> list[str]:
    if isinstance(value, dict) and value:
        return to_yaml(in_order(value)).splitlines()
    return [json.dumps(value, ensure_ascii=False)] if value else []


def in_order(definition: dict[str, Any]) -> dict[str, Any]:
    """A job's or calendar's definition with its keys in a fixed order, since jsonb keeps none."""
    rank = {key: position for position, key in enumerate(JOB_ORDER)}
    keys = sorted(definition, key=lambda key: (rank.get(key, len(rank)), key))
    ordered = {key: _sorted(definition[key]) for key in keys}
    triggers = ordered.get("triggers")
    # The audit trail passes a run's params through here too, and one may be called `triggers`.
    if isinstance(triggers, list) and all(isinstance(trigger, dict) for trigger in triggers):
        ordered["triggers"] = [
            {kind: trigger[kind] for kind in TRIGGER_KINDS if kind in trigger} | trigger
            for trigger in triggers
        ]
    if isinstance(steps := ordered.get("steps"), list) and all(isinstance(s, dict) for s in steps):
        ordered["steps"] = [{k: s[k] for k in STEP_ORDER if k in s} | s for s in steps]
    return ordered


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [*map(_sorted, value)] if isinstance(value, list) else value
