"""Other schedulers' jobs as a job file. A new source is one file here and one line below."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jobs.converters import crontab, quartz_db, quartz_xml, trendyol_db
from jobs.converters.conversion import Conversion
from jobs.converters.django_projects import celery_beat, django_q
from jobs.converters.options import Options
from jobs.exceptions import Refusal

LARGEST_SOURCE = 4 * 1024 * 1024


class Converter(NamedTuple):
    label: str
    read: Callable[[Any, Conversion], None]
    takes_file: bool = True  # Otherwise its source is a database's URL.


CONVERTERS = {
    "crontab": Converter("A user's crontab", crontab.read),
    "system-crontab": Converter("A system crontab, with a user column", crontab.read_system),
    "quartz-xml": Converter("Quartz XML", quartz_xml.read),
    "django-q": Converter("django-q2's schedules, from dumpdata", django_q.read),
    "celery-beat": Converter("Celery beat's periodic tasks, from dumpdata", celery_beat.read),
    "quartz-db": Converter("A Quartz database", quartz_db.read, takes_file=False),
    "trendyol-db": Converter("A Trendyol database", trendyol_db.read, takes_file=False),
}
FILE_FORMATS = {name: each.label for name, each in CONVERTERS.items() if each.takes_file}


def convert(kind: str, source: bytes | str, options: Options) -> Conversion:
    """The source is a file's bytes, pasted text or a database's URL."""
    if len(source) > LARGEST_SOURCE:
        raise Refusal(f"The source is larger than {LARGEST_SOURCE >> 20} MB. Split it.")
    conversion = Conversion(options)
    CONVERTERS[kind].read(source, conversion)
    if not conversion.jobs:
        causes = [str(remark) for remark in conversion.remarks if remark.kind == "left out"]
        raise Refusal("\n".join(["No job was found that can be converted.", *causes[:50]]))
    return conversion
