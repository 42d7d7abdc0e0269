"""A run's place in a trace, as a W3C `traceparent`.

The ids are derived from the run's slot and attempt, and from the span that it continues, which is
the run's `traceparent` column. So the node that carries a run out can give its action the span's
id, and the leader can make that span from the history later (`cluster/monitoring/traces/`), with
nothing passing between the two. A workflow's children continue the workflow's span.

OpenTelemetry is imported only once tracing is turned on.
"""

import re
from collections.abc import Callable
from hashlib import blake2b

TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
LENGTH = 55
TRACE_ID, SPAN_ID, FLAGS = slice(3, 35), slice(36, 52), slice(53, 55)
SAMPLED, RANDOM_ID = 1, 2  # The flags.


def received(header: object) -> str | None:
    """None if it is not valid: the standard then has a new trace begin, and the request go on."""
    if isinstance(header, bytes):
        header = header.decode("latin-1")
    if not isinstance(header, str):
        return None
    text = header.strip()
    if re.match(r"(?!00|ff)[0-9a-f]{2}-.{52}(-|$)", text):  # A later version may only add fields.
        text = f"00{text[2:LENGTH]}"
    return text if TRACEPARENT.fullmatch(text) else None


def is_sampled(traceparent: str) -> bool:
    return bool(int(traceparent[FLAGS], 16) & SAMPLED)


class Tracer:
    """`is_on` is all that a run looks at while tracing is off."""

    is_on = False
    _samples: Callable[[str, str | None], bool]

    def turn_on(self) -> None:
        from jobs.tracing.sampling import configured_sampler

        self._samples, self.is_on = configured_sampler(), True

    def span_of(self, slot: str, attempt: int, parent: str | None) -> str:
        digest = blake2b(f"{slot} {attempt}".encode(), digest_size=24).hexdigest()
        trace_id = parent[TRACE_ID] if parent else digest[:32]
        kept = int(parent[FLAGS], 16) & RANDOM_ID if parent else 0
        return f"00-{trace_id}-{digest[32:]}-{kept | SAMPLED * self._samples(trace_id, parent):02x}"


tracer = Tracer()
