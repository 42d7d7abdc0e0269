"""Converts as the command does, and reads the result back as `apply` does."""

from datetime import UTC, datetime
from pathlib import Path

from jobs.converters import convert
from jobs.converters.options import Options
from jobs.jobfile.reading import read

SAMPLES = Path(__file__).with_name("samples")
EVERY_CLASS = ["*=http://127.0.0.1:1/quartz"]


class Converted:
    def __init__(self, kind, source, **options):
        content = source.read_bytes() if isinstance(source, Path) else source
        given = Options.of(**{"timezone": "UTC", "user": "ada"} | options)
        self.conversion = convert(kind, content, given)
        self.text = self.conversion.job_file()
        self.file = read(self.text.encode(), "the converted file")
        written = [job.definition for job in self.conversion.jobs.values()]
        assert [job.definition for job in self.file.jobs] == written
        self.jobs = self.file.jobs
        self.remarks = "\n".join(map(str, self.conversion.remarks))
        self.left_out = {r.place: r.text for r in self.conversion.remarks if r.kind == "left out"}

    def __getitem__(self, name):
        [job] = [job for job in self.jobs if name in (job.name, job.key)]
        return job


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)
