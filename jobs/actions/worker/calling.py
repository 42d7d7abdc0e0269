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
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO

LONGEST_TRACEBACK = 20_000

resolve = functools.lru_cache(maxsize=None)(pkgutil.resolve_name)


def own_output() -> TextIO:
    """A copy of standard output, in case the function closes or replaces that."""
    return os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")


def call_function(request: dict[str, Any]) -> Any:
    if "DJANGO_SETTINGS_MODULE" in request["env"]:
        resolve("django.setup")()
    return resolve(request["function"])(*request["args"], **request["kwargs"])


def call(
    request: dict[str, Any], output: TextIO, work: Callable[[Any], Any] = call_function
) -> tuple[str | None, str | None]:
    """Write what the function returns or raises to `output`.

    Gives the reason if it failed, and its outputs as JSON. Those are the dict that it returned; or
    with `keeps_result`, whatever it returned or raised.
    """
    ending, keeps_result = "", request.get("keeps_result")
    traceparent = request["env"].get("TRACEPARENT")
    leave_trace = _enter_trace(traceparent) if traceparent else None
    try:
        if (result := work(request)) is None:
            return None, None
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("it is a generator function, so calling it runs none of it")
        if inspect.iscoroutine(result) and (result := resolve("asyncio.run")(result)) is None:
            return None, None
        ending, outputs = f"{result}\n", {"return_value": result} if keeps_result else result
        return _with_outputs(outputs, request) if isinstance(outputs, dict) else (None, None)
    except SystemExit as stop:
        if not stop.code:
            return None, None
        return f"SystemExit: {stop.code}", _as_outputs(stop, request)
    except BaseException as error:
        ending = _traceback_of(error)
        return f"{type(error).__name__}: {error}".splitlines()[0], _as_outputs(error, request)
    finally:
        if leave_trace:
            leave_trace()
        _flush(output, ending)


def _flush(output: TextIO, ending: str) -> None:
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 (`suppress` is slow)
            stream.flush()
        except Exception:  # It may be anything by now.
            pass
    if ending:
        output.write(ending)
        output.flush()


def _enter_trace(traceparent: str) -> Callable[[], object] | None:
    """If this interpreter has OpenTelemetry, the function's spans become children of its run's."""
    if not (modules := _opentelemetry()):
        return None
    context, propagator = modules
    token = context.attach(propagator.extract({"traceparent": traceparent}))
    return lambda: context.detach(token)


@functools.cache
def _opentelemetry() -> tuple[Any, Any] | None:
    with suppress(Exception):  # A broken copy must fail no run.
        w3c = resolve("opentelemetry.trace.propagation.tracecontext:TraceContextTextMapPropagator")
        return resolve("opentelemetry.context"), w3c()
    return None


def _traceback_of(error: BaseException) -> str:
    """From below the worker's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _as_outputs(error: BaseException, request: dict[str, Any]) -> str | None:
    if not (request.get("keeps_result") or request.get("keeps_error")):
        return None
    kind, text = type(error), _traceback_of(error)
    if len(text) > LONGEST_TRACEBACK:  # At a line's end, which leaves no half of a secret.
        head, tail = text[: LONGEST_TRACEBACK // 2], text[-LONGEST_TRACEBACK // 2 :]
        text = "\n".join([head.rpartition("\n")[0], "[…]", tail.partition("\n")[2]])
    text = text.encode(errors="backslashreplace").decode()
    path = f"{kind.__module__}.{kind.__qualname__}"
    return json.dumps({"exception_class": path, "traceback": text})


def _with_outputs(result: dict[Any, Any], request: dict[str, Any]) -> tuple[str | None, str | None]:
    """Outputs that can't be kept fail the run only if something wants them."""
    they_are = "its return value is" if request.get("keeps_result") else "its outputs are"
    try:
        text = json.dumps(
            result, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_json
        )
        if len(text.encode()) <= request["largest_outputs"]:
            return None, text
        fault = f"{they_are} over {request['largest_outputs'] // 1024} KiB"
    except (TypeError, ValueError, RecursionError) as error:
        fault = f"{they_are} not JSON: {error}"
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
