"""Who is acting and what they may do. Every operation checks its actor, and audits the change."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.db.models import QuerySet
from django.db.models.functions import Now

from jobs.engine.encoding import storable
from jobs.engine.sql import insert_each
from jobs.exceptions import Forbidden
from jobs.models import AuditEntry, Grant, Job, Role, Run, Token
from jobs.models.access import IS_USABLE
from jobs.specs.credentials import Shown, hidden
from jobs.specs.work import Actions

EVERY_GROUP = ""
OUT_OF_SIGHT = "a job of another group"
Rows = TypeVar("Rows", bound=QuerySet[Any, Any])


@dataclass(frozen=True)
class Actor:
    """A user, token or command line. Each grant is a role, and the group where it holds."""

    name: str
    interface: str
    grants: tuple[tuple[int, str], ...] = ((Role.ADMIN, EVERY_GROUP),)
    user_id: int | None = None  # The user who is acting, or whose token is.
    traceparent: str | None = None  # Its request's span, which the runs that it makes continue.
    only_plans: bool = False  # See jobs/jobfile/planning.py.

    @classmethod
    def of(cls, user: AbstractBaseUser | AnonymousUser, interface: str) -> Self:
        if getattr(user, "is_superuser", False):
            return cls(user.get_username(), interface, user_id=user.pk)
        grants = Grant.objects.filter(user_id=user.pk or 0).values_list("role", "group")
        return cls(user.get_username(), interface, tuple(grants), user.pk)

    @classmethod
    def bearing(cls, token: str) -> Self | None:
        """The actor for an API token, or None if the token is unknown, expired or revoked."""
        usable = Token.objects.filter(IS_USABLE, digest=Token.digest_of(token))
        if not (found := usable.exclude(user__is_active=False).annotate(now=Now()).first()):
            return None
        if not found.last_used_at or found.now - found.last_used_at > timedelta(minutes=1):
            usable.update(last_used_at=Now())
        grants = tuple((found.role, group) for group in found.groups or [EVERY_GROUP])
        return cls(f"token {found.name}", "API", grants, found.user_id, only_plans=found.plans)

    @classmethod
    def at_command_line(cls) -> Self:
        """An admin, since whoever has the database's address and the key can do anything."""
        return cls(os.environ.get("USER") or f"uid {os.getuid()}", "command line")

    def may(self, role: Role, group: str = EVERY_GROUP) -> bool:
        return any(held >= role and scope in (EVERY_GROUP, group) for held, scope in self.grants)

    def visible(self, rows: Rows, group: str = "group") -> Rows:
        """The rows in groups that it may view. `group` is the path from a row to its group."""
        if self.may(Role.VIEWER):
            return rows
        return rows.filter(**{f"{group}__in": [scope for _, scope in self.grants]})

    def require(self, role: Role, groups: Iterable[str] = (EVERY_GROUP,)) -> None:
        for group in set(groups):
            if not self.may(role, group):
                scope = f"the group {group}" if group else "every group"
                raise Forbidden(f"this needs the {role.name.lower()} role for {scope}")

    def require_somewhere(self, role: Role) -> None:
        """Require the role in at least one group, before work whose groups are not known yet."""
        if not any(held >= role for held, _ in self.grants):
            raise Forbidden(f"this needs the {role.name.lower()} role")

    def name_of(self, job: Job) -> str:
        """For a message that has to mention a job which the actor did not name."""
        return str(job) if self.may(Role.VIEWER, job.group) else OUT_OF_SIGHT

    def shown(self, value: Shown, group: str, *sources: object) -> Shown:
        """`value`, with typed-in credentials masked unless the actor may edit the group's jobs."""
        return value if self.may(Role.EDITOR, group) else hidden(value, *sources)

    def shown_run(self, run: Run) -> Run:
        """The run with its credentials masked as by `shown`. Never save it afterwards."""
        group, own = run.job.group, run.task.definition if run.task else {}
        work = json.loads(run.work or "{}") if run.parent_id else {}
        ran = run.job.versions.filter(number=run.version or 0).values_list("definition", flat=True)
        then = None if self.may(Role.EDITOR, group) else ran.first()
        sources = (run.job.definition, then, own, work, run.command, run.params)
        run.output = self.shown(run.output, group, *sources)
        run.command = self.shown(self.shown(run.command, group, *sources), group)
        run.params = self.shown(run.params, group)
        run.item = run.item and json.dumps(self.shown(json.loads(run.item), group))
        return run

    def did(self, verb: str, subject: object, job: Job | None = None, **change: Any) -> AuditEntry:
        """An unsaved audit entry. `change` takes the keys `before` and `after`."""
        return AuditEntry(
            actor=self.name,
            interface=self.interface,
            verb=verb,
            subject=storable(str(subject)),
            job=subject if isinstance(subject, Job) else job,
            **change,
        )


def role_to_save(spec: Actions) -> Role:
    """That of its most demanding action."""
    return Role.ADMIN if spec.is_admins else Role.EDITOR


def audit(entries: Iterable[AuditEntry]) -> None:
    insert_each(list(entries))
