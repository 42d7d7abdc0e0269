"""A connection as a form, for the browser and the admin alike."""

from typing import Any

from django import forms
from django.http import QueryDict

from jobs.models import Connection
from jobs.operations.access import Actor
from jobs.operations.connections import save_connections
from jobs.pages.editor import notations
from jobs.pages.names import name_input
from jobs.pages.spec_forms import NotedField, SpecForm, text_field
from jobs.specs.connection import ConnectionSpec, OAuth2

SECTIONS = {
    "Connection": ("name", "url"),
    "Who may use it, and how fast": ("groups", "pool", "messages"),
    "What each call carries": ("headers", "signing_secret"),
    "OAuth2 client credentials": tuple(OAuth2.model_fields),
    "Certificates and proxy": ("client_cert", "ca_file", "proxy"),
}


def _of_oauth2(key: str, label: str, example: str = "") -> forms.CharField:
    return text_field(example, label=label, help_text=OAuth2.model_fields[key].description)


def _part(written: dict[str, Any], key: str, shape: type) -> Any:
    """Empty if it has another shape, as it may in a definition that can't be read."""
    return written[key] if isinstance(written.get(key), shape) else shape()


class ConnectionForm(SpecForm):
    spec, named, noun = ConnectionSpec, Connection.objects.all(), "connection"

    name = text_field("partner", required=True)
    url = text_field("https://api.partner.example/v2", label="URL", required=True)
    groups = NotedField(
        notations.Items(), widget=name_input("groups", "billing, imports", is_list=True)
    )
    messages = forms.BooleanField(required=False, label="For messages too")
    pool = text_field(widget=name_input("pools"))
    headers = NotedField(
        notations.TextPairs(),
        widget=forms.Textarea(
            {"rows": 2, "class": "code", "placeholder": "X-Key: ${{ secrets.KEY }}"}
        ),
    )
    token_url = _of_oauth2("token_url", "Token URL")
    client_id = _of_oauth2("client_id", "Client id")
    client_secret = _of_oauth2("client_secret", "Client secret")
    scope = _of_oauth2("scope", "Scope")
    audience = _of_oauth2("audience", "Audience")
    credentials_in = forms.ChoiceField(
        label="Credentials go in",
        required=False,
        choices=[("", "A header"), ("body", "The body")],
        help_text=OAuth2.model_fields["credentials_in"].description or "",
    )
    client_cert = text_field("${{ secrets.CERT }}", label="Client certificate")
    ca_file = text_field(label="CA file")
    proxy = text_field()
    signing_secret = text_field("${{ secrets.SIGN }}")

    def __init__(self, actor: Actor, posted: QueryDict | None, stored: Connection | None) -> None:
        named = ConnectionSpec.model_construct(name=stored.name, url="") if stored else None
        super().__init__(actor, posted, named)
        self.fault = stored.fault if stored else ""
        written = stored.definition if stored else {}
        self.initial = {
            **written,
            **_part(written, "oauth2", dict),
            "groups": _part(written, "groups", list),
            "headers": _part(written, "headers", dict),
        }

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(heading, [self[name] for name in names]) for heading, names in SECTIONS.items()]

    def clean(self) -> dict[str, Any]:
        oauth2 = {key: self.cleaned_data.pop(key, "") for key in OAuth2.model_fields}
        return self.cleaned_data | {
            "oauth2": {key: value for key, value in oauth2.items() if value}
        }

    def store(self, spec: ConnectionSpec) -> Connection:
        save_connections(self.actor, [spec])
        return Connection.objects.get(name=spec.name)
