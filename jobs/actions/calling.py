"""Call a function by its dotted name.

This file also runs alone, in people's own interpreters: it needs only the standard library.
"""

from __future__ import annotations

import inspect
import json
import os
import pkgutil
import sys
import traceback
from typing import Any


def call(request: dict[str, Any]) -> str | None:
    """Print what the function returns or raises, and give the reason if it failed."""
    os.environ.clear()
    os.environ.update(request["env"])
    try:
        if "DJANGO_SETTINGS_MODULE" in os.environ:
            pkgutil.resolve_name("django.setup")()
        result = pkgutil.resolve_name(request["function"])(*request["args"], **request["kwargs"])
        if inspect.iscoroutine(result):
            result = pkgutil.resolve_name("asyncio.run")(result)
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


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    if not asked["has_cwd"]:  # The node's folder may be Tickwell's, whose `jobs` would hide theirs.
        sys.path[:] = filter(None, sys.path)
    sys.exit(call(asked) is not None)
