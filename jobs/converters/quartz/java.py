"""Java's serialised objects as inert records. They are parsed: no class is ever loaded or run."""

from datetime import UTC, datetime, timedelta
from io import BytesIO
from typing import Any

import javaproperties
from javaobj.v2.beans import JavaInstance, JavaString
from javaobj.v2.core import JavaStreamParser

MAGIC = b"\xac\xed"
LARGEST_BLOB = 1024 * 1024
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
BOXES = {f"java.lang.{name}" for name in ("Boolean", "Byte", "Short", "Integer", "Long", "Double")}


def instant(milliseconds: int) -> datetime:
    return EPOCH + timedelta(milliseconds=milliseconds)


def parse(blob: bytes) -> Any:
    if len(blob) > LARGEST_BLOB:
        raise ValueError(f"it is larger than {LARGEST_BLOB >> 20} MB")
    try:
        [record] = JavaStreamParser(BytesIO(blob), []).run()
    except Exception as error:  # The parser has no error class of its own.
        raise ValueError("it is not a readable Java object") from error
    return record


def class_of(record: Any) -> str:
    return str(getattr(getattr(record, "classdesc", None), "name", type(record).__name__))


def written_by(record: Any, java_class: str) -> list[Any]:
    """What that class's writeObject added after its fields, such as a collection's items."""
    if isinstance(record, JavaInstance):
        for owner, items in record.annotations.items():
            if owner.name == java_class:
                return list(items)
    raise ValueError(f"it holds a {class_of(record)} in place of a {java_class}")


def job_data(blob: bytes | None) -> tuple[dict[str, Any], list[str]]:
    """A JobDataMap's plain values, and what is wrong with each of the others."""
    if not blob:
        return {}, []
    try:
        if not blob.startswith(MAGIC):  # With useProperties.
            if b"\0" in blob or blob.startswith(b"{"):
                raise ValueError("it is in none of Java's formats")
            return javaproperties.loads(blob), []
        record = parse(blob)
        items = written_by(getattr(record, "map", record), "java.util.HashMap")[1:]
    except ValueError as error:
        return {}, [f"its data can't be read: {error}"]
    values, faults = {}, []
    for key, value in zip(items[::2], items[1::2], strict=False):
        if not isinstance(key, JavaString):
            faults.append(f"its data has a {class_of(key)} for a key")
        elif value is None or isinstance(value, JavaString) or class_of(value) in BOXES:
            values[key.value] = getattr(value, "value", None)
        else:
            faults.append(f"its data {key.value!r} is a {class_of(value)}, which only Java can use")
    return values, faults
