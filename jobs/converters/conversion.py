"""What a converter fills in. Each entry becomes a valid job or a remark, so none is lost."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from jobs.actions.placeholders import OPENING
from jobs.converters.options import Options
from jobs.exceptions import Invalid
from jobs.jobfile.variables import escaped
from jobs.jobfile.writing import in_order, to_yaml
from jobs.schedules import CalendarSpec
from jobs.schedules.words import counted
from jobs.specs.job import JobSpec
from jobs.specs.labels import labelled
from jobs.specs.names import DEFAULT_GROUP

Written = dict[str, Any]
Kind = Literal["note", "paused", "left out"]

LONGEST_CONVERTED_NAME = 90  # Leaves room for a suffix, also in a trigger's or a calendar's name.
LONGEST_DESCRIPTION = 10_000
LONGEST_QUOTE = 300
OVERDUE = "its time has passed; run it by hand if it is still wanted"
# Placeholders have no escape. But a filled-in value is never scanned again, so a param whose value
# is `${{` gives that text literally.
OPENING_PARAM = "opening_braces"
ESCAPED_OPENING = f"${{{{ params.{OPENING_PARAM} }}}}"


class Remark(NamedTuple):
    kind: Kind
    place: str
    text: str
    quote: str = ""  # The line of the source that was left out.

    def __str__(self) -> str:
        remark = ": ".join(filter(None, (self.place, self.kind, self.text)))
        return f"{remark}\n    {self.quote}" if self.quote else remark


def literal(text: str) -> str:
    """Escape a text for a field that takes placeholders."""
    return text.replace(OPENING, ESCAPED_OPENING)


def digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:6]


def as_name(text: str) -> str:
    name = "".join(c if c.isprintable() and c != "/" else "-" for c in text).strip().lstrip("-. ")
    fits = 0 < len(name) <= LONGEST_CONVERTED_NAME
    return name if fits else f"{name[: LONGEST_CONVERTED_NAME - 7] or 'job'}-{digest(text)}"


def cause_of(error: Exception) -> str:
    refusal = Invalid.of(error) if isinstance(error, ValidationError) else error
    lines = (
        map(labelled, refusal.problems)
        if isinstance(refusal, Invalid)
        else str(refusal).splitlines()
    )
    return "; ".join(lines)


class Conversion:
    def __init__(self, options: Options) -> None:
        self.options, self.now = options, datetime.now(UTC)
        self.jobs: dict[str, JobSpec] = {}
        self.calendars: dict[str, CalendarSpec] = {}
        self._remarks: dict[Remark, None] = {}
        self._namesakes: dict[tuple[str, str], int] = {}
        zone = options.timezone
        self.note("", f"times with no zone of their own are taken to be in {zone}")

    @property
    def remarks(self) -> list[Remark]:
        """All remarks, those about the whole source first."""
        return sorted(self._remarks, key=lambda remark: bool(remark.place))

    def note(self, place: str, text: str) -> None:
        self._remarks[Remark("note", place, text)] = None

    def leave_out(self, place: str, cause: str, line: str = "") -> None:
        quote = line if len(line) <= LONGEST_QUOTE else f"{line[:LONGEST_QUOTE]}…"
        self._remarks[Remark("left out", place, cause, quote)] = None

    @contextmanager
    def entry(self, place: str, line: str = "") -> Iterator[None]:
        """Wraps one entry's conversion, so that a failure is reported and the others go on."""
        try:
            yield
        except (ValueError, OverflowError) as error:
            self.leave_out(place, cause_of(error), line)

    def add(self, place: str, job: Written, reasons: Sequence[str] = ()) -> JobSpec:
        """Add a job, paused if there are any `reasons`. Raises ValueError if it is not valid."""
        options, reasons = self.options, [*dict.fromkeys(reasons)]
        group = options.group or as_name(job.get("group") or DEFAULT_GROUP)
        lines = [*(f"Paused: {reason}." for reason in reasons), job.get("description")]
        description = "\n".join(filter(None, lines))
        settled = {
            "group": group,
            "name": self._free_name(group, as_name(job["name"])),
            "description": description[:LONGEST_DESCRIPTION],
            "paused": bool(reasons or options.paused or job.get("paused")),
            "nodes": [options.node] if options.node else [],
        }
        if has_opening := ESCAPED_OPENING in str(job):
            settled["params"] = job.get("params", {}) | {OPENING_PARAM: OPENING}
        spec = JobSpec.model_validate(job | settled)
        self.jobs[spec.key] = spec
        for reason in reasons:
            self._remarks[Remark("paused", place, f"{spec.key}: {reason}")] = None
        if spec.name != job["name"] or not (options.group or job.get("group") in (None, group)):
            self.note(place, f"its name is taken or not allowed, so it is {spec.key}")
        if len(description) > LONGEST_DESCRIPTION:
            self.note(place, f"its description is cut at {LONGEST_DESCRIPTION:,} characters")
        if has_opening:
            self.note(place, f"{OPENING} is written as {ESCAPED_OPENING}, so that it stays text")
        return spec

    def _free_name(self, group: str, wanted: str) -> str:
        name = wanted
        while f"{group}/{name}" in self.jobs:
            count = self._namesakes[group, wanted] = self._namesakes.get((group, wanted), 1) + 1
            name = f"{wanted}-{count}"
        return name

    def job_file(self) -> str:
        calendars = [in_order(calendar.written()) for calendar in self.calendars.values()]
        jobs = [in_order(job.definition) for job in self.jobs.values()]
        return to_yaml(escaped(({"calendars": calendars} if calendars else {}) | {"jobs": jobs}))

    def summary(self) -> str:
        paused = sum(job.paused for job in self.jobs.values())
        left_out = sum(remark.kind == "left out" for remark in self._remarks)
        jobs = counted(len(self.jobs), "job")
        return f"{jobs} converted, {paused:,} of them paused; {left_out:,} left out."
