"""The sections `channels`, `alerts` and `retention`, in and out."""

from collections.abc import Collection, Iterator
from typing import Any

from jobs.jobfile.reading import JobFile
from jobs.models import Channel, Retention
from jobs.operations.access import Actor
from jobs.operations.alerting import delete_rules, save_channels, save_rules, visible_rules
from jobs.operations.retention import set_retention
from jobs.specs.alerts import ChannelSpec, RuleSpec

Written = dict[str, Any]


def apply(
    actor: Actor, file: JobFile, prune: bool
) -> Iterator[tuple[str, str, Written | None, Written | None]]:
    """Save them. Gives each entry's kind and name, and its definition before and after."""
    with file.section("channels"):
        yield from (("channel", *saved) for saved in save_channels(actor, file.channels))
    with file.section("alerts"):
        yield from (("alert", *saved) for saved in save_rules(actor, file.alerts))
    # With no `alerts` section, no rule is pruned: they may be managed in the browser.
    if prune and file.has_section("alerts"):
        others = visible_rules(actor).exclude(name__in=[spec.name for spec in file.alerts])
        doomed = [rule for rule in others if rule.scope in file.groups]
        yield from (("alert", rule.name, RuleSpec.of(rule).definition, None) for rule in doomed)
        delete_rules(actor, doomed)
    if file.retention:
        stored, after = Retention.stored(), file.retention
        before = stored.definition if stored.fault else stored.spec.model_dump(mode="json")
        set_retention(actor, after)
        yield "retention", "limits", before, after.model_dump(mode="json")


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
