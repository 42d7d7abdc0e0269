"""Finds secrets in bytes, however a program has escaped or encoded them.

Programs differ in which characters they escape and how, but all leave letters and digits alone.
So a secret is a row of pieces: runs of letters and digits, which must be there as they are, and
single other characters, each of which may have any of its spellings. The search looks for the
longest run, at the speed of memory, and checks the other pieces only where that is found.

Base64 and hex change every character, so a secret's encodings are searched for in the same way.
"""

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from jobs.actions.escapes import spellings_of

Span = tuple[int, int]

PIECE = re.compile(r"([A-Za-z0-9]+)|(.)", re.DOTALL)
RARE_LENGTH = 6  # So many bytes of a secret are seldom in other text.
SHORTEST_ENCODED = 4  # The encoding of fewer bytes would turn up by chance.
# An encoded secret shares its first and last character with the bytes around it, so the rest of
# the word is masked too, up to this far on each side.
WORD_REACH = 64
WORD_END = re.compile(rb"[A-Za-z0-9+/_-]{0,%d}={0,2}" % WORD_REACH)
WORD_START = re.compile(rb"[A-Za-z0-9+/_-]*")
BLOCK = 4  # The bytes of the C type "I".
MANY_PATTERNS = 40  # One pass over the blocks of some data costs about so many searches of it.


class _Piece:
    def __init__(self, *spellings: bytes) -> None:
        self.spellings, self.most_bytes = spellings, max(map(len, spellings))
        self.by_first_byte: dict[bytes, list[bytes]] = {}
        for one in spellings:
            self.by_first_byte.setdefault(one[:1], []).append(one)

    @cached_property
    def opening(self) -> re.Pattern[bytes]:
        return re.compile(b"[%s]" % re.escape(b"".join(self.by_first_byte)))

    def possible_at(self, data: bytes | bytearray, at: int) -> Iterable[bytes]:
        return self.by_first_byte.get(bytes(data[at : at + 1]), ())

    def ends_from(self, data: bytes | bytearray, starts: set[int]) -> set[int]:
        return {
            at + len(one)
            for at in starts
            for one in self.possible_at(data, at)
            if data.startswith(one, at)
        }

    def starts_before(self, data: bytearray, ends: set[int]) -> set[int]:
        return {at - len(one) for at in ends for one in self.spellings if data.endswith(one, 0, at)}

    def is_cut_short(self, data: bytes, at: int) -> bool:
        left = len(data) - at
        possible = self.possible_at(data, at)
        return not left or any(left < len(one) and one.startswith(data[at:]) for one in possible)


@lru_cache(maxsize=4096)
def _character(character: str) -> _Piece:
    return _Piece(*spellings_of(character))


class _Pattern:
    """One text, in any mix of its characters' spellings."""

    def __init__(self, text: str) -> None:
        found = PIECE.findall(text)
        self._pieces = [_Piece(run.encode()) if run else _character(other) for run, other in found]
        self._anchor = max(range(len(found)), key=lambda index: len(found[index][0]))
        self._longest_run = found[self._anchor][0].encode()
        self._is_one_line = "\n" not in text
        self.most_bytes = sum(piece.most_bytes for piece in self._pieces)

    @cached_property
    def blocks(self) -> set[int]:
        """Data that has this text has one of these `_blocks_of`. Empty if its runs are short."""
        run = self._longest_run[: 2 * BLOCK - 1]
        shifts = range(BLOCK) if len(run) == 2 * BLOCK - 1 else ()
        return {_blocks_of(run[shift:])[0] for shift in shifts}

    @cached_property
    def _likely(self) -> re.Pattern[bytes]:
        """Matches from the longest run on, just far enough to be rare. All would compile slowly."""
        if len(self._longest_run) >= RARE_LENGTH:
            return re.compile(self._longest_run[:32])
        pieces = (piece.spellings for piece in self._pieces[self._anchor :][:RARE_LENGTH])
        return re.compile(b"".join(b"(?:%s)" % b"|".join(map(re.escape, one)) for one in pieces))

    def take_from(self, data: bytearray) -> Iterator[Span]:
        """Where it is. Each place is blanked, so that a shorter secret isn't found within it."""
        at = data.find(self._longest_run)
        while at >= 0 and (likely := self._likely.search(data, at)):
            at = likely.start() + 1
            if span := self._around(data, likely.start()):
                start, at = span
                data[start:at] = bytes(at - start)
                yield span

    def _around(self, data: bytearray, anchor_at: int) -> Span | None:
        """Sets of positions, as one spelling may begin like another: `%` and `%25`."""
        starts = ends = {anchor_at}
        for index in range(self._anchor, len(self._pieces)):
            if not (ends := self._pieces[index].ends_from(data, ends)):
                return None
        for index in reversed(range(self._anchor)):
            if not (starts := self._pieces[index].starts_before(data, starts)):
                return None
        return min(starts), max(ends)

    def begins_at_end_of(self, data: bytes) -> int:
        """The first position from which the data may be this text cut short, or else its end."""
        last_line = data.rfind(b"\n") + 1 if self._is_one_line else 0
        near = self._pieces[0].opening.finditer(data, max(last_line, len(data) - self.most_bytes))
        return next((at.start() for at in near if self._runs_out(data, at.start())), len(data))

    def _runs_out(self, data: bytes, start: int) -> bool:
        places = {start}
        for piece in self._pieces:
            if any(piece.is_cut_short(data, at) for at in places):
                return True
            if not (places := piece.ends_from(data, places)):
                break
        return False


def _encodings(secret: str) -> Iterator[str]:
    """Base64 takes three bytes at a time, so it has a form for each place in such a group."""
    if len(data := secret.encode()) < SHORTEST_ENCODED:
        return
    yield from (data.hex(), data.hex().upper())
    for before, shared in enumerate((0, 2, 3)):
        end = (before + len(data)) * 4 // 3
        for encode in (b64encode, urlsafe_b64encode):
            yield encode(bytes(before) + data)[shared:end].decode()


class _Unwrapped:
    """Data without its line breaks, since encoders wrap their lines. `\\n` is one in JSON."""

    def __init__(self, data: bytes) -> None:
        self._broken = data.replace(b"\\n", b"\n\n")
        self.data = self._broken.replace(b"\n", b"").replace(b"\r", b"")

    @cached_property
    def places(self) -> list[int]:
        """Where each of its bytes was."""
        return [at for at, byte in enumerate(self._broken) if byte not in b"\r\n"]


def _longest_first(texts: Iterable[str]) -> list[_Pattern]:
    return [*map(_Pattern, sorted(set(texts), key=lambda text: (-len(text), text)))]


def _blocks_of(data: bytes) -> memoryview:
    """It, cut into blocks that are read as numbers. A shorter rest is left out."""
    return memoryview(data)[: len(data) - len(data) % BLOCK].cast("I")


def _possible_in(data: bytes, patterns: list[_Pattern]) -> list[_Pattern]:
    """Each line of a secret has its patterns, and searching for thousands in turn is slow."""
    if len(patterns) < MANY_PATTERNS:
        return patterns
    blocks = set(_blocks_of(data))
    return [one for one in patterns if not one.blocks or not blocks.isdisjoint(one.blocks)]


class Masker:
    def __init__(self, secrets: Iterable[str], mask: str) -> None:
        # A part that was read out of JSON may hold a lone surrogate, which has no UTF-8.
        texts = [
            secret.strip().encode(errors="replace").decode() for secret in secrets if secret.strip()
        ]
        self._plain = _longest_first(texts)
        self._encoded = _longest_first(one for text in texts for one in _encodings(text))
        self._mask = mask.encode()
        # The most that one secret can take up. Twice over leaves room for wrapped lines.
        self.reach = 2 * max((one.most_bytes for one in self._plain + self._encoded), default=0)

    def masked(self, data: bytes) -> bytes:
        return self.split(data, len(data))[0]

    def masked_so_far(self, data: bytes) -> bytes:
        """Without an end that may be the start of a secret, whose rest has yet to come."""
        starts = [pattern.begins_at_end_of(data) for pattern in self._plain]
        lines = _Unwrapped(data)
        at = min((one.begins_at_end_of(lines.data) for one in self._encoded), default=len(data))
        # A character or two would match by chance, and hold back the end of many a line.
        if len(lines.data) - at >= SHORTEST_ENCODED:
            starts.append(_whole_word(data, lines.places[at], len(data))[0])
        return self.split(data, min(starts, default=len(data)))[0]

    def split(self, data: bytes, end: int) -> tuple[bytes, bytes]:
        """What is before `end`, masked, and the rest. A secret across `end` goes with the rest."""
        spans = sorted(self._spans(data))
        end = next((start for start, stop in spans if start < end < stop), end)
        parts: list[bytes] = []
        done = 0
        for start, stop in spans:
            if done <= start < end:
                parts += (data[done:start], self._mask)
            if start < end:
                done = max(done, stop)
        return b"".join([*parts, data[done:end]]), data[end:]

    def _spans(self, data: bytes) -> Iterator[Span]:
        left = bytearray(data)
        for pattern in _possible_in(data, self._plain):
            yield from pattern.take_from(left)
        lines = _Unwrapped(data)
        left = bytearray(lines.data)
        for pattern in _possible_in(lines.data, self._encoded):
            for start, end in pattern.take_from(left):
                yield _whole_word(data, lines.places[start], lines.places[end - 1] + 1)


def _whole_word(data: bytes, start: int, end: int) -> Span:
    before = WORD_START.match(data[max(0, start - WORD_REACH) : start][::-1])
    after = WORD_END.match(data, end)
    assert before
    assert after
    return start - before.end(), after.end()
