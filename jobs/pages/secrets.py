"""Secrets. No page holds a value, not even the form that has just refused it."""

from django import forms
from django.http import HttpResponse

from jobs.models import Role, Secret
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.pages.forms import problems_on
from jobs.pages.visits import Visit, action, form_page


class Forgetful(forms.Textarea):
    def format_value(self, value: object) -> None:
        return None


class SecretForm(forms.Form):
    name = forms.CharField(help_text="A job uses it as ${{ secrets.NAME }}.")
    value = forms.CharField(
        widget=Forgetful(
            {"rows": 2, "class": "code", "autocomplete": "off", "spellcheck": "false"}
        ),
        help_text="It can be replaced, and never read back.",
    )


@form_page
def secret_list(visit: Visit) -> HttpResponse:
    visit.actor.require(Role.ADMIN)
    form = SecretForm(visit.posted, initial={"name": visit.query.get("name")})
    if form.is_valid():
        with problems_on(form):
            value = form.cleaned_data["value"].replace("\r\n", "\n")  # The browser added the CRs.
            secret = set_secret(visit.actor, form.cleaned_data["name"], value)
            return visit.done(f"Set the secret {secret}.", visit.request.path)
    return visit.show("accounts/secrets.html", secrets=Secret.listed(), form=form)


@action
def delete(visit: Visit) -> HttpResponse:
    delete_secrets(visit.actor, list(Secret.objects.filter(pk__in=visit.ids("secret"))))
    return visit.done("Deleted the secret.")
