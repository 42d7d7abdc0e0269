"""Makes each message count once, though the broker may deliver it again.

A batch of messages is applied in one transaction, which also stores a receipt for each: a digest
of its content. The broker gets the acknowledgement after that. If a reader dies in between, the
next one is sent the same messages, and must recognise them.

- A message with an id is a repeat if it has a receipt.
- One without an id may be a second message with the same content, which must count. The broker's
  "redelivered" flag does not settle that, as it is also set on messages that a dead reader had
  only fetched. So a receipt is marked "in doubt" if the broker may have missed its acknowledgement.
  A message is a repeat if it is redelivered and matches such a receipt, which it then uses up.
- Batches are numbered. With each acknowledgement, in one transaction of the broker's, the reader
  publishes the batch's number to a queue of length one. That message is the bookmark. If it is
  behind the database's number, a new reader marks the last batch's receipts as in doubt.
- The bookmark is not kept on disk. If it is gone, the broker has restarted and may have forgotten
  recent acknowledgements, so the latest receipt of each recent content is in doubt too.
- A new reader also uses up a batch number. Every write of a reader requires the number to be the
  one that it last stored, so an earlier reader that wakes from a freeze can commit nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.db.models import Max
from django.db.models.functions import Now

from cluster.consumer.applying import apply
from cluster.consumer.formats import Delivery, parse
from cluster.consumer.models import DeadLetter, Inbox, Receipt
from cluster.database.statements import brief_transaction
from jobs.actions.output import Output
from jobs.engine.encoding import storable
from jobs.engine.sql import database_now, insert_each

RECENT = timedelta(seconds=10)  # The broker writes acknowledgements to disk well within this.
EXCERPT_BYTES = 4000


class ReaderReplaced(Exception):
    """Another node has become the queue's reader."""


class ReceiptLog:
    """A reader's side in the database. Making one takes the queue over from any earlier reader."""

    def __init__(self, queue: str, reader: str, bookmark: int | None) -> None:
        with brief_transaction():
            inbox, _ = Inbox.objects.select_for_update().get_or_create(queue=queue)
            _mark_doubts(inbox, bookmark)
            inbox.batch = inbox.acknowledged = inbox.batch + 1
            inbox.reader, inbox.seen_at = reader, database_now()
            inbox.save()
        self._queue, self._inbox_id, self._may_have_doubts = queue, inbox.pk, True
        self.batch = self.acknowledged = inbox.batch

    def commit(self, deliveries: Sequence[Delivery]) -> set[int]:
        """Apply a batch. Gives the tags of the messages that belong in the dead-letter queue.

        It must not hold two copies of a message with an id: the second needs the first's receipt.
        """
        parsed = {one.tag: parse(self._queue, one) for one in deliveries}
        with brief_transaction(verbatim=True):
            self._update_inbox(batch=self.batch + 1)
            repeats = self._repeats(deliveries)
            refusals = apply({tag: one for tag, one in parsed.items() if tag not in repeats})
            refused = {*refusals, *(tag for tag, was_refused in repeats.items() if was_refused)}
            now = database_now()
            insert_each([
                Receipt(
                    inbox_id=self._inbox_id,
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
        return refused

    def report(self, **lengths: int) -> None:
        with brief_transaction():
            self._update_inbox(**lengths)

    def clear_doubts(self) -> None:
        """For when the broker has redelivered all that it is going to."""
        if self._may_have_doubts:
            with brief_transaction():
                self._update_inbox()
                Receipt.objects.filter(inbox=self._inbox_id, in_doubt=True).update(in_doubt=False)
            self._may_have_doubts = False

    def _update_inbox(self, **columns: object) -> None:
        still_ours = Inbox.objects.filter(pk=self._inbox_id, batch=self.batch)
        # The next reader looks for an unacknowledged batch's receipts around `seen_at`.
        if self.acknowledged == self.batch:
            columns["seen_at"] = Now()
        if not still_ours.update(acknowledged=self.acknowledged, **columns):
            raise ReaderReplaced(f"another node has taken over the queue {self._queue}")

    def _repeats(self, deliveries: Sequence[Delivery]) -> dict[int, bool]:
        """Those that have been dealt with before: by tag, whether each was refused then."""
        candidates = [one for one in deliveries if one.message_id or one.redelivered]
        receipts = Receipt.objects.filter(
            inbox=self._inbox_id, digest__in={one.digest for one in candidates}
        ).exclude(has_id=False, in_doubt=False)
        doubts: dict[UUID, list[tuple[int, bool]]] = defaultdict(list)
        applied, used_up, repeats = set(), [], {}
        for pk, digest, refused, in_doubt in sorted(
            receipts.values_list("pk", "digest", "refused", "in_doubt"), reverse=True
        ):
            if in_doubt:
                doubts[digest].append((pk, refused))
            if not refused:  # One that was refused may be sent again, once the cause is mended.
                applied.add(digest)
        for one in candidates:
            if one.redelivered and doubts[one.digest]:
                pk, repeats[one.tag] = doubts[one.digest].pop()
                used_up.append(pk)
            elif one.message_id and one.digest in applied:
                repeats[one.tag] = False
        Receipt.objects.filter(pk__in=used_up).delete()
        return repeats

    def _dead_letter(self, delivery: Delivery, cause: Exception) -> DeadLetter:
        excerpt = Output()
        excerpt.write(delivery.body[:EXCERPT_BYTES])
        return DeadLetter(
            queue=self._queue,
            exchange=_line(delivery.exchange),
            message_id=_line(delivery.message_id or ""),
            cause=_line(cause),
            body=storable(excerpt.text()),
        )


def _line(value: object) -> str:
    """Cut short, and without the characters that the database can't store."""
    return storable(Output().masked(str(value)))


def _mark_doubts(inbox: Inbox, bookmark: int | None) -> None:
    recent = Receipt.objects.filter(inbox=inbox, at__gte=inbox.seen_at - RECENT)
    if inbox.batch not in (bookmark, inbox.acknowledged):
        recent.filter(batch=inbox.batch).update(in_doubt=True)
    if bookmark is None:
        latest = recent.values("digest").annotate(last=Max("pk")).values("last")
        Receipt.objects.filter(pk__in=latest).update(in_doubt=True)
