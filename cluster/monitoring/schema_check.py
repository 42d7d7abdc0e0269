"""Whether this version of the code can work with the tables as they are now."""

from django.apps import apps

from cluster.database.statements import in_one_trip

COLUMNS = """
SELECT name, attname, attnotnull AND NOT atthasdef AND attidentity = ''
FROM unnest(%(tables)s::text[]) name
JOIN pg_attribute ON attrelid = to_regclass(name) AND attnum > 0 AND NOT attisdropped
"""


def schema_mismatch() -> str:
    """A newer version may add tables, and columns that this one can leave out. Nothing else."""
    models = [m for app in ("jobs", "cluster") for m in apps.get_app_config(app).get_models()]
    known = {(m._meta.db_table, field.column) for m in models for field in m._meta.concrete_fields}
    [rows] = in_one_trip([COLUMNS], {"tables": [model._meta.db_table for model in models]})
    found = {(table, column): is_required for table, column, is_required in rows}
    faults = [f"{table}.{column} is gone" for table, column in known - found.keys()]
    faults += [
        f"{t}.{c} is new" for (t, c), needed in found.items() if needed and (t, c) not in known
    ]
    return f"it can't work with this schema ({min(faults)}): upgrade it" if faults else ""
