"""Channels, which only admins change, and the rules that send alerts to them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from jobs.alerts import outbox
from jobs.alerts.checks import newest_run
from jobs.alerts.delivery import check_address
from jobs.alerts.message_text import plain
from jobs.exceptions import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    Place,
    Problem,
    Refusal,
    suggestion,
)
from jobs.models import AlertRule, Channel, Message, Role, Secret
from jobs.models.alert import Kind
from jobs.models.secret import OWN_SECRET
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing
from jobs.operations.secrets import names_of_secrets
from jobs.queries.jobs import find_job
from jobs.specs.alerts import THRESHOLDS, ChannelSpec, RuleSpec
from jobs.specs.names import defined_twice, split_job

# A channel's or a rule's name, and its definition before and after a save.
Saved = tuple[str, dict[str, Any] | None, dict[str, Any]]

NEEDS_AN_ADDRESS = (
    "a channel needs an address: give one in place of the secret, or delete the channel"
)


def visible_rules(actor: Actor) -> QuerySet[AlertRule]:
    """The rules that the actor may view. A deleted job's rules are kept, but not listed.

    They come back with the job, unless they were in the way of something meanwhile.
    """
    rules = AlertRule.objects.filter(job__deleted_at=None).select_related("job", "channel")
    if not actor.may(Role.VIEWER):
        groups = [group for _, group in actor.grants]
        rules = rules.filter(Q(group__in=groups) | Q(job__group__in=groups))
    return rules.defer("told")


@editing()
def save_channels(actor: Actor, specs: Sequence[ChannelSpec]) -> list[Saved]:
    """Create or replace each by its name. Each problem's place starts with its position."""
    if any(spec.url for spec in specs):
        # Even the stored URL needs the role, or others could test their guesses at it.
        actor.require(Role.ADMIN)
    if problems := list(channel_problems(specs)):
        raise Invalid(problems)
    return [_save_channel(actor, spec, index) for index, spec in enumerate(specs)]


def channel_problems(specs: Sequence[ChannelSpec]) -> Iterator[Problem]:
    """Those that can be told with no database."""
    yield from defined_twice(spec.name for spec in specs)
    for index, spec in enumerate(specs):
        try:
            if spec.url:
                check_address(spec.url.get_secret_value().strip(), bool(spec.ping_every))
        except Refusal as refusal:
            yield Problem((index, "url"), str(refusal))


def _save_channel(actor: Actor, spec: ChannelSpec, index: int) -> Saved:
    channel = Channel.objects.filter(name=spec.name).first() or Channel(name=spec.name)
    before, after = ChannelSpec.of(channel).written() if channel.pk else None, spec.written()
    if not (spec.url or spec.secret) and channel.shared_secret:
        if "secret" in spec.model_fields_set:
            raise _invalid((index, "secret"), NEEDS_AN_ADDRESS)
        after["secret"] = channel.shared_secret
    if before != after:
        actor.require(Role.ADMIN)
    if spec.ping_every and channel.pk and before != after:
        _refuse_if_alerted(actor, channel, (index, "ping_every"))
    if spec.url and _set_url(actor, channel, spec.url.get_secret_value().strip()):
        after["url"] = "(set, and not shown)"
    if before == after:
        return spec.name, before, after
    if spec.secret:
        channel.secret = _shared_secret(actor, spec.secret, (index, "secret"))
    if not (spec.url or actor.only_plans):
        _check_stored_address(channel, spec, index)
    channel.at_most_every, channel.ping_every = spec.at_most_every, spec.ping_every
    channel.quiet_until = Now()
    channel.save()
    if channel.shared_secret:
        Secret.objects.filter(name=OWN_SECRET + channel.name).delete()
    outbox.retry_now(channel.pk)
    audit([actor.did("saved", f"the channel {channel}", before=before, after=after)])
    return spec.name, before, after


def _refuse_if_alerted(actor: Actor, channel: Channel, place: Place) -> None:
    _drop_rules_of_deleted_jobs(actor, channel.rules.all())
    if rule := channel.rules.first():
        raise _invalid(place, f"the alert {rule} sends messages to this channel")


def _check_stored_address(channel: Channel, spec: ChannelSpec, index: int) -> None:
    try:
        if channel.secret:
            check_address(channel.secret.reveal().strip(), is_monitor=bool(spec.ping_every))
    except Refusal as refusal:
        raise _invalid((index, "secret" if spec.secret else "url"), str(refusal)) from None


def _set_url(actor: Actor, channel: Channel, url: str) -> bool:
    """Store the channel's address as a secret, and return whether it changed."""
    secret, is_new = Secret.objects.get_or_create(name=OWN_SECRET + channel.name)
    if actor.only_plans and channel.secret == secret:
        return False  # Nothing is decrypted for such a token, which could test its guesses.
    # A URL that was encrypted with another key can't be read, and is simply replaced.
    with suppress(Refusal):
        if not is_new and channel.secret == secret and secret.reveal() == url:
            return False
    secret.seal(url)
    secret.updated_by = actor.name
    secret.save()
    channel.secret = secret
    return True


def _shared_secret(actor: Actor, name: str, place: Place) -> Secret:
    known = Secret.listed().in_bulk(field_name="name")
    if name not in known:
        hint = suggestion(name, names_of_secrets(actor))
        raise _invalid(place, f"there is no secret {name!r}{hint}")
    return known[name]


@editing()
def delete_channels(actor: Actor, channels: Sequence[Channel]) -> None:
    actor.require(Role.ADMIN)
    if rule := visible_rules(actor).filter(channel__in=channels).first():
        raise Conflict(f"the alert {rule} uses the channel {rule.channel}")
    audit(
        actor.did("deleted", f"the channel {channel}", before=ChannelSpec.of(channel).written())
        for channel in channels
    )
    _drop_rules_of_deleted_jobs(actor, AlertRule.objects.filter(channel__in=channels))
    Channel.objects.filter(pk__in=[channel.pk for channel in channels]).delete()
    Secret.objects.filter(name__in=[OWN_SECRET + channel.name for channel in channels]).delete()


@transaction.atomic
def send_test(actor: Actor, channel: Channel) -> Message:
    """Queue a test message, which is tried once.

    The leader sends it, as it does real ones: the web server may reach what the nodes can't.
    """
    actor.require(Role.EDITOR)
    audit([actor.did("tested", f"the channel {channel}")])
    body = f"The channel {plain(channel.name)} works. {plain(actor.name)} asked for this test."
    return channel.messages.create(title="Tickwell: a test", body=body, tone="info", is_test=True)


@editing()
def save_rules(actor: Actor, specs: Sequence[RuleSpec]) -> list[Saved]:
    """Create or replace each by its name. Each problem's place starts with its position."""
    if specs:
        actor.require_somewhere(Role.EDITOR)
    channels = Channel.objects.in_bulk(field_name="name")
    monitors = {name for name, channel in channels.items() if channel.ping_every}
    if problems := [*rule_problems(specs, monitors), *_unknown_names(actor, specs, channels)]:
        raise Invalid(problems)
    return [_save_rule(actor, spec, channels[spec.channel]) for spec in specs]


def rule_problems(specs: Sequence[RuleSpec], monitors: Collection[str]) -> Iterator[Problem]:
    yield from defined_twice(spec.name for spec in specs)
    for index, spec in enumerate(specs):
        if spec.channel in monitors:
            yield Problem((index, "channel"), f"{spec.channel} is a monitor, and takes only pings")


def _unknown_names(
    actor: Actor, specs: Sequence[RuleSpec], channels: dict[str, Channel]
) -> Iterator[Problem]:
    for index, spec in enumerate(specs):
        if spec.channel not in channels:
            hint = suggestion(spec.channel, channels)
            yield Problem((index, "channel"), f"there is no channel {spec.channel!r}{hint}")
        try:
            if spec.job:
                find_job(actor, spec.job)
        except NotFound as missing:
            yield Problem((index, "job"), str(missing))
        except Forbidden:  # Name the role that saving needs, rather than the one that looking does.
            actor.require(Role.EDITOR, [split_job(spec.job or "")[0]])


def _save_rule(actor: Actor, spec: RuleSpec, channel: Channel) -> Saved:
    namesake = AlertRule.objects.filter(name=spec.name)
    _drop_rules_of_deleted_jobs(actor, namesake)
    rule = namesake.select_for_update(no_key=True).first()
    before, after = RuleSpec.of(rule).definition if rule else None, spec.definition
    if before == after:
        return spec.name, before, after
    if rule and not actor.may(Role.VIEWER, rule.scope):  # `require` would name its group.
        raise Forbidden(f"an alert outside your groups has the name {spec.name}")
    actor.require(Role.EDITOR, [rule.scope] if rule else [])
    rule = rule or AlertRule(name=spec.name)
    if Kind.MISSED not in rule.when:
        rule.marks = [newest_run()]
    rule.job = find_job(actor, spec.job) if spec.job else None
    rule.channel, rule.group, rule.when = channel, spec.group or "", spec.occasions
    for limit in THRESHOLDS:
        setattr(rule, limit, getattr(spec, limit))
    actor.require(Role.EDITOR, [rule.scope])
    rule.save()
    audit([actor.did("saved", f"the alert {rule}", rule.job, before=before, after=after)])
    return spec.name, before, after


@editing()
def delete_rules(actor: Actor, rules: Sequence[AlertRule]) -> None:
    actor.require(Role.EDITOR, (rule.scope for rule in rules))
    _delete_rules(actor, rules)


def _drop_rules_of_deleted_jobs(actor: Actor, rules: QuerySet[AlertRule]) -> None:
    """Nobody can see these to delete them, so they never stand in the way."""
    _delete_rules(actor, list(rules.filter(job__deleted_at__isnull=False)))


def _delete_rules(actor: Actor, rules: Sequence[AlertRule]) -> None:
    audit(
        actor.did("deleted", f"the alert {rule}", rule.job, before=RuleSpec.of(rule).written())
        for rule in rules
    )
    AlertRule.objects.filter(pk__in=[rule.pk for rule in rules]).delete()


def _invalid(place: Place, message: str) -> Invalid:
    return Invalid([Problem(place, message)])
