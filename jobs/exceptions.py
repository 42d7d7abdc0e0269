"""How an operation says no. Each interface shows these in its own way, never as a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, NamedTuple

from jobs.specs.wording import in_plain_words

if TYPE_CHECKING:  # A remote command loads this file, and does without pydantic.
    from pydantic import ValidationError

Place = tuple[str | int, ...]


class Problem(NamedTuple):
    """What is wrong and where, as keys and positions into the input: ("triggers", 0, "cron")."""

    place: Place
    message: str

    def __str__(self) -> str:
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in self.place).lstrip(".")
        return f"{path}: {self.message}" if path else self.message


class Refusal(Exception):
    """Nothing was changed, for a reason that the person can act on."""


class Forbidden(Refusal):
    """The actor's grants do not cover it."""


class NotFound(Refusal):
    """What it names does not exist."""


class Conflict(Refusal):
    """What it names is no longer in a state that allows it."""


class Unreadable(Refusal, ValueError):
    """It needs a stored definition that this version can't parse, such as a later version's."""


class Invalid(Refusal):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def of(cls, error: "ValidationError") -> "Invalid":
        """pydantic ends the place of a bad key with `[key]`, which nobody wrote."""
        return cls(
            Problem(tuple(step for step in each["loc"] if step != "[key]"), in_plain_words(each))
            for each in error.errors(include_url=False)
        )


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt word, or nothing if no known word is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def as_sentence(message: str) -> str:
    """With a full stop, unless it ends in a `suggestion`."""
    return message if message.endswith("?") else f"{message}."
