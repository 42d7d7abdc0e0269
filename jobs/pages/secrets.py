"""The secrets page. It never shows a value, not even in a form that comes back with an error."""

from django import forms
from django.http import HttpResponse

from jobs.exceptions import Invalid, Problem
from jobs.models import Role, Secret
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.pages.context import Context, action, form_page
from jobs.pages.forms import problems_on

TAKEN = "this name is taken. To discard its value for good, press Replace beside it"


class WriteOnlyTextarea(forms.Textarea):
    def format_value(self, value: object) -> None:
        return None


class SecretForm(forms.Form):
    name = forms.CharField(help_text="A job uses it as ${{ secrets.NAME }}.")
    value = forms.CharField(
        widget=WriteOnlyTextarea(
            {
                "rows": 2,
                "class": "code",
                "autocomplete": "off",
                "spellcheck": "false",
                "data-secret": True,
            }
        ),
        help_text="It can be replaced, and never read back.",
    )


@form_page
def secret_list(context: Context) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    form = SecretForm(context.posted, initial={"name": context.query.get("name")})
    if form.is_valid():
        with problems_on(form):
            name = form.cleaned_data["name"]
            if name != context.query.get("name") and Secret.objects.filter(name=name).exists():
                raise Invalid([Problem(("name",), TAKEN)])
            value = form.cleaned_data["value"].replace("\r\n", "\n")  # The browser added the CRs.
            secret = set_secret(context.actor, name, value)
            return context.done(f"Set the secret {secret}.", context.request.path)
    return context.show("accounts/secrets.html", secrets=Secret.listed(), form=form)


@action
def delete(context: Context) -> HttpResponse:
    delete_secrets(context.actor, list(Secret.objects.filter(pk__in=context.ids("secret"))))
    return context.done("Deleted the secret.")
