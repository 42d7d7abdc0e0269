"""Finds pg_auto_failover, and a PostgreSQL that has its extension."""

import shutil
import subprocess
from pathlib import Path

from cluster.database.programs import installed_versions
from jobs.exceptions import Refusal


def pg_autoctl(programs: Path) -> Path:
    found = shutil.which("pg_autoctl") or shutil.which("pg_autoctl", path=programs)
    if not found:
        raise Refusal(
            "pg_auto_failover is not installed: there is no pg_autoctl on PATH. "
            "On Debian or Ubuntu: apt install pg-auto-failover-cli"
        )
    return Path(found)


def programs_of(version: int) -> Path:
    if programs := installed_versions().get(version):
        return programs
    raise Refusal(
        f"This needs the server programs of PostgreSQL {version}, which are not installed. "
        f"On Debian or Ubuntu: apt install postgresql-{version}"
    )


def newest_version_with_extension() -> int:
    versions = installed_versions()
    if usable := [version for version, folder in versions.items() if _has_extension(folder)]:
        return max(usable)
    raise Refusal(
        "No PostgreSQL here has the extension pgautofailover. On Debian or Ubuntu: apt install "
        f"pg-auto-failover-cli postgresql-{max(versions, default='VERSION')}-auto-failover"
    )


def _has_extension(programs: Path) -> bool:
    if not (programs / "pg_config").exists():
        return False
    shared = subprocess.check_output([programs / "pg_config", "--sharedir"], text=True).strip()
    return Path(shared, "extension", "pgautofailover.control").exists()
