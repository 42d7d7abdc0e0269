"""What pages call the keys of a definition. Job files and the API use the keys themselves."""

import re
from collections.abc import Mapping

from jobs.exceptions import Place, Problem
from jobs.specs.work import ACTION_KINDS

LABELS = {
    "http": "HTTP call",
    "shell": "Shell command",
    "python": "Python function",
    "message": "RabbitMQ message",
    "url": "URL",
    "json": "JSON body",
    "body": "Text body",
    "env": "Environment",
    "expect.status": "Expected status",
    "expect.json": "Expected JSON",
    "ca_file": "CA file",
    "cwd": "Folder",
    "manage": "Management command",
    "literal": "Literal arguments",
    "stdin": "Standard input",
    "program": "Shell",
    "inherit_env": "Inherited variables",
    "memory": "Memory limit",
    "args": "Arguments (JSON list)",
    "kwargs": "Keyword arguments",
    "cron": "Cron expression",
    "webhook.verify": "Verify by",
    "webhook.secret": "Secret",
    "webhook.params": "Params from the body",
    "timezone": "Time zone",
    "dst_gap": "Clocks go forward",
    "dst_repeat": "Clocks go back",
    "paused": "Start paused",
    "base": "Builds on",
    "yearly": "Every year",
    "holidays": "Public holidays",
}
# A key such as starts_at, outside the quotes, names and placeholders that a message may cite.
KEY = re.compile(r"(?<![\w'./{-])[a-z]+(_[a-z]+)+(?![\w'/])")


def label_of(key: str) -> str:
    return LABELS.get(key) or key.replace("_", " ").capitalize()


def named(place: Place) -> str:
    """Such as "Trigger 2, Cron expression" for ("triggers", 1, "cron")."""
    match place:
        case ("triggers", int(position), *inside):
            return ", ".join(filter(None, [f"Trigger {position + 1}", named(tuple(inside))]))
        case ("steps", int(position), *inside):
            return ", ".join(filter(None, [f"Step {position + 1}", named(tuple(inside))]))
        case ("steps", str(name), *inside):
            return ", ".join(filter(None, [f"Step {name}", named(tuple(inside))]))
        case (section, _, *_) if section in (*ACTION_KINDS, "exclude"):
            return named(place[1:])
        case (key, *inside):
            return ", ".join([label_of(str(key)), *(s for s in inside if isinstance(s, str))])
    return ""


def labelled(problem: Problem) -> str:
    return ": ".join(filter(None, [named(problem.place), problem.message]))


def with_labels(message: str, labels: Mapping[str, str]) -> str:
    """The message, with the other fields that it mentions called as the form calls them."""
    return KEY.sub(lambda key: f"“{labels[key[0]]}”" if key[0] in labels else key[0], message)
