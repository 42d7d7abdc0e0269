"""What a source does not say about itself, and where its jobs should go."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import psutil
from pydantic import Field, ValidationError, field_validator

from jobs.actions.http import HttpAction
from jobs.schedules import Zone
from jobs.specs.names import Name
from jobs.specs.strict import Strict


def machine_zone() -> str:
    """This machine's time zone. It can't come from TZ, which Django has overwritten."""
    name = str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
    return "UTC" if name in ("", "Etc/UTC") else name


class Options(Strict):
    group: Name | None = Field(None, description="Put every job in this group.")
    node: Name | None = Field(None, description="Run every job only on this node.")
    timezone: Zone = Field(
        default_factory=machine_zone, description="The zone of the machine that ran the jobs."
    )
    paused: bool = Field(False, description="Pause every job.")
    user: Name = Field(
        default_factory=lambda: psutil.Process().username(),
        description="For a crontab: the account that runs nodes.",
    )
    app: Name | None = Field(None, description="For django-q2 and Celery: the project's app.")
    urls: list[str] = Field(
        [], description="For Quartz: CLASS=URL calls the URL in place of the class. * is any text."
    )
    table_prefix: str = Field("qrtz_", description="For a Quartz database.")

    @classmethod
    def of(cls, **given: Any) -> Self:
        return cls.parse({key: value for key, value in given.items() if value})

    @field_validator("urls")
    @classmethod
    def _map_classes_to_addresses(cls, urls: list[str]) -> list[str]:
        for mapping in urls:
            try:
                HttpAction(url=mapping.partition("=")[2])
            except ValidationError:
                cause = "is not CLASS=URL, such as com.example.*=https://example.com/jobs"
                raise ValueError(f"{mapping!r} {cause}") from None
        return urls

    def url_for(self, job_class: str) -> str | None:
        """The URL of the first pattern that matches a job's class, ignoring .NET's `, assembly`."""
        name = job_class.partition(",")[0].strip()
        mappings = (mapping.partition("=") for mapping in self.urls)
        return next((url for wanted, _, url in mappings if fnmatchcase(name, wanted.strip())), None)
