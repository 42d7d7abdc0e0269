"""A dry run for a planner: a token for a pipeline that runs on changes which nobody has reviewed.

Such a token is a viewer. Only inside a dry run, which is rolled back, does it act as an admin of
its groups, so the plan is refused where an admin's `apply` would be. It is then shown what a viewer
would be. `Actor.only_plans` stays set meanwhile, so no secret is decrypted or offered as a hint.
"""

from collections.abc import Sequence
from dataclasses import replace

from jobs.jobfile.outcomes import Outcome
from jobs.jobfile.reading import JobFile
from jobs.models import Role
from jobs.operations.access import Actor
from jobs.operations.saving import verb_for
from jobs.specs.credentials import hidden

HIDDEN_CHANGE = "what differs is a value that a planner is not shown"
NOT_COMPARED = "a planner can't tell whether its url differs from the stored one"


def as_admin(actor: Actor) -> Actor:
    return replace(actor, grants=tuple((Role.ADMIN, group) for _, group in actor.grants))


def masked(outcomes: Sequence[Outcome], file: JobFile) -> list[Outcome]:
    """The file's own values too: a variable may hold a credential, and a plan goes into a log."""
    with_url = {channel.name for channel in file.channels if channel.url}
    shown = []
    for real in outcomes:
        outcome = replace(real, before=hidden(real.before), after=hidden(real.after))
        outcome.verb = real.verb
        if real.verb != verb_for(outcome.before, outcome.after):
            outcome.warnings = [*real.warnings, HIDDEN_CHANGE]
        if real.kind == "channel" and real.name in with_url and "url" not in (real.after or {}):
            outcome.warnings = [*real.warnings, NOT_COMPARED]
        shown.append(outcome)
    return shown
