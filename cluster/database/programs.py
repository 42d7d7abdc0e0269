"""Finds this machine's PostgreSQL server programs.

Run as a script, before anything is installed, it succeeds if there are any.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST_VERSION = 14  # Django 5.2 supports no older one.

# Distributions and Homebrew keep the server off PATH.
USUAL_PLACES = (
    "usr/lib/postgresql/*/bin/initdb",
    "usr/pgsql-*/bin/initdb",
    "usr/libexec/postgresql*/initdb",
    "opt/homebrew/opt/postgresql*/bin/initdb",
    "usr/local/opt/postgresql*/bin/initdb",
    "Applications/Postgres.app/Contents/Versions/*/bin/initdb",
)


def installed_versions() -> dict[int, Path]:
    """The folder of programs for each usable major version. The one on PATH wins a tie."""
    found = [path for place in USUAL_PLACES for path in Path("/").glob(place)]
    if on_path := shutil.which("initdb"):
        found.append(Path(on_path).resolve())
    versions = {_major_version(initdb.with_name("postgres")): initdb.parent for initdb in found}
    return {version: folder for version, folder in versions.items() if version >= OLDEST_VERSION}


def versions_of(client: str) -> dict[int, Path]:
    """A program such as pg_dump, which may be installed with no server, by major version."""
    places = [place.replace("initdb", client) for place in USUAL_PLACES]
    found = [path for place in places for path in Path("/").glob(place)]
    if on_path := shutil.which(client):
        found.append(Path(on_path))
    return {version: path for path in found if (version := _major_version(path))}


def _major_version(program: Path) -> int:
    if not program.exists():  # Homebrew's libpq has initdb and no server.
        return 0
    banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    number = re.search(r"\d+", banner.stdout)
    return int(number[0]) if number else 0


if __name__ == "__main__":
    sys.exit(not installed_versions())
