"""A database has already applied a released migration, so an edit would never reach it."""

from hashlib import sha256
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LISTS = sorted(Path(__file__).parent.glob("v*/migrations.sha256"))
DIGESTS = {
    path: digest
    for listed in LISTS
    for digest, path in map(str.split, listed.read_text().splitlines())
}


@pytest.mark.parametrize("path", DIGESTS)
def test_a_released_migration_is_never_edited(path):
    found = sha256((ROOT / path).read_bytes()).hexdigest()

    assert found == DIGESTS[path], "put the change in a new migration"


def test_every_migration_that_the_release_applied_is_listed(migrated):
    applied = {
        f"{row['app']}/migrations/{row['name']}.py"
        for row in migrated.as_released["django_migrations"]
        if (ROOT / row["app"] / "migrations").is_dir()
    }

    assert applied
    assert applied <= DIGESTS.keys()
