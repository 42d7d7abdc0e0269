"""The pages for users, and for one's own password."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth import authenticate, update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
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
        form.fields["name"].widget, form.fields["name"].disabled = forms.HiddenInput(), True
        form.initial["name"] = user.username
        form.fields["password"].help_text = "Leave it empty to keep the present one."
        if users.uses_single_sign_on(user):
            del form.fields["password"]
        return form

    def clean_grants(self) -> list[dict[str, str]]:
        grants = []
        for line in self.cleaned_data["grants"]:
            role, _, group = line.partition(" ")
            if role.lower() not in dict(ROLE_CHOICES) or not group:
                raise forms.ValidationError(
                    f"“{line}” needs a role and then a group, as in “editor billing”."
                )
            grants.append({"role": role.lower(), "group": group})
        return grants

    def spec(self, keep_tokens: list[int]) -> UserSpec:
        given = self.cleaned_data
        grants = given["grants"] + ([{"role": given["role"]}] if given["role"] else [])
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
    person = context.edited(User.objects.all(), pk)
    form, kept = UserForm.of(person, context.posted), context.ids("keep_tokens")
    tokens = list(tokens_of(person)) if person else []
    if form.is_valid():
        with problems_on(form):
            name = form.cleaned_data["name"]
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


class PasswordForm(PasswordChangeForm):
    """Checks the old password as a sign-in does, so that the throttle counts it."""

    def __init__(self, request: HttpRequest, user: User, posted: QueryDict | None) -> None:
        super().__init__(user, posted)
        self.request = request
        self.fields["new_password1"].help_text = "At least 8 characters, and not a common one."
        self.fields["new_password2"].help_text = ""

    def clean_old_password(self) -> str:
        typed: str = self.cleaned_data["old_password"]
        with transaction.atomic():
            # A form's try is seen only once its request commits, so a user's tries take turns.
            name = User.objects.select_for_update(no_key=True).get(pk=self.user.pk).username
            is_right = authenticate(self.request, username=name, password=typed)
        if not is_right:
            raise forms.ValidationError(self.error_messages["password_incorrect"])
        return typed


@form_page
def change_password(context: Context) -> HttpResponse:
    user = context.request.user
    assert isinstance(user, User)
    if users.uses_single_sign_on(user):
        raise Forbidden("you sign in through the provider: change your password there")
    form = PasswordForm(context.request, user, context.posted)
    if form.is_valid():
        users.set_password(context.actor, user, form.cleaned_data["new_password1"])
        update_session_auth_hash(context.request, user)
        return context.done("Changed your password, and signed your other browsers out.", "/")
    return context.show("accounts/password.html", form=form)
