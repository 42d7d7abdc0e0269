"""The check that every edit form makes, so that a save never undoes what its author didn't see.

The form carries the values that it was opened with, signed. A save compares three versions: those,
what was typed, and what is stored now. Changes to different fields are merged. If both changed a
field, nothing is saved until the person has chosen whose value stays.

What is stored must be read and saved under `editing()`, which `edit_page` and the admin do.
"""

import json
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from django.core import signing
from django.db.models import Q
from django.http import QueryDict
from django.utils.text import Truncator

from jobs.exceptions import Invalid, Place
from jobs.models import AuditEntry, Job
from jobs.pages.merging import ABSENT, Change, Merge, Values, changes
from jobs.schedules.words import listed
from jobs.specs.labels import named


class TheirChange(NamedTuple):
    field: str
    value: str
    authors: str


class Clash(NamedTuple):
    authors: str
    contested: list[TheirChange]
    others: list[TheirChange]  # These stay, whichever is chosen.
    fingerprint: str  # A choice holds only for the changes that it was made about.


class Edit:
    """`subject` is a job, or what the audit trail calls the thing, such as "the pool reports"."""

    def __init__(
        self,
        subject: Job | str,
        stored: Values,
        posted: QueryDict | None,
        label: Callable[[Place], str] = named,
    ) -> None:
        self.stored, self.posted, self.label = stored, posted or QueryDict(), label
        self.clash: Clash | None = None
        if isinstance(subject, Job):  # By its id, as it may be renamed.
            self.salt, about = f"edit {subject.pk}", Q(job=subject, verb__in=("created", "changed"))
        else:
            self.salt, about = f"edit {subject}", Q(subject=subject)
        self.history = AuditEntry.objects.filter(about)
        if not (carried := self.posted.get("opened")):
            self.reopen()
            return
        try:
            self.opened, self.last_entry = signing.loads(carried, salt=self.salt)
        except signing.BadSignature:  # The key was rotated, so any difference may be someone's.
            self.opened, self.last_entry = {}, 0

    def reopen(self) -> None:
        """From now on the form is an edit of what is stored."""
        self.opened = self.stored
        self.last_entry = AuditEntry.objects.values_list("pk", flat=True).first() or 0

    @property
    def carried(self) -> str:
        return signing.dumps([self.opened, self.last_entry], salt=self.salt, compress=True)

    def merged(
        self,
        typed: Values,
        check: Callable[[Values], object] = dict,
        view: Callable[[Any], Values] = lambda values: values,
    ) -> Values | None:
        """What to save, or None if there is a `clash`. `check` may raise Invalid for a result.

        Each version is compared as `view` gives it, and the result is in that form too.
        """
        opened, typed, stored = map(view, (self.opened, typed, self.stored))
        mine, theirs = (Merge(opened, typed, stored, prefer_mine=p) for p in (True, False))
        clashes, results = mine.clashes, {"mine": mine.result, "theirs": theirs.result}
        try:
            for result in results.values():
                check(result)
        except Invalid:  # Each edit is valid alone, and they don't fit together.
            clashes, results = [()], {"mine": typed, "theirs": stored}
        clash = self._clash_at(clashes, view) if clashes else None
        choice, _, seen = self.posted.get("overwrite", "").partition(":")
        if clash and not (choice in results and seen == clash.fingerprint):
            self.clash = clash
            return None
        chosen: Values = results.get(choice, mine.result)
        return chosen

    def _clash_at(self, places: list[Place], view: Callable[[Any], Values]) -> Clash:
        entries = self.history.filter(pk__gt=self.last_entry).order_by("pk")
        saves = [(e.actor, [*changes(view(e.before), view(e.after))]) for e in entries]
        everyone = [actor for actor, _ in saves] or ["someone else"]

        def told(change: Change) -> TheirChange:
            authors = [actor for actor, made in saves if any(c.touches(change.place) for c in made)]
            return TheirChange(
                self.label(change.place), _in_words(change.value), _each_once(authors or everyone)
            )

        theirs = list(changes(view(self.opened), view(self.stored)))
        contested = [change for change in theirs if any(map(change.touches, places))]
        seen = repr([(place, "" if value is ABSENT else [value]) for place, value in contested])
        return Clash(
            _each_once(everyone),
            [told(change) for change in contested],
            [told(change) for change in theirs if change not in contested],
            sha256(seen.encode()).hexdigest(),
        )


def was_deleted(edit: Edit | None, posted: Mapping[str, Any] | None) -> bool:
    """Whether a form was opened on something that is no longer there to edit."""
    return not edit and "opened" in (posted or {})


def _each_once(names: list[str]) -> str:
    return listed(dict.fromkeys(names))


def _in_words(value: Any) -> str:
    if value is ABSENT or value in ("", []):
        return "nothing"
    if isinstance(value, bool):
        return "on" if value else "off"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Truncator(text).chars(200)
