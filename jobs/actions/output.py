"""What a run printed or was answered, in bounded memory."""

HEAD_BYTES = 16 * 1024
TAIL_BYTES = 48 * 1024  # The end is where the error is.


def storable(text: str) -> str:
    """PostgreSQL's text holds neither NUL nor half of a surrogate pair."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


class Output:
    __slots__ = ("_kept", "size")

    def __init__(self) -> None:
        self._kept = bytearray()
        self.size = 0

    def write(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        self._kept += data
        if len(self._kept) > HEAD_BYTES + TAIL_BYTES:
            del self._kept[HEAD_BYTES:-TAIL_BYTES]

    def text(self) -> str:
        kept = self._kept
        if cut := self.size - len(kept):
            kept = kept[:HEAD_BYTES] + f"\n[… {cut:,} bytes cut …]\n".encode() + kept[HEAD_BYTES:]
        return kept.decode(errors="replace").replace("\0", "\ufffd")
