"""The sections `channels`, `alerts` and `retention`, in and out."""

from collections.abc import Collection, Iterator
from typing import Any

from jobs.jobfile.outcomes import Outcome
from jobs.jobfile.reading import JobFile
from jobs.models import Channel, Retention
from jobs.operations.access import Actor
from jobs.operations.alerting import delete_rules, save_channels, save_rules, visible_rules
from jobs.operations.retention import set_retention
from jobs.specs.alerts import ChannelSpec, RuleSpec


def apply(actor: Actor, file: JobFile) -> Iterator[Outcome]:
    with file.section("channels"):
        yield from (Outcome("channel", *saved) for saved in save_channels(actor, file.channels))
    with file.section("alerts"):
        yield from (Outcome("alert", *saved) for saved in save_rules(actor, file.alerts))
    if file.retention:
        stored, after = Retention.stored(), file.retention
        before = stored.definition if stored.fault else stored.spec.model_dump(mode="json")
        set_retention(actor, after)
        yield Outcome("retention", "limits", before, after.model_dump(mode="json"))


def prune(actor: Actor, file: JobFile) -> list[Outcome]:
    """With no `alerts` section, no rule is pruned: they may be managed in the browser."""
    if not file.has_section("alerts"):
        return []
    groups, kept = file.groups, [spec.name for spec in file.alerts]
    doomed = [rule for rule in visible_rules(actor).exclude(name__in=kept) if rule.scope in groups]
    outcomes = [Outcome("alert", rule.name, RuleSpec.of(rule).definition, None) for rule in doomed]
    delete_rules(actor, doomed)
    return outcomes


def exported(actor: Actor, groups: Collection[str]) -> dict[str, Any]:
    """The sections for an export. A channel's address is left out, and `apply` keeps it."""
    rules = [rule for rule in visible_rules(actor) if not groups or rule.scope in groups]
    channels = Channel.objects.select_related("secret")
    if groups:
        channels = channels.filter(rules__in=rules).distinct()
    return {
        "retention": {} if groups else Retention.stored().definition,
        "channels": [ChannelSpec.of(channel).written() for channel in channels],
        "alerts": [RuleSpec.of(rule).definition for rule in rules],
    }
