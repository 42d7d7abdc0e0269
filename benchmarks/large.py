"""Pages, the API, metrics and punctuality, with many jobs and a long history.

It seeds a private PostgreSQL, and fails if a page or a read of the API is over its limit.
"""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

import django

from cluster.database.private import PrivateDatabase

PARTS = ("pages", "api", "punctuality", "stages")  # The last two change the data.


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a folder whose data is used again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = options.keep or Path(folder)
        with PrivateDatabase(home) as database:
            os.environ.update(
                DJANGO_SETTINGS_MODULE="scheduler_site.settings",
                DATABASE_URL=database.url,
                TICKWELL_HOME=str(home),
                TICKWELL_SECRET_KEY="for the benchmarks only",
            )
            django.setup()
            importlib.import_module("benchmarks.seed").seed(options.jobs, options.runs)
            parts = [importlib.import_module(f"benchmarks.{part}") for part in options.parts]
            return all([part.measure() for part in parts])  # noqa: C419


if __name__ == "__main__":
    sys.exit(not main())
