"""A log record as a line for people or as JSON. Either names the node that wrote it."""

import json
import logging
from datetime import UTC, datetime

FACTS = ("node", "run", "job", "attempt", "state")  # What a caller may pass as `extra`.


class TextFormatter(logging.Formatter):
    node = ""  # Set once by a node's parent process, and inherited by its forks.

    def format(self, record: logging.LogRecord) -> str:
        source = f"{self.node} {record.name}[{record.process}]".lstrip()
        return f"{_time(record)} {record.levelname:<7} {source} {super().format(record)}"


class JsonFormatter(TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        known = {"node": self.node} | vars(record)
        entry = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **{fact: known[fact] for fact in FACTS if known.get(fact)},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class RefusedHost(logging.Filter):
    """Django logs a traceback for a request to another host name, and names its own setting."""

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg = record.getMessage().replace(" ALLOWED_HOSTS", " TICKWELL_ALLOWED_HOSTS")
        record.args = record.exc_info = None
        return True


def _time(record: logging.LogRecord) -> str:
    instant = datetime.fromtimestamp(record.created, UTC)
    return instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")
