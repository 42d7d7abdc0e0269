"""The job-scheduling-data files of Quartz 1.8 and later, and of Quartz.NET."""

from functools import partial

from jobs.converters import xml_tree
from jobs.converters.conversion import Conversion, Written
from jobs.converters.quartz import triggers
from jobs.converters.quartz.jobs import DEFAULT, USUAL_PRIORITY, Job, Trigger, add_jobs
from jobs.converters.xml_tree import Element
from jobs.exceptions import Refusal
from jobs.schedules import parse_instant

ROOT, OLD_ROOT = "job-scheduling-data", "quartz"
TOO_OLD = f"This is the format of Quartz 1.x, with the root <{OLD_ROOT}>. Only <{ROOT}> is read."
# Without Java's prefix and underscores, these are .NET's names too.
MISFIRE_CODES = {
    "ignoremisfirepolicy": -1,
    "smartpolicy": 0,
    "firenow": 1,
    "fireoncenow": 1,
    "donothing": 2,
    "reschedulenowwithexistingrepeatcount": 2,
    "reschedulenowwithremainingrepeatcount": 3,
    "reschedulenextwithremainingcount": 4,
    "reschedulenextwithexistingcount": 5,
}
Key = tuple[str, str]


def read(content: bytes | str, conversion: Conversion) -> None:
    root = _root(content)
    conversion.note("", "XML doesn't say which classes forbid overlap; give those overlap: queue")
    for directives in root.all("processing-directives"):
        directives.skip()  # They say how to load the file, and `apply` always overwrites.
    for command in (c for commands in root.all("pre-processing-commands") for c in commands.all()):
        target = command.text or command.get("name")
        conversion.leave_out(command.place, f"<{command.tag}> of {target} is never obeyed")
        command.skip()
    jobs = _jobs(root, conversion)
    add_jobs(jobs, conversion)
    for element in root.unread():
        conversion.leave_out(element.place, f"<{element.tag}> has no meaning here")


def _root(content: bytes | str) -> Element:
    try:
        root = xml_tree.parse(content)
    except xml_tree.HasDoctype as refusal:
        raise (Refusal(TOO_OLD) if refusal.root == OLD_ROOT else refusal) from None
    if root.tag != ROOT:
        raise Refusal(
            TOO_OLD if root.tag == OLD_ROOT else f"The root is <{root.tag}>, not <{ROOT}>."
        )
    return root


def _jobs(root: Element, conversion: Conversion) -> list[Job]:
    schedules, jobs = root.all("schedule"), dict[Key, Job]()
    for key, element in _by_key([job for s in schedules for job in s.all("job")], conversion):
        jobs[key] = _job(key, element)
    wrapped = [each for s in schedules for wrapper in s.all("trigger") for each in wrapper.all()]
    for (_, name), element in _by_key(wrapped, conversion):
        group, job = element.get("job-group") or DEFAULT, element.get("job-name")
        if (group, job) in jobs:
            jobs[group, job].triggers.append(_trigger(name, element, conversion))
        else:
            conversion.leave_out(element.place, f"the file has no job {group}.{job} for {name}")
            element.skip()
    return [*jobs.values()]


def _by_key(elements: list[Element], conversion: Conversion) -> list[tuple[Key, Element]]:
    """As in Quartz, a later definition replaces an earlier one."""
    found: dict[Key, Element] = {}
    for element in elements:
        key = (element.get("group") or DEFAULT, element.get("name"))
        if not key[1]:
            conversion.leave_out(element.place, f"this <{element.tag}> has no name")
            element.skip()
            continue
        if earlier := found.get(key):
            conversion.leave_out(earlier.place, f"{key[1]} is defined again on {element.place}")
            earlier.skip()
        found[key] = element
    return [*found.items()]


def _job(key: Key, element: Element) -> Job:
    element.all("durability", "durable", "volatility")  # Every job here is kept until deleted.
    return Job(
        place=element.place,
        group=key[0],
        name=key[1],
        description=element.get("description"),
        job_class=element.get("job-class", "job-type") or "(none)",
        recover=element.get("recover") in ("true", "1"),
        data=_data(element),
    )


def _trigger(name: str, element: Element, conversion: Conversion) -> Trigger:
    element.all("volatility")
    reasons, priority = [], USUAL_PRIORITY
    if calendar := element.get("calendar-name"):
        reasons.append(f"its calendar {calendar} is not in the file; define it and name it here")
    try:
        priority = _number(element, "priority", USUAL_PRIORITY)
    except ValueError as error:
        reasons.append(str(error))
    return Trigger(
        place=element.place,
        name=name,
        description=element.get("description"),
        data=_data(element),
        reasons=reasons,
        schedule=partial(_schedule, element, conversion.options.timezone),
        zone=element.get("time-zone"),
        priority=priority,
    )


def _schedule(element: Element, default_zone: str, zone: str) -> triggers.Schedule:
    try:
        return _kind_of_schedule(element, _shared(element, default_zone) | {"zone": zone})
    except ValueError:
        element.skip()  # It is reported as a whole.
        raise


def _shared(element: Element, default_zone: str) -> Written:
    instruction = element.get("misfire-instruction") or "SmartPolicy"
    word = instruction.removeprefix("MISFIRE_INSTRUCTION_").replace("_", "").lower()
    if word not in MISFIRE_CODES:
        raise ValueError(f"{instruction} is not a misfire instruction")
    # A time with no offset is in the JVM's zone, even beside a <time-zone>.
    start, end = (element.get(tag) for tag in ("start-time", "end-time"))
    delay = element.get("start-time-seconds-in-future")
    return {
        "start": parse_instant(start, default_zone) if start else None,
        "end": parse_instant(end, default_zone) if end else None,
        "misfire_code": MISFIRE_CODES[word],
        "notes": [f"it no longer waits {delay} s after the application starts"] if delay else [],
    }


def _kind_of_schedule(element: Element, shared: Written) -> triggers.Schedule:
    match element.tag:
        case "cron":
            return triggers.Cron(expression=element.get("cron-expression"), **shared)
        case "simple":
            repeats, interval = (
                _number(element, "repeat-count"),
                _number(element, "repeat-interval"),
            )
            return triggers.Simple(repeats=repeats, milliseconds=interval, **shared)
        case "calendar-interval" | "date-interval":
            interval, unit = (
                _number(element, "repeat-interval"),
                element.get("repeat-interval-unit"),
            )
            return triggers.CalendarInterval(interval=interval, unit=unit.upper(), **shared)
    raise ValueError(f"<{element.tag}> is not a kind of trigger")


def _number(element: Element, tag: str, default: int = 0) -> int:
    try:
        return int(element.get(tag) or default)
    except ValueError:
        raise ValueError(f"<{tag}> must be a whole number, not {element.get(tag)!r}") from None


def _data(element: Element) -> dict[str, str]:
    entries = (entry for data in element.all("job-data-map") for entry in data.all("entry"))
    return {entry.get("key"): entry.get("value") for entry in entries}
