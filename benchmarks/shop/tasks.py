"""The task notes when it starts. `enqueue(number=…)` queues it in the contender's own way."""

import os
import time
from functools import partial

from django.conf import settings

STARTS = os.open(os.environ["STARTS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def note(number):
    os.write(STARTS, f"{number} {time.time()}\n".encode())


if settings.CONTENDER == "procrastinate":
    from procrastinate.contrib.django import app

    @app.task
    async def work(number):  # Async, which saves it a thread.
        note(number)

    enqueue = work.defer
elif settings.CONTENDER == "django-q2":
    from django_q.tasks import async_task

    enqueue = partial(async_task, "shop.tasks.note")
else:
    from django_tasks import task

    @task
    def work(number):
        note(number)

    enqueue = work.enqueue
