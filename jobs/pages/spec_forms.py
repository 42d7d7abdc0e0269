"""Channels, rules, pools and the retention as forms, for the browser and the admin alike."""

from typing import Any, ClassVar

from django import forms
from django.db.models import Model
from django.http import QueryDict

from jobs.exceptions import Invalid, Problem
from jobs.models import AlertRule, Channel, Pool, Retention
from jobs.models.retention import RetentionSpec
from jobs.operations.access import Actor
from jobs.operations.alerting import save_channels, save_rules
from jobs.operations.pools import save_pools
from jobs.operations.retention import set_retention
from jobs.pages.editor.notations import Notation
from jobs.pages.forms import EditForm, problems_on
from jobs.pages.names import name_input
from jobs.specs.alerts import OF_JOBS, OF_THE_CLUSTER, ChannelSpec, RuleSpec
from jobs.specs.names import Name
from jobs.specs.pool import PoolSpec
from jobs.specs.strict import Strict


def text_field(example: str = "", **options: Any) -> forms.CharField:
    widget = forms.TextInput({"placeholder": example, "autocomplete": "off"})
    usual: dict[str, Any] = {"required": False, "widget": widget}
    return forms.CharField(**usual | options)


class NotedField(forms.CharField):
    """A list or a mapping, written as the job editor writes one."""

    def __init__(self, notation: Notation, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.notation = notation

    def prepare_value(self, value: Any) -> Any:
        return self.notation.show(value) if isinstance(value, list | dict) else value

    def clean(self, value: Any) -> Any:
        try:
            return self.notation.read(super().clean(value).replace("\r\n", "\n"))
        except ValueError as error:
            raise forms.ValidationError(f"{str(error).capitalize()}.") from None


class SpecForm(EditForm):
    """Collects text. Its pydantic `spec` validates that, and supplies the help texts."""

    spec: ClassVar[type[Strict]]
    named: ClassVar[Any]  # The rows whose names a new one can't have.
    noun: ClassVar[str]  # As in the audit trail's "the channel ops".

    def __init__(self, actor: Actor, posted: QueryDict | None, stored: Strict | None) -> None:
        super().__init__(posted, initial=stored.model_dump(mode="json") if stored else None)
        self.actor, self.is_new = actor, stored is None
        self.subject = f"the {self.noun} {self.initial.get('name', '')}".strip() if stored else ""
        for key, field in self.fields.items():
            field.help_text = field.help_text or self.spec.model_fields[key].description or ""
        if "name" in self.fields:  # Job files and other rows refer to it, so it can't change.
            self.fields["name"].disabled = not self.is_new

    def store(self, spec: Any) -> Model | None:
        raise NotImplementedError

    def save(self) -> Model | None:
        """None if it was not posted, or was refused, and then the form shows why."""
        if not self.is_valid():
            return None
        given = {key: value for key, value in self.cleaned_data.items() if value}
        with problems_on(self):
            if self.is_new and self.named.filter(name=given["name"]).exists():
                raise Invalid([Problem(("name",), "this name is taken")])
            return self.store(self.spec.model_validate(given))
        return None


class ChannelForm(SpecForm):
    spec, named, noun = ChannelSpec, Channel.objects.all(), "channel"

    name = text_field("ops", required=True)
    url = forms.CharField(
        label="Address",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="An Apprise URL, such as slack://TOKEN/#room, mailtos://user:password@example.com"
        " or jsons://example.com/hook. It is never shown again; left empty, it is unchanged.",
    )
    secret = text_field(widget=name_input("secrets"))
    at_most_every = text_field("1m")
    ping_every = text_field("Such as 5m")

    def __init__(self, actor: Actor, posted: QueryDict | None, channel: Channel | None) -> None:
        super().__init__(actor, posted, ChannelSpec.of(channel) if channel else None)

    def store(self, spec: ChannelSpec) -> Channel:
        if self.is_new and not (spec.url or spec.secret):
            raise Invalid([Problem(("url",), "is required")])
        # The form showed the secret, so an empty input clears it rather than leaves it out.
        save_channels(self.actor, [spec.model_copy(update={"secret": spec.secret})])
        return Channel.objects.get(name=spec.name)


class RuleForm(SpecForm):
    spec, named, noun = RuleSpec, AlertRule.objects.filter(job__deleted_at=None), "alert"

    name = text_field("billing-failures", required=True)
    channel = forms.ChoiceField()
    job = text_field(widget=name_input("jobs"))
    group = text_field(widget=name_input("groups"))
    when = forms.MultipleChoiceField(
        required=False,
        choices=[(kind.value, kind.label) for kind in OF_JOBS + OF_THE_CLUSTER],
        widget=forms.CheckboxSelectMultiple,
        help_text="Failed means after the last retry. With none of these and no limit below: all.",
    )
    failures_in_a_row = text_field("Such as 3")
    running_for = text_field("Such as 30m")
    no_success_for = text_field("Such as 26h")

    def __init__(self, actor: Actor, posted: QueryDict | None, rule: AlertRule | None) -> None:
        super().__init__(actor, posted, RuleSpec.of(rule) if rule else None)
        self.fault = RuleSpec.fault_of(rule) if rule else ""
        names = Channel.objects.filter(ping_every=None).values_list("name", "name")
        self.fields["channel"].choices = list(names)  # type: ignore[attr-defined]

    def store(self, spec: RuleSpec) -> AlertRule:
        save_rules(self.actor, [spec])
        return AlertRule.objects.get(name=spec.name)


class NamedPool(PoolSpec):
    name: Name


class PoolForm(SpecForm):
    spec, named, noun = NamedPool, Pool.objects.all(), "pool"

    name = text_field(required=True)
    size = text_field("Any", label="Runs at once")
    rate = text_field("Any", label="Rate of starts")

    def __init__(self, actor: Actor, posted: QueryDict | None, pool: Pool | None) -> None:
        stored = NamedPool.model_construct(name=pool.name, **dict(pool.spec)) if pool else None
        super().__init__(actor, posted, stored)

    def store(self, spec: NamedPool) -> Pool:
        save_pools(self.actor, {spec.name: spec.model_dump(exclude={"name"})})
        return Pool.objects.get(name=spec.name)


class RetentionForm(SpecForm):
    spec, noun = RetentionSpec, "retention"

    max_age = text_field(label="Keep runs for", required=True)
    max_runs = text_field(label="Runs of a job", required=True)
    failures_max_age = text_field(label="Keep failures for", required=True)
    max_failures = text_field(label="Failures of a job", required=True)
    keep_latest = text_field(label="Always keep", required=True)

    def __init__(self, actor: Actor, posted: QueryDict | None) -> None:
        super().__init__(actor, posted, Retention.current())

    def store(self, spec: RetentionSpec) -> Retention:
        set_retention(self.actor, spec)
        return Retention.objects.first() or Retention(pk=1)
