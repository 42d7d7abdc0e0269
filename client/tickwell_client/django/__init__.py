"""A back end for Django's Tasks API. `outbox.py` tells how a task gets to Tickwell."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tickwell_client.django.backend import Backend

__all__ = ["Backend"]


def __getattr__(name: str) -> object:
    """Imports it late, so that a project with no Tasks API starts, and a check can say so."""
    if name != "Backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tickwell_client.django.backend import Backend

    return Backend
