"""Secrets can be set, replaced and deleted, and never read back."""

from collections.abc import Sequence

from django.db import transaction

from jobs.exceptions import Conflict, Invalid, Problem
from jobs.models import Channel, Job, Role, Secret
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing
from jobs.specs.values import NAME_RULE, is_variable_name, unstorable

LONGEST_SECRET = 32_768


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
    audit([actor.did("set", f"the secret {name}")])
    return secret


@editing()
def delete_secrets(actor: Actor, secrets: Sequence[Secret]) -> None:
    actor.require(Role.ADMIN)
    if channel := Channel.objects.filter(secret__in=secrets).first():
        raise Conflict(f"the channel {channel} uses the secret {channel.secret}")
    for secret in secrets:
        for job in Job.objects.filter(work__contains=f"secrets.{secret.name}"):
            if secret.name in job.spec.secrets:
                raise Conflict(f"{job} uses the secret {secret}")
    audit(actor.did("deleted", f"the secret {secret}") for secret in secrets)
    Secret.objects.filter(pk__in=[secret.pk for secret in secrets]).delete()


@transaction.atomic
def reseal_secrets(actor: Actor) -> int:
    """Encrypt every secret with the current key, and return how many there are."""
    actor.require(Role.ADMIN)
    secrets = list(Secret.objects.select_for_update())
    for secret in secrets:
        secret.seal(secret.reveal())
    Secret.objects.bulk_update(secrets, ["sealed"], batch_size=100)
    audit([actor.did("rotated", "the key")])
    return len(secrets)
