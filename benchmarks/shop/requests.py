"""`python -m shop.requests FIRST COUNT TASKS_IN_EACH GAP` acts as a web server's requests would.

It prints, for each request, when it began, when it had enqueued, and when it had committed.
"""

import json
import sys
import time

import django
from django.db import connection, transaction


def main(first: int, count: int, in_each: int, gap: float) -> None:
    django.setup()
    from shop.tasks import enqueue

    connection.ensure_connection()
    times = []
    for start in range(first, first + count, in_each):
        with transaction.atomic():
            began = time.time()
            for number in range(start, start + in_each):
                enqueue(number=number)
            enqueued = time.time()
        times.append((began, enqueued, time.time()))
        time.sleep(gap)
    json.dump(times, sys.stdout)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]), float(sys.argv[4]))
