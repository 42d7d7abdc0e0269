"""What a run printed or was answered, in bounded memory and with its secrets masked."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

from jobs.actions.masking import Masker
from jobs.specs.credentials import parts_of_secret

HEAD_BYTES = 16 * 1024
TAIL_BYTES = 48 * 1024  # The end is where the error is.
LONGEST_LINE = 1000
SECRET_MASK = "***"
BATCH_BYTES = 64 * 1024  # Masking has a cost for each call, so small writes are gathered.


@lru_cache(maxsize=256)
def _masker_for(secrets: frozenset[str]) -> Masker:
    return Masker((part for secret in secrets for part in parts_of_secret(secret)), SECRET_MASK)


def masked_json(value: Any, secrets: Collection[str]) -> Any:
    """A copy in which each text, key or number that holds one of the secrets is masked."""
    if not secrets:
        return value
    masker = _masker_for(frozenset(secrets))

    def masked(part: Any) -> Any:
        if isinstance(part, dict):
            return {masked(key): masked(item) for key, item in part.items()}
        if isinstance(part, list):
            return [*map(masked, part)]
        text = str(part).encode(errors="replace")
        shown = masker.masked(text)
        return part if shown == text else shown.decode(errors="replace")

    return masked(value)


class Output:
    __slots__ = ("_cut", "_kept", "_masker", "_unmasked", "secrets", "size")

    def __init__(self, secrets: Collection[str] = ()) -> None:
        self._kept, self._unmasked = bytearray(), bytearray()
        self.secrets, self.size, self._cut = secrets, 0, 0
        self._masker = _masker_for(frozenset(secrets)) if secrets else None

    def write(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        if masker := self._masker:  # Before the cut, which could otherwise leave half of a secret.
            self._unmasked += data
            if (end := len(self._unmasked) - masker.reach) < max(BATCH_BYTES, masker.reach):
                return
            data, self._unmasked[:] = masker.split(bytes(self._unmasked), end)
        self._kept += data
        if self.size > HEAD_BYTES or masker:
            self._cut += _cut_middle(self._kept)

    def text(self, is_complete: bool = True) -> str:
        kept, cut = self._kept, self._cut
        if self._masker and self._unmasked:
            mask = self._masker.masked if is_complete else self._masker.masked_so_far
            kept = kept + mask(bytes(self._unmasked))
            cut += _cut_middle(kept)
        if cut:
            kept = kept[:HEAD_BYTES] + f"\n[… {cut:,} bytes cut …]\n".encode() + kept[HEAD_BYTES:]
        return _storable(kept)

    def masked(self, text: str) -> str:
        """Any other text about the run, made as safe to store as its output."""
        if not self._masker and text.isprintable():
            return text[:LONGEST_LINE]
        data = text.encode(errors="replace")
        return _storable(self._masker.masked(data) if self._masker and data else data)[
            :LONGEST_LINE
        ]


def _cut_middle(data: bytearray) -> int:
    """Leaves only its head and its tail, and returns how much that took out."""
    if (excess := len(data) - HEAD_BYTES - TAIL_BYTES) <= 0:
        return 0
    del data[HEAD_BYTES:-TAIL_BYTES]
    return excess


def _storable(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "replace").replace("\0", "\ufffd")  # PostgreSQL's text has no NUL.
