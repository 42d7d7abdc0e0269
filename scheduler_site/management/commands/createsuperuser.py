from typing import Any

from django.contrib.auth.management.commands import createsuperuser
from django.contrib.auth.models import User
from django.db.models.signals import post_save

from jobs.operations.access import Actor
from scheduler_site.accounts.users import audit_user


def _audit(instance: User, **_: Any) -> None:
    audit_user(Actor.at_command_line(), instance)


class Command(createsuperuser.Command):
    help = "Create a user who is an admin of every group."

    def handle(self, *args: Any, **options: Any) -> None:
        """Django's command gives no other sign of whom it has created."""
        post_save.connect(_audit, User)
        try:
            super().handle(*args, **options)
        finally:
            post_save.disconnect(_audit, User)
