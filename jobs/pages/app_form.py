"""An app as a form, for the browser and the admin alike."""

from typing import Any

from django import forms
from django.http import QueryDict

from jobs.models import App
from jobs.operations.access import Actor
from jobs.operations.apps import save_apps
from jobs.pages.editor import notations
from jobs.pages.names import name_input
from jobs.pages.spec_forms import NotedField, SpecForm, text_field
from jobs.specs.app import AppSpec


class AppForm(SpecForm):
    spec, named, noun = AppSpec, App.objects.all(), "app"

    name = text_field("shop", required=True)
    interpreter = text_field("/srv/shop/.venv/bin/python", required=True)
    cwd = text_field("/srv/shop", label="Folder", required=True)
    django_settings = text_field("shop.settings")
    group = text_field(widget=name_input("groups", "default"))
    workers = text_field("4")
    keep_warm = text_field("5m")
    env = NotedField(
        notations.TextPairs(),
        label="Environment",
        widget=forms.Textarea(
            {"rows": 2, "class": "code", "placeholder": "DATABASE_URL: ${{ secrets.SHOP_DB }}"}
        ),
    )
    inherit_env = NotedField(notations.Items(), label="Inherited variables")
    labels = NotedField(notations.Items(), widget=name_input("labels", is_list=True))
    messages = forms.BooleanField(required=False, label="For messages too")

    def __init__(self, actor: Actor, posted: QueryDict | None, stored: App | None) -> None:
        given: dict[str, Any] = {"interpreter": "", "cwd": ""}
        named = AppSpec.model_construct(name=stored.name, **given) if stored else None
        super().__init__(actor, posted, named)
        self.fault = stored.fault if stored else ""
        self.initial = stored.definition if stored else {}

    def store(self, spec: AppSpec) -> App:
        save_apps(self.actor, [spec])
        return App.objects.get(name=spec.name)
