"""A fixed time after the previous run ends."""

from pydantic import Field

from jobs.schedules.durations import SecondOrMore, duration_in_words
from jobs.schedules.triggers.base import TriggerSpec


class DelayTrigger(TriggerSpec):
    kind = "delay"

    delay: SecondOrMore = Field(description="How long to wait after each run ends, such as 30s.")

    def _when(self) -> str:
        return f"{duration_in_words(self.delay)} after the previous run ends"
