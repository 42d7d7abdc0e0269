"""One trigger of the job's editor, and its preview."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from django.http import QueryDict
from pydantic import ValidationError

from jobs.exceptions import Invalid
from jobs.models import Calendar, Trigger
from jobs.pages.editor import layout
from jobs.pages.editor.inputs import Inputs, Written, schemas_of
from jobs.queries.previews import outlook
from jobs.schedules import TRIGGER_KINDS, ClockTrigger, parse_trigger
from jobs.schedules.instants import zone_named

PREVIEWED = 5


class TriggerPreview(NamedTuple):
    sentence: str = ""
    times: tuple[tuple[datetime, str, str | None], ...] = ()  # Instant, its wall time, a note.
    remark: str = ""
    problems: tuple[str, ...] = ()


def _without_an_obvious_dialect(stored: Written) -> Written:
    """Drops a cron dialect that would be detected anyway.

    Left in the form, it would be forced on a new expression typed in another dialect.
    """
    bare = {key: value for key, value in stored.items() if key != "dialect"}
    with suppress(ValidationError):
        if parse_trigger(bare).written() == stored:
            return bare
    return stored


class TriggerForm:
    """It has the inputs of every kind, so that trying another kind loses nothing typed."""

    kinds = tuple(
        (kind, layout.TRIGGER_KINDS.get(kind, kind.capitalize())) for kind in TRIGGER_KINDS
    )
    presets = layout.PRESETS

    def __init__(
        self, key: str, stored: Written, posted: QueryDict | None, saved: Trigger | None = None
    ) -> None:
        self.key, self.prefix, self.saved = key, f"trigger-{key}-", saved
        self.inputs = Inputs(
            TRIGGER_KINDS.values(), self.prefix, _without_an_obvious_dialect(stored), posted
        )
        chosen = [posted.get(f"{self.prefix}kind")] if posted else stored
        self.kind = next((kind for kind in TRIGGER_KINDS if kind in chosen), "cron")
        for name, each in self.inputs.items():
            having = (kind for kind, model in TRIGGER_KINDS.items() if name in schemas_of(model))
            each.kinds = " ".join(having)
        self.inputs.say_zone(self.inputs["timezone"].text.strip() or "UTC")
        self.inputs["paused"].is_hidden = saved is not None
        self.main = self.inputs.only([*TRIGGER_KINDS, *layout.TRIGGER_FIELDS])
        self.collapsible = self.inputs.others(TRIGGER_KINDS, layout.TRIGGER_FIELDS)

    def read(self) -> Written:
        return self.inputs.read(TRIGGER_KINDS[self.kind])

    def require_kind_field(self, written: Written) -> bool:
        """Reports an empty `cron`, `every` or the like, without which the kind is unknown."""
        return self.kind not in written and self.inputs.add_error((self.kind,), "is required")

    def preview(self, now: datetime) -> TriggerPreview:
        written = self.read()
        if self.kind not in written:
            return TriggerPreview(remark="The next times appear here as you type.")
        try:
            spec = parse_trigger(written)
        except ValidationError as error:
            for place, message in Invalid.of(error).problems:
                self.inputs.add_error(place, message)
        if problems := tuple(self.inputs.problems()):
            return TriggerPreview(problems=problems)
        calendars = Calendar.load_all()
        if isinstance(spec, ClockTrigger) and spec.calendar and spec.calendar not in calendars:
            return TriggerPreview(problems=(f"Calendar: there is no calendar {spec.calendar!r}",))
        coming, remark = outlook(spec, self.saved, calendars, now, PREVIEWED)
        zone = zone_named(spec.timezone)
        times = tuple(
            (at, f"{at.astimezone(zone):%a %d %b %Y, %H:%M:%S %Z}", note) for at, note in coming
        )
        return TriggerPreview(spec.sentence(), times, remark)
