"""Many alerts as one short message."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC

from jobs.alerts.fields import as_data, link_to
from jobs.models import Alert, Message
from jobs.models.alert import Kind, kind_in_words

MOST_LINES = 10
LONGEST_ALERT_LINE = 300
# Apprise escapes markup for each service, but a chat finds these in plain text too.
MENTION = re.compile(r"@(?=(everyone|here|channel|all|room)\b)|(?<=<)@", re.IGNORECASE)
MESSAGE_TONES: dict[str, str] = {
    Kind.RECOVERED: "success",
    Kind.RUNNING_FOR: "warning",
    Kind.TAKEOVER: "warning",
}


def compose(alerts: Sequence[Alert]) -> Message:
    """An unsaved message, with the worst of them in the order in which they happened."""
    rank = {kind: position for position, kind in enumerate(Kind.values)}
    ranked = sorted(alerts, key=lambda alert: (rank.get(alert.kind, len(rank)), alert.at))
    lines = [_line(alert) for alert in sorted(ranked[:MOST_LINES], key=lambda alert: alert.at)]
    if others := ranked[MOST_LINES:]:
        lines.append(f"And {_summary(others)}.")
    worst = ranked[0].kind
    title = f"{ranked[0].subject}: {kind_in_words(worst)}" if len(alerts) == 1 else _summary(ranked)
    return Message(
        title=f"Tickwell: {plain(title)}",
        body="\n".join(lines),
        tone=MESSAGE_TONES.get(worst, "failure"),
        alerts=as_data(ranked),
    )


def plain(text: str) -> str:
    """A text as one bounded line, which can't fake another alert or mention a whole chat room."""
    line = "".join(c if c.isprintable() else " " for c in text[: LONGEST_ALERT_LINE + 1])
    if len(line) > LONGEST_ALERT_LINE:
        line = f"{line[:LONGEST_ALERT_LINE]}…"
    return MENTION.sub("@\N{ZERO WIDTH SPACE}", line)


def _summary(alerts: Sequence[Alert]) -> str:
    counts = Counter[str]()
    for alert in alerts:
        counts[alert.kind] += alert.times
    return ", ".join(f"{count:,} {kind_in_words(kind)}" for kind, count in counts.items())


def _line(alert: Alert) -> str:
    notes = [f"{alert.times:,} times; the last is shown"] if alert.times > 1 else []
    if alert.run_id:
        notes.append(link_to(alert) or f"run {alert.run_id}")
    line = f"{alert.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC {plain(str(alert))}"
    return f"{line} ({', '.join(notes)})" if notes else line
