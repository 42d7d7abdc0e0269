"""A private PostgreSQL that holds many jobs and a long history, with Django set up on it."""

import argparse
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import django

from cluster.database.private import PrivateDatabase


@contextmanager
def large_database(description: str) -> Iterator[None]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, PrivateDatabase(Path(home)) as database:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="scheduler_site.settings",
            DATABASE_URL=database.url,
            TICKWELL_HOME=home,
            TICKWELL_SECRET_KEY=secrets.token_urlsafe(),
        )
        django.setup()
        from django.core.management import call_command

        from benchmarks.pages_seed import seed

        call_command("migrate", verbosity=0)
        seed(options.jobs, options.runs)
        yield
