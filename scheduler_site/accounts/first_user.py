"""The admin that a new installation starts with."""

import secrets
from contextlib import suppress

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction

from jobs import secret_settings
from jobs.operations.access import Actor
from scheduler_site.accounts.users import audit_user

NAME = "admin"


def create_first_user() -> str:
    """Creates `admin` if there is no user at all. Returns how to sign in, to be shown once."""
    if not User.objects.exists():
        given = secret_settings.read("TICKWELL_ADMIN_PASSWORD")
        password = given or secrets.token_hex(10)
        with suppress(IntegrityError), transaction.atomic():  # Another web server may be quicker.
            audit_user(
                Actor.at_command_line(), User.objects.create_superuser(NAME, password=password)
            )
            if given:
                return f"Sign in as {NAME}, with the password in TICKWELL_ADMIN_PASSWORD."
            return f"Sign in as {NAME}. This is shown only once. Password: {password}"
    return f"Sign in as before. To reset a password: tickwell changepassword {NAME}"
