"""Secrets can be set, replaced and deleted, and never read back."""

from collections.abc import Iterator, Sequence

from django.db import transaction
from django.db.models import Q, TextField
from django.db.models.functions import Cast

from jobs.actions.base import Lane
from jobs.engine.sql import execute
from jobs.exceptions import Conflict, Invalid, Problem, Refusal, suggestion
from jobs.models import App, Channel, Connection, Job, Role, Run, Secret, State, Task, Trigger
from jobs.models.secret import OUTPUTS_KEY
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing
from jobs.queries.workflows import workflows_under_way
from jobs.specs.task import TaskSpec
from jobs.specs.values import LONGEST_SECRET, NAME_RULE, is_variable_name, unstorable

SHARE_SECRETS = """
SELECT name FROM jobs_secret WHERE name IN (SELECT json_array_elements_text(%s::json)) FOR KEY SHARE
"""


@transaction.atomic
def set_secret(actor: Actor, name: str, value: str) -> Secret:
    actor.require(Role.ADMIN)
    problems = list(unstorable(value, "value"))
    if not is_variable_name(name) or len(name) > 200:
        problems.append(Problem(("name",), NAME_RULE))
    if not 0 < len(value) <= LONGEST_SECRET:
        problems.append(Problem(("value",), f"must have from 1 to {LONGEST_SECRET:,} characters"))
    if problems:
        raise Invalid(problems)
    secret, _ = Secret.objects.select_for_update().get_or_create(name=name)
    secret.seal(value)
    secret.updated_by = actor.name
    secret.save()
    _drop_lost_outputs_key()
    audit([actor.did("set", f"the secret {name}")])
    return secret


def _drop_lost_outputs_key() -> None:
    """After the cluster's key was lost, secrets are set again. This one is then made again."""
    for key in Secret.objects.filter(name=OUTPUTS_KEY):
        try:
            key.reveal()
        except Refusal:
            key.delete()


@editing()
def delete_secrets(actor: Actor, secrets: Sequence[Secret]) -> None:
    actor.require(Role.ADMIN)
    doomed = Secret.objects.filter(pk__in=[secret.pk for secret in secrets])
    secrets = list(doomed.select_for_update())  # Waits for tasks that are being made with them.
    for secret in secrets:
        if user := next(_users_of(secret), None):
            raise Conflict(f"{user} uses the secret {secret}")
    audit(actor.did("deleted", f"the secret {secret}") for secret in secrets)
    doomed.delete()


def _users_of(secret: Secret) -> Iterator[str]:
    """The queries find the name as text, so also within a longer one. The spec decides."""
    yield from (f"the channel {channel}" for channel in Channel.objects.filter(secret=secret))
    users = (each for each in Connection.objects.all() if secret.name in each.secrets)
    yield from (f"the connection {connection}" for connection in users)
    yield from (f"the app {app}" for app in App.objects.all() if secret.name in app.secrets)
    mention = f"secrets.{secret.name}"
    with_webhooks = Trigger.objects.filter(definition__has_key="webhook").values("job")
    elsewhere = Q(pk__in=with_webhooks) | Q(lane=Lane.WORKFLOW)  # Than in their `work`.
    for job in Job.objects.filter(Q(work__contains=mention) | elsewhere):
        if secret.name in job.secrets:
            yield str(job)
    yield from (f"run {run}" for run, spec in workflows_under_way() if secret.name in spec.secrets)
    retried = Run.objects.filter(state=State.WAITING, task__isnull=False).values("task")
    tasks = Task.objects.alias(text=Cast("work", TextField())).filter(text__contains=mention)
    for unfinished in (Q(outcome=""), Q(pk__in=retried)):
        for task in tasks.filter(unfinished).select_related("job").iterator():
            if secret.name in task.secrets:
                yield f"the task {task.title}"


def hold_secrets(actor: Actor, specs: Sequence[TaskSpec]) -> None:
    """Keep these tasks' secrets from deletion until the commit, and refuse unknown ones.

    Each problem's place starts with the task's position.
    """
    own = [(index, spec) for index, spec in enumerate(specs) if not spec.job]
    if not (names := {name for _, spec in own for name in spec.secrets}):
        return
    unknown = names - {name for (name,) in execute(SHARE_SECRETS, list(names))}
    for index, spec in own:
        for name in unknown & spec.secrets:
            hint = suggestion(name, names_of_secrets(actor))
            raise Invalid([Problem((index, spec.kind), f"there is no secret {name!r}{hint}")])


def names_of_secrets(actor: Actor) -> list[str]:
    """Those that a hint may offer: only an admin of every group can list them."""
    may_list = actor.may(Role.ADMIN) and not actor.only_plans
    return list(Secret.listed().values_list("name", flat=True)) if may_list else []


@transaction.atomic
def reseal_secrets(actor: Actor) -> int:
    """Encrypt every secret with the current key, and return how many there are."""
    actor.require(Role.ADMIN)
    secrets = list(Secret.objects.select_for_update())
    for secret in secrets:
        secret.seal(secret.reveal())
    Secret.objects.bulk_update(secrets, ["sealed"], batch_size=100)
    audit([actor.did("rotated", "the key")])
    return sum(secret.name != OUTPUTS_KEY for secret in secrets)
