"""The pages for users, and for one's own password."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from jobs.exceptions import Forbidden
from jobs.models import Role, Token
from jobs.operations.tokens import tokens_of
from jobs.pages.context import Context, action, edit_page, form_page, page
from jobs.pages.forms import ROLE_CHOICES, WHAT_ROLES_DO, EditForm, Lines, problems_on
from jobs.pages.names import warn_of_unknown
from jobs.schedules.words import counted
from scheduler_site.accounts import users
from scheduler_site.accounts.users import UserSpec


class SignIn(LoginView):
    def get_context_data(self, **given: Any) -> dict[str, Any]:
        return super().get_context_data(has_provider=bool(settings.OIDC_PROVIDER), **given)


class UserForm(EditForm):
    name = forms.CharField(widget=forms.TextInput({"autocomplete": "off"}))
    password = forms.CharField(
        required=False, strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )
    role = forms.ChoiceField(
        label="Role in every group",
        choices=[("", "None"), *ROLE_CHOICES],
        required=False,
        help_text=WHAT_ROLES_DO,
    )
    grants = Lines(
        "editor billing",
        "groups",
        each=r"(?<=^ *\w+ ).*",
        label="Roles in single groups",
        help_text="A role and a group to a line.",
    )
    active = forms.BooleanField(required=False, label="May sign in")

    @classmethod
    def of(cls, user: User | None, posted: Any) -> "UserForm":
        if not user:
            return cls(posted, initial={"active": True})
        grants = users.described(user)["grants"]
        everywhere = ["", *(grant["role"] for grant in grants if not grant["group"])][-1]
        lines = "\n".join(f"{grant['role']} {grant['group']}" for grant in grants if grant["group"])
        form = cls(posted, initial={"role": everywhere, "grants": lines, "active": user.is_active})
        form.subject = f"the user {user}"
        del form.fields["name"]
        form.fields["password"].help_text = "Leave it empty to keep the present one."
        if users.uses_single_sign_on(user):
            del form.fields["password"]
        return form

    def spec(self, keep_tokens: list[int]) -> UserSpec:
        given = self.cleaned_data
        pairs = (line.partition(" ") for line in given["grants"])
        grants = [{"role": role.lower(), "group": group} for role, _, group in pairs]
        grants += [{"role": given["role"]}] if given["role"] else []
        return UserSpec.model_validate(
            {
                "grants": grants,
                "active": given["active"],
                "password": given.get("password"),
                "keep_tokens": keep_tokens,
            }
        )


@page
def user_list(context: Context) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    found = User.objects.select_related("identity").prefetch_related("grants").order_by("username")
    return context.show("accounts/users.html", people=[(u, users.described(u)) for u in found])


@edit_page
def edit_user(context: Context, pk: int | None = None) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    person = get_object_or_404(User, pk=pk) if pk is not None else None
    form, kept = UserForm.of(person, context.posted), context.ids("keep_tokens")
    tokens = list(tokens_of(person)) if person else []
    if form.is_valid():
        with problems_on(form):
            name = person.username if person else form.cleaned_data["name"]
            saved = users.save_user(context.actor, name, form.spec(kept), only_new=not person)
            warn_of_unknown(context, users.described(saved))
            if saved == context.request.user:
                update_session_auth_hash(context.request, saved)
            note = "" if saved.is_staff else ", who has no role"
            return context.done(
                f"Saved the user {saved}{note}.{_revoked(tokens)}", reverse("users")
            )
    return context.show(
        "accounts/user.html",
        form=form,
        person=person,
        tokens=[token for token in tokens if token.user_id],
        unowned=[token for token in tokens if not token.user_id],
        kept=kept,
    )


def _revoked(tokens: list[Token]) -> str:
    count = Token.objects.filter(pk__in=[t.pk for t in tokens]).exclude(revoked_at=None).count()
    return f" Revoked {counted(count, 'token')}." if count else ""


@action
def delete_user(context: Context) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    person = get_object_or_404(User, pk__in=context.ids("user")[:1])
    tokens = list(tokens_of(person))
    users.delete_user(context.actor, person, context.ids("keep_tokens"))
    return context.done(f"Deleted the user {person}.{_revoked(tokens)}", reverse("users"))


@form_page
def change_password(context: Context) -> HttpResponse:
    user = context.request.user
    assert isinstance(user, User)
    if users.uses_single_sign_on(user):
        raise Forbidden("you sign in through the provider: change your password there")
    form = PasswordChangeForm(user, context.posted)
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common one."
    form.fields["new_password2"].help_text = ""
    if form.is_valid():
        users.set_password(context.actor, user, form.cleaned_data["new_password1"])
        update_session_auth_hash(context.request, user)
        return context.done("Changed your password, and signed your other browsers out.", "/")
    return context.show("accounts/password.html", form=form)
