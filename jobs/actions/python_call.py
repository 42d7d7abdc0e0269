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
from typing import Any

resolve = functools.lru_cache(maxsize=None)(pkgutil.resolve_name)


def call(request: dict[str, Any]) -> str | None:
    """Print what the function returns or raises, and give the reason if it failed."""
    _set_environment(request["env"])
    try:
        if "DJANGO_SETTINGS_MODULE" in request["env"]:
            resolve("django.setup")()
        result = resolve(request["function"])(*request["args"], **request["kwargs"])
        if inspect.iscoroutine(result):
            result = resolve("asyncio.run")(result)
        if result is not None:
            sys.stdout.write(f"{result}\n")
    except SystemExit as stop:
        return f"SystemExit: {stop.code}" if stop.code else None
    except BaseException as error:
        below_here = error.__traceback__ and error.__traceback__.tb_next
        traceback.print_exception(type(error), error, below_here)
        return f"{type(error).__name__}: {error}".splitlines()[0]
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return None


def _set_environment(wanted: dict[str, str]) -> None:
    """Change only what differs, since each change costs as much as a quick function."""
    present = os.environ.copy()
    for name in present.keys() - wanted.keys():
        del os.environ[name]
    for name, value in wanted.items() - present.items():
        os.environ[name] = value


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    if not asked["has_cwd"]:  # The node's folder may be Tickwell's, whose `jobs` would hide theirs.
        sys.path[:] = filter(None, sys.path)
    sys.exit(call(asked) is not None)
