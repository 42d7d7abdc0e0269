"""What a reply must be like for its call to succeed."""

from collections.abc import Iterator
from http.client import responses

from pydantic import ConfigDict, Field, JsonValue
from pydantic_core import from_json, to_json

from jobs.actions.attempt import Failure
from jobs.specs.codes import Statuses, includes
from jobs.specs.strict import Strict
from jobs.specs.values import Json

LARGEST_REPLY = 2**20


class Expectation(Strict):
    model_config = ConfigDict(json_schema_extra={"x-inline": True})

    status: Statuses = Field([], description="The statuses that are a success. Default: 2xx.")
    json_body: Json = Field(
        None, alias="json", description="JSON that the reply must contain. It may have more."
    )

    def check(self, status: int, body: bytes) -> None:
        if not includes(self.status or ["2xx"], status):
            raise Failure(f"HTTP {status} {responses.get(status, '')}".rstrip())
        if self.json_body is None:
            return
        if len(body) > LARGEST_REPLY:
            raise Failure("the reply is over 1 MiB, which is too large to compare with expect.json")
        try:
            reply = from_json(body.removeprefix(b"\xef\xbb\xbf"))
        except ValueError:
            raise Failure("the reply is not JSON") from None
        # Without what the reply had instead, so that such failures are grouped.
        for path, wanted in _lacks(reply, self.json_body):
            where = f"the reply's {'.'.join(path)}" if path else "the reply"
            verb = "does not contain" if isinstance(wanted, list | dict) else "is not"
            raise Failure(f"{where} {verb} {to_json(wanted).decode()}")


def _lacks(
    given: JsonValue, wanted: JsonValue, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], JsonValue]]:
    if isinstance(wanted, dict) and isinstance(given, dict):
        for key, value in wanted.items():
            yield from (
                _lacks(given[key], value, (*path, key)) if key in given else [((*path, key), value)]
            )
    elif isinstance(wanted, list) and isinstance(given, list):
        for item in wanted:
            if all(any(_lacks(candidate, item)) for candidate in given):
                yield path, [item]
    elif given != wanted or isinstance(given, bool) != isinstance(wanted, bool):
        yield path, wanted
