import json
from typing import Any

from django.core.management import BaseCommand


class Command(BaseCommand):
    help = "Print the job file's JSON Schema, for an editor."
    needs_database = False

    def handle(self, **_: Any) -> None:
        from jobs.jobfile.schema import json_schema

        print(json.dumps(json_schema(), indent=2))
