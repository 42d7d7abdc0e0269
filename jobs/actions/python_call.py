"""Call a function by its dotted name.

This file also runs alone, in people's own interpreters: it needs only the standard library.
"""

from __future__ import annotations

import functools
import inspect
import json
import os
import pkgutil
import sys
import traceback
from contextlib import suppress
from typing import Any, TextIO

resolve = functools.lru_cache(maxsize=None)(pkgutil.resolve_name)


def own_output() -> TextIO:
    """A copy of standard output, in case the function closes or replaces that."""
    return os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")


def call(request: dict[str, Any], output: TextIO) -> tuple[str | None, str | None]:
    """Write what the function returns or raises to `output`.

    Gives the reason if it failed, and its outputs as JSON if it returned a dict.
    """
    ending = ""
    try:
        if "DJANGO_SETTINGS_MODULE" in request["env"]:
            resolve("django.setup")()
        result = resolve(request["function"])(*request["args"], **request["kwargs"])
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("it is a generator function, so calling it runs none of it")
        if inspect.iscoroutine(result):
            result = resolve("asyncio.run")(result)
        if result is not None:
            ending = f"{result}\n"
        return _with_outputs(result, request) if isinstance(result, dict) else (None, None)
    except SystemExit as stop:
        return f"SystemExit: {stop.code}" if stop.code else None, None
    except BaseException as error:
        below_here = error.__traceback__ and error.__traceback__.tb_next
        ending = "".join(traceback.format_exception(type(error), error, below_here))
        return f"{type(error).__name__}: {error}".splitlines()[0], None
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # It may be anything by now.
                stream.flush()
        if ending:
            output.write(ending)
            output.flush()


def _with_outputs(result: dict[Any, Any], request: dict[str, Any]) -> tuple[str | None, str | None]:
    """A dict that can't be kept fails the run only if something wants it."""
    try:
        text = json.dumps(
            result, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_json
        )
        if len(text.encode()) <= request["largest_outputs"]:
            return None, text
        fault = f"its outputs are over {request['largest_outputs'] // 1024} KiB"
    except (TypeError, ValueError, RecursionError) as error:
        fault = f"its outputs are not JSON: {error}"
    return fault if request["needs_outputs"] else None, None


def _as_json(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, os.PathLike) or type(value).__name__ in ("Decimal", "UUID"):
        return str(value)
    raise TypeError(f"one is a {type(value).__name__}")


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    if not asked["has_cwd"]:  # The node's folder may be Tickwell's, whose `jobs` would hide theirs.
        sys.path[:] = filter(None, sys.path)
    outputs_file = os.environ.get("TICKWELL_OUTPUT")
    os.environ.clear()  # Of what the interpreter's start may have added.
    os.environ.update(asked["env"])
    os.set_inheritable(asked["reason_pipe"], False)
    reason, outputs = call(asked, own_output())
    if outputs and outputs_file:
        with open(outputs_file, "w", encoding="utf-8") as file:  # noqa: PTH123
            file.write(outputs)
    if reason:
        with suppress(OSError):  # The function may have closed it.
            os.write(asked["reason_pipe"], reason.encode(errors="replace")[:4096])
        sys.exit(1)
