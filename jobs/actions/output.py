"""What a run printed or was answered, in bounded memory and with its secrets masked."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

HEAD_BYTES = 16 * 1024
TAIL_BYTES = 48 * 1024  # The end is where the error is.
LONGEST_LINE = 1000
SECRET_MASK = b"***"
# Each line of a multi-line secret is masked too, unless it is as short and common as a brace.
SHORTEST_MASKED_LINE = 8


def _spellings(secret: str) -> Iterator[str]:
    yield from (secret, quote(secret, safe=""), repr(secret)[1:-1])
    yield from (json.dumps(secret, ensure_ascii=plain)[1:-1] for plain in (True, False))
    yield from (
        line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_MASKED_LINE
    )


class Output:
    __slots__ = ("_kept", "_pattern", "_secrets", "_undecided", "size")

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._kept = bytearray()
        self.size = 0
        self._undecided = b""
        self._secrets: list[bytes] = []
        self._pattern = None
        if secrets:
            spellings = {one.encode() for secret in secrets for one in _spellings(secret)}
            self._secrets = sorted(spellings, key=len, reverse=True)
            self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))

    def write(self, data: bytes | memoryview) -> None:
        if self._pattern:  # Before the cut, which could otherwise leave half of a secret.
            data = self._undecided + data
            end = self._decided_up_to(data)
            data, self._undecided = self._pattern.sub(SECRET_MASK, data[:end]), data[end:]
        self.size += len(data)
        self._kept += data
        if len(self._kept) > HEAD_BYTES + TAIL_BYTES:
            del self._kept[HEAD_BYTES:-TAIL_BYTES]

    def _decided_up_to(self, data: bytes) -> int:
        """How much can be masked now. The rest may be the start of a secret that is cut short."""
        assert self._pattern
        for start in range(max(0, len(data) - len(self._secrets[0]) + 1), len(data)):
            rest = data[start:]
            if any(len(rest) < len(one) and one.startswith(rest) for one in self._secrets):
                across = (m.start() for m in self._pattern.finditer(data) if m.end() > start)
                return min(start, next(across, start))
        return len(data)

    def text(self, is_complete: bool = True) -> str:
        kept = self._kept
        if cut := self.size - len(kept):
            kept = kept[:HEAD_BYTES] + f"\n[… {cut:,} bytes cut …]\n".encode() + kept[HEAD_BYTES:]
        if is_complete and self._pattern:
            kept = kept + self._pattern.sub(SECRET_MASK, self._undecided)
        return _storable(kept)

    def masked(self, text: str) -> str:
        """Any other text about the run, made as safe to store as its output."""
        data = text.encode(errors="replace")
        return _storable(self._pattern.sub(SECRET_MASK, data) if self._pattern else data)[
            :LONGEST_LINE
        ]


def _storable(data: bytes | bytearray) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")  # PostgreSQL's text has no NUL.
