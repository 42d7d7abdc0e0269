"""A person, or a source of faults, that does one thing after another."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from benchmarks.faults.cluster import Cluster

# It gives False if it found nothing to act on, and is then not counted.
Action = Callable[["Actor"], bool | None]


class Role(NamedTuple):
    subject: str  # The node or group that it acts on, or else just a name.
    actions: dict[Action, int]  # With how often each comes in a round.
    rest: float  # The mean seconds between actions.


class Actor:
    def __init__(self, cluster: Cluster, role: Role, seed: int) -> None:
        self.cluster, self.api, self.log = cluster, cluster.api, cluster.log
        self._role, self.subject = role, role.subject
        self._draws = Random(f"{seed} {role.subject}")
        self.chance = Random(self._draws.random())
        self._pending: list[tuple[float, str, Callable[[], object]]] = []

    def act_until(self, enough: threading.Event, count: Callable[[str], None]) -> None:
        actions = self._in_rounds()
        while not enough.wait(self._draws.uniform(0, 2 * self._role.rest)):
            self._do_pending(time.monotonic(), count)
            action = next(actions)
            # How much an action draws depends on timing, and must not shift the ones after it.
            self.chance = Random(self._draws.random())
            self._do(action.__name__.replace("_", " "), lambda act=action: act(self), count)
        self._do_pending(float("inf"), count)

    def later(self, seconds: float, name: str, action: Callable[[], object]) -> None:
        """Do this between other actions, after that long or when the trial ends."""
        self._pending.append((time.monotonic() + seconds, name, action))

    def wait_leases(self, least: float, most: float) -> None:
        time.sleep(self.chance.uniform(least, most) * self.cluster.lease)

    def saw(self, violation: str) -> None:
        self.log.add(("violation", self.subject), violation)

    def _in_rounds(self) -> Iterator[Action]:
        """Each round is shuffled, so that even a short trial has its share of the rare ones."""
        every = list(Counter(self._role.actions).elements())
        while True:
            yield from self._draws.sample(every, len(every))

    def _do_pending(self, now: float, count: Callable[[str], None]) -> None:
        while due := [each for each in self._pending if each[0] <= now]:
            self._pending.remove(due[0])
            self._do(*due[0][1:], count)

    def _do(self, name: str, action: Callable[[], object], count: Callable[[str], None]) -> None:
        with self.log.during(("action", self.subject), name):
            if action() is not False:
                count(name)
