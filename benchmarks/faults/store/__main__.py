"""Takes orders until it is killed. An order's row and its task are in one transaction."""

import random
import sys
import time
from contextlib import closing, suppress
from datetime import timedelta
from http.client import HTTPConnection

import django
from django.conf import settings
from django.db import Error, connection, transaction
from django.utils import timezone

django.setup()
from store.tasks import ship  # noqa: E402

chance = random.Random(sys.argv[1])


class Abandoned(Exception):
    pass


def order() -> None:
    queue = chance.choice(list(settings.QUEUES))
    run_after = chance.choice([None, None, timezone.now() + timedelta(seconds=1)])
    key = ship.using(queue_name=queue, run_after=run_after).enqueue().id
    with closing(HTTPConnection("127.0.0.1", settings.TARGET_PORT)) as target:
        target.request("GET", f"/enqueued/{queue}/{key}")
        target.getresponse()
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO orders VALUES (%s)", [key])


def transact(has_savepoint: bool) -> None:
    """It and its savepoint each roll back one time in four."""
    with suppress(Abandoned), transaction.atomic():
        order()
        if has_savepoint:
            transact(has_savepoint=False)
        time.sleep(chance.uniform(0, 0.1))
        if chance.random() < 0.25:
            raise Abandoned


while True:
    try:
        transact(has_savepoint=chance.random() < 0.5)
    except Error:
        connection.close()
    time.sleep(chance.uniform(0, 0.4))
