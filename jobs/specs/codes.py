"""Lists of HTTP statuses, exit codes and kinds of failure, as in `expect` and `retry_on`."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from jobs.exceptions import suggestion

KINDS_OF_FAILURE = ("failed", "timed_out", "unreachable", "lost")


def _read(value: object, lowest: int, words: Sequence[str], advice: str) -> int | str:
    text = str(value).strip().lower() if isinstance(value, int | str) else ""
    if re.fullmatch(r"[0-9]{1,3}", text) and lowest <= int(text) <= 599:
        return int(text)
    if re.fullmatch(r"[1-5]xx", text) or text in words:
        return text
    raise ValueError(f"{value!r} is not {advice}{suggestion(text, words)}")


def _one_is_a_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _status(value: object) -> int | str:
    return _read(value, 100, (), "a status such as 200, or a class such as 2xx")


def _failure(value: object) -> int | str:
    advice = f"an exit code, a status such as 429 or 5xx, or one of {', '.join(KINDS_OF_FAILURE)}"
    return _read(value, 1, KINDS_OF_FAILURE, advice)


_NUMBER_OR_WORD = WithJsonSchema({"type": ["integer", "string"]})

Status = Annotated[int | str, PlainValidator(_status), _NUMBER_OR_WORD]
FailureCode = Annotated[int | str, PlainValidator(_failure), _NUMBER_OR_WORD]
Statuses = Annotated[list[Status], Field(max_length=100), BeforeValidator(_one_is_a_list)]
FailureCodes = Annotated[list[FailureCode], Field(max_length=100), BeforeValidator(_one_is_a_list)]


def includes(codes: Sequence[int | str], code: int | None) -> bool:
    return code is not None and (code in codes or f"{code // 100}xx" in codes)
