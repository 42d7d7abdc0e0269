"""A run's inputs or outputs, as they are stored: JSON, encrypted if they may be confidential."""

import json
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from jobs.actions.output import masked_json
from jobs.exceptions import Refusal
from jobs.models.secret import cipher, outputs_key

Key = Callable[[], str]  # It is asked for only if it is needed.


class Values(NamedTuple):
    values: dict[str, Any]
    is_sealed: bool = False
    # Those that the values hold. They travel with them, so that whoever gets them can mask them.
    secrets: tuple[str, ...] = ()

    @classmethod
    def given(
        cls, values: dict[str, Any], secrets: Collection[str], *, seals: bool, is_admins: bool
    ) -> "Values":
        """By a run that knew these secrets. Only a job that is an admin's may hand one on.

        An editor's job could otherwise send elsewhere what a connection or a leader let it see.
        """
        if (masked := masked_json(values, secrets)) == values or not is_admins:
            return cls(masked, seals)
        return cls(values, True, tuple(secrets))

    @classmethod
    def taken_from(cls, sources: Iterable["Values"], values: dict[str, Any]) -> "Values":
        sealed = [source for source in sources if source.is_sealed]
        return cls(values, bool(sealed), tuple({s for each in sealed for s in each.secrets}))

    def masked(self) -> dict[str, Any]:
        shown: dict[str, Any] = masked_json(self.values, self.secrets)
        return shown

    def packed(self, key: Key = outputs_key) -> str:
        """In ASCII, which any database stores."""
        if not self.is_sealed:
            return json.dumps(self.values, separators=(",", ":"))
        return cipher(key()).encrypt(json.dumps([self.values, self.secrets]).encode()).decode()

    @classmethod
    def unpacked(cls, text: str | None, key: Key = outputs_key) -> "Values":
        if not is_sealed(text):
            return cls(json.loads(text) if text else {})
        from cryptography.fernet import InvalidToken

        try:
            values, secrets = json.loads(cipher(key()).decrypt(text or ""))
        except InvalidToken:
            raise Refusal("the values were stored under a key that has been lost") from None
        return cls(values, True, tuple(secrets))


def is_sealed(packed: str | None) -> bool:
    return packed is not None and packed[:1] not in ("", "{")
