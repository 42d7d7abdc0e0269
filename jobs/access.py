"""Every operation takes an actor, checks it here, and records what it did."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser

from jobs.engine.sql import insert_each
from jobs.models import AuditEntry, Grant, Job, Role
from jobs.problems import Forbidden

EVERY_GROUP = ""


@dataclass(frozen=True)
class Actor:
    name: str
    interface: str
    grants: tuple[tuple[int, str], ...] = ((Role.ADMIN, EVERY_GROUP),)

    @classmethod
    def of(cls, user: AbstractBaseUser | AnonymousUser, interface: str) -> Self:
        if getattr(user, "is_superuser", False):
            return cls(user.get_username(), interface)
        grants = Grant.objects.filter(user_id=user.pk).values_list("role", "group")
        return cls(user.get_username(), interface, tuple(grants))

    @classmethod
    def at_command_line(cls) -> Self:
        """Whoever has the database's address and the key can do everything already."""
        return cls(os.environ.get("USER") or f"uid {os.getuid()}", "command line")

    def may(self, role: Role, group: str = EVERY_GROUP) -> bool:
        return any(held >= role and scope in (EVERY_GROUP, group) for held, scope in self.grants)

    def require(self, role: Role, groups: Iterable[str] = (EVERY_GROUP,)) -> None:
        for group in set(groups):
            if not self.may(role, group):
                scope = f"the group {group}" if group else "every group"
                raise Forbidden(f"this needs the {role.name.lower()} role for {scope}")

    def did(self, verb: str, subject: object, job: Job | None = None, **change: Any) -> AuditEntry:
        """An unsaved entry; `change` is `before` and `after`."""
        return AuditEntry(
            actor=self.name,
            interface=self.interface,
            verb=verb,
            subject=str(subject),
            job=subject if isinstance(subject, Job) else job,
            **change,
        )


def audit(entries: Iterable[AuditEntry]) -> None:
    insert_each(list(entries))
