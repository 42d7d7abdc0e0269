"""Moves the cluster from its old key to a new one, for `tickwell secret rotate`."""

from django.conf import settings
from django.db import transaction

from jobs.exceptions import Refusal
from jobs.operations.access import Actor
from jobs.operations.secrets import reseal_secrets
from scheduler_site.management import preflight
from scheduler_site.models import KeyFingerprint


@transaction.atomic
def rotate_key() -> int:
    """Gives the number of secrets."""
    if not settings.SECRET_KEY_FALLBACKS:
        raise Refusal(
            "Set TICKWELL_SECRET_KEY to the new key and TICKWELL_OLD_SECRET_KEY to the old."
        )
    count = reseal_secrets(Actor.at_command_line())
    KeyFingerprint.objects.update(digest=preflight.key_fingerprint())
    return count
