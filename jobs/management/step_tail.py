"""Watch a workflow from a terminal: a line as each step starts and ends."""

import time
from typing import Any

from jobs.management.api import Api
from jobs.management.terminal import printable, remark, short_item

COUNT_SECONDS = 1  # Between two lines that only count items.


class StepTail:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._told: dict[str, str] = {}
        self._counted_at = 0.0

    def show_news(self, run: dict[str, Any]) -> None:
        may_count = time.monotonic() > self._counted_at + COUNT_SECONDS
        for step in run["steps"]:
            name = step["name"]
            if step["state"] == "waiting" or self._told.get(name) == "ended":
                continue
            if step["state"] == "running" and name in self._told and not may_count:
                continue
            news = self._api.get("runs", run["id"], "step", name=name)
            _print_output(name, news["output"])
            for item in news["items"]:
                label = f"{name}[{short_item(item['item'])}]"
                _print_output(label, item["output"])
                if item["failure"]:
                    remark(f"{label}: {item['failure']}")
            if news["has_more_items"]:
                remark(f"To list all the items: tickwell runs --parent {run['id']}")
            if news["sentence"] != self._told.get(name):
                remark(f"{name or 'Items'}: {news['sentence']}")
            self._told[name] = news["sentence"] if news["state"] == "running" else "ended"
        self._counted_at = time.monotonic() if may_count else self._counted_at


def _print_output(label: str, output: str) -> None:
    for text in output.splitlines():
        print(printable(f"{label} | {text}"), flush=True)
