"""Django's own pages for users would let anyone with its permission make a superuser."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as registered_by_django  # noqa: F401
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs.admin.base import RoleAdmin
from jobs.models import Role

admin.site.unregister([Group, User])


@admin.register(User)
class UserAdmin(RoleAdmin[User]):
    """A list, whose links lead to the dashboard's pages."""

    reader = writer = Role.ADMIN
    list_display = ("username", "is_active", "last_login")
    search_fields = ordering = ("username",)

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        if object_id is None:
            return redirect("new-user")
        if not (object_id.isascii() and object_id.isdigit()):
            raise Http404
        return redirect("user", object_id)
