"""The API tokens page. A new token is shown once, in the reply that creates it."""

from datetime import timedelta
from typing import get_args

from django import forms
from django.db.models import ExpressionWrapper, fields
from django.http import HttpResponse

from jobs.models import Role, Token
from jobs.models.access import IS_USABLE
from jobs.operations.tokens import TokenRole, TokenSpec, create_token, revoke_tokens
from jobs.pages.context import Context, action, form_page
from jobs.pages.forms import WHAT_ROLES_DO, Lines, problems_on
from jobs.pages.names import warn_of_unknown

MOST_LISTED = 500
LIFETIMES = [(7, "In a week"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year")]


class TokenForm(forms.Form):
    name = forms.CharField(help_text="What the audit trail calls it.")
    role = forms.ChoiceField(
        choices=[(role, role.capitalize()) for role in get_args(TokenRole)],
        help_text=f"{WHAT_ROLES_DO} A planner reads, and makes dry runs of job files.",
    )
    groups = Lines(
        "Every group", "groups", help_text="To limit it to some job groups, one to a line."
    )
    days = forms.TypedChoiceField(
        label="Expires", choices=[*LIFETIMES, (0, "Never")], coerce=int, initial=90
    )


@form_page
def token_list(context: Context) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    form, made = TokenForm(context.posted), None
    if form.is_valid():
        with problems_on(form):
            given = dict(form.cleaned_data)
            ends = context.now + timedelta(days) if (days := given.pop("days")) else None
            # Shown in this reply: a redirect would have to keep it in a cookie or the session.
            _, made = create_token(context.actor, TokenSpec(**given, expires_at=ends))
            warn_of_unknown(context, given)
            form = TokenForm()
    tokens = Token.objects.annotate(is_usable=ExpressionWrapper(IS_USABLE, fields.BooleanField()))
    listed = tokens.select_related("user").order_by("-is_usable", "-pk")[:MOST_LISTED]
    return context.show("accounts/tokens.html", tokens=listed, form=form, made=made)


@action
def revoke(context: Context) -> HttpResponse:
    revoke_tokens(context.actor, list(Token.objects.filter(pk__in=context.ids("token"))))
    return context.done("Revoked the token.")
