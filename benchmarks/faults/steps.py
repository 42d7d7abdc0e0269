"""The work of the jobs that hand values on: three workflows, and a follower of one.

The target answers a call with its body. So its record has both the outputs that each call gave and,
under `got`, those that it was handed. flows.py reads what is written here.
"""

from collections.abc import Callable

# Gives the settings of an action of this kind, for a way of answering and a step's name.
Action = Callable[[str, str, str], dict]

TEXT = 'a line with "quotes", a \\ and ✓\n' * 60


def _echo(action: Action, name: str, reply: str, got: dict | None = None, **gives: object) -> dict:
    handed = {key: f"${{{{ {reference} }}}}" for key, reference in (got or {}).items()}
    body = {"by": "${{ run.id }}", "got": handed, **gives}
    return {"http": action("http", reply, name) | {"method": "POST", "json": body}}


def _step(action: Action, name: str, reply: str = "/echo/100", **more: object) -> dict:
    return {"name": name} | _echo(action, name, reply, **more)


def nightly(action: Action, _revision: int) -> dict:
    """Its watermark is the scheduled time, so a value shows which run gave it."""
    shell = action("shell", "/slow/700", "right")
    shell["command"] += '\necho "by=$TICKWELL_RUN_ID" >> "$TICKWELL_OUTPUT"'
    gives = {"cursor": "${{ run.scheduled_for }}", "text": TEXT}
    joined = {"left": "steps.left.by", "text": "steps.left.text", "right": "steps.right.by"}
    return {
        "steps": [
            _step(action, "left", "/echo/700", got={"cursor": "last.cursor"}, **gives),
            {"name": "right", "needs": [], "shell": shell, "recover": True},
            _step(action, "join", "/flaky/100", got=joined) | {"needs": ["left", "right"]},
            _step(action, "report", "/flaky/100", got={"join": "steps.join.by"})
            | {"retries": 1, "retry_delay": "1s"},
            _step(action, "alarm") | {"when": "failure"},
            _step(action, "tidy") | {"when": "always"},
        ]
    }


def fanning(action: Action, revision: int) -> dict:
    """An edit changes how long its list is, and may add a step or remove one."""
    items = [{"shop": n} for n in range(3 + revision % 3)]
    extra = [_step(action, f"extra-{revision}") | {"needs": []}] * (revision % 2)
    return {
        "steps": [
            _step(action, "list", items=items),
            _step(action, "each", "/flaky/500", got={"item": "item"})
            | {"for_each": "${{ steps.list.items }}", "at_once": 2},
            *extra,
            _step(action, "sum", got={"each": "steps.each.by"})
            | {"needs": ["each", *(step["name"] for step in extra)]},
            _step(action, "tidy") | {"when": "always"},
        ]
    }


def everywhere(action: Action, _revision: int) -> dict:
    return _echo(action, "item", "/echo/300", {"item": "item"}) | {"for_each": "nodes"}


def reporting(action: Action, _revision: int) -> dict:
    return _echo(action, "call", "/echo/0", {"cursor": "after.cursor", "text": "after.text"})
