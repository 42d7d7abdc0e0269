"""Makes each message count once, though the broker may deliver it again.

A batch commits together with a receipt for each message, and is acknowledged after that.

- A message with an id is a repeat if it has a receipt.
- One without may be the twin of an earlier message, and the broker's "redelivered" is also set on
  those that a dead node had only fetched. So it is a repeat only if it is redelivered and matches
  a receipt that is in doubt, and each such receipt answers for one message.
- A new reader puts the last batch in doubt unless the bookmark, which the broker stores in one
  transaction with the acknowledgement, has its number.
- The bookmark is transient. If it is gone, the broker has restarted and may have forgotten recent
  acknowledgements, so one receipt of each recent content is in doubt too.
- A new reader also takes the next batch number. An old one that wakes up can then commit nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.db.models import Max
from django.db.models.functions import Now

from cluster.consumer.models import DeadLetter, Inbox, Receipt
from cluster.consumer.orders import carry_out
from cluster.consumer.reading import Delivery, read
from cluster.database.statements import brief_transaction
from jobs.actions.output import Output
from jobs.engine.sql import database_now, insert_each

RECENT = timedelta(seconds=10)  # The broker writes acknowledgements to disk well within this.
EXCERPT_BYTES = 4000


class Overtaken(Exception):
    """Another node has become the queue's reader."""


class Ledger:
    def __init__(self, queue: str, reader: str, bookmark: int | None) -> None:
        with brief_transaction():
            inbox, _ = Inbox.objects.select_for_update().get_or_create(queue=queue)
            _raise_doubts(inbox, bookmark)
            inbox.batch = inbox.acknowledged = inbox.batch + 1
            inbox.reader, inbox.seen_at = reader, database_now()
            inbox.save()
        self.queue, self.inbox_id, self.batch = queue, inbox.pk, inbox.batch
        self.acknowledged, self.has_doubts = inbox.batch, True

    def enter(self, deliveries: Sequence[Delivery]) -> set[int]:
        """Commit a batch; the tags of those that belong in the dead-letter queue.

        It must not hold two copies of a message with an id: the second needs the first's receipt.
        """
        orders = {one.tag: read(self.queue, one) for one in deliveries}
        with brief_transaction():
            self.note(batch=self.batch + 1)
            repeats = self._repeats(deliveries)
            refusals = dict(
                carry_out({t: order for t, order in orders.items() if t not in repeats})
            )
            refused = {*refusals, *(tag for tag, was_refused in repeats.items() if was_refused)}
            now = database_now()
            insert_each([
                Receipt(
                    inbox_id=self.inbox_id,
                    batch=self.batch + 1,
                    digest=one.digest,
                    has_id=bool(one.message_id),
                    refused=one.tag in refused,
                    at=now,
                )
                for one in deliveries
            ])  # fmt: skip
            bad = [one for one in deliveries if one.tag in refusals]
            insert_each([self._dead_letter(one, refusals[one.tag]) for one in bad])
        self.batch += 1
        if not deliveries[-1].is_repeat:  # Redeliveries come first, so there are no more.
            self.lift_doubts()
        return refused

    def note(self, **facts: object) -> None:
        mine = Inbox.objects.filter(pk=self.inbox_id, batch=self.batch)
        if self.acknowledged == self.batch:  # Or the time still says where that batch is found.
            facts["seen_at"] = Now()
        if not mine.update(acknowledged=self.acknowledged, **facts):
            raise Overtaken(f"another node has taken over the queue {self.queue}")

    def lift_doubts(self) -> None:
        if self.has_doubts:
            with brief_transaction():
                self.note()
                Receipt.objects.filter(inbox=self.inbox_id, in_doubt=True).update(in_doubt=False)
            self.has_doubts = False

    def _repeats(self, deliveries: Sequence[Delivery]) -> dict[int, bool]:
        """By tag, whether each was refused the first time."""
        suspects = [one for one in deliveries if one.message_id or one.is_repeat]
        known = Receipt.objects.filter(inbox=self.inbox_id, digest__in={s.digest for s in suspects})
        doubts: dict[UUID, list[tuple[int, bool]]] = defaultdict(list)
        taken, answered, repeats = set(), [], {}
        rows = known.exclude(has_id=False, in_doubt=False)
        for pk, digest, refused, in_doubt in sorted(
            rows.values_list("pk", "digest", "refused", "in_doubt"), reverse=True
        ):
            if in_doubt:
                doubts[digest].append((pk, refused))
            if not refused:  # One that was refused may be sent again, once the cause is mended.
                taken.add(digest)
        for one in suspects:
            if one.is_repeat and doubts[one.digest]:
                pk, repeats[one.tag] = doubts[one.digest].pop()
                answered.append(pk)
            elif one.message_id and one.digest in taken:
                repeats[one.tag] = False
        Receipt.objects.filter(pk__in=answered).delete()
        return repeats

    def _dead_letter(self, delivery: Delivery, cause: Exception) -> DeadLetter:
        storable, excerpt = Output().masked, Output()
        excerpt.write(delivery.body[:EXCERPT_BYTES])
        return DeadLetter(
            queue=self.queue,
            exchange=storable(str(delivery.exchange)),
            message_id=storable(str(delivery.message_id or "")),
            cause=storable(str(cause)),
            body=excerpt.text(),
        )


def _raise_doubts(inbox: Inbox, bookmark: int | None) -> None:
    recent = Receipt.objects.filter(inbox=inbox, at__gte=inbox.seen_at - RECENT)
    if inbox.batch not in (bookmark, inbox.acknowledged):
        recent.filter(batch=inbox.batch).update(in_doubt=True)
    if bookmark is None:
        latest = recent.values("digest").annotate(last=Max("pk")).values("last")
        Receipt.objects.filter(pk__in=latest).update(in_doubt=True)
