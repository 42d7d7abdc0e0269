"""Grants, tokens and secrets in the admin, all read-only."""

from django.contrib import admin

from jobs.admin.base import RoleAdmin
from jobs.models import Grant, Role, Secret, Token


@admin.register(Grant)
class GrantAdmin(RoleAdmin[Grant]):
    """Grants are changed on the user's page, which makes sure that an admin remains."""

    reader = Role.ADMIN
    list_display = ("user", "role", "group")
    list_filter = ("role",)
    search_fields = ("user__username", "group")


@admin.register(Token)
class TokenAdmin(RoleAdmin[Token]):
    reader = Role.ADMIN
    fields = list_display = (
        "name",
        "user",
        "its_role",
        "groups",
        "expires_at",
        "revoked_at",
        "last_used_at",
    )
    search_fields = ("name",)

    @admin.display(description="Role", ordering="role")
    def its_role(self, token: Token) -> str:
        return token.role_name.capitalize()


@admin.register(Secret)
class SecretAdmin(RoleAdmin[Secret]):
    reader = Role.ADMIN
    fields = list_display = ("name", "updated_at", "updated_by")
    search_fields = ("name",)
