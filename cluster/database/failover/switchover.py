"""A planned change of main."""

import time

from cluster.database.failover.witness import Witness, named, why_no_takeover
from jobs.exceptions import Conflict, Refusal

LONGEST_SECONDS = 60


def switch(witness: Witness, name: str) -> str:
    """Make the named server the main, and wait until the former main is its backup.

    Returns the message for the person.
    """
    members = witness.members()
    chosen = named(members, name)
    if chosen.is_main and chosen.is_up:
        return f"{chosen.name} is the main already."
    obstacle = why_no_takeover(members) if chosen.is_up else f"{chosen.name} is down"
    if obstacle:
        raise Conflict(f"No switch is possible now: {obstacle}.")
    began, took = time.monotonic(), 0.0
    witness.promote(chosen)
    while time.monotonic() < began + LONGEST_SECONDS:
        members = witness.members()
        if named(members, name).is_main:
            took = took or time.monotonic() - began
            if not why_no_takeover(members):
                return f"{chosen.name} is the main. It took writes after {took:.1f} s."
        time.sleep(0.1)
    state = "is the main, but has no backup in step" if took else "is not the main yet"
    raise Refusal(f"After {LONGEST_SECONDS} s, {chosen.name} {state}. See `tickwell db status`.")
