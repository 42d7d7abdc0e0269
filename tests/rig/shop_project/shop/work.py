import os
import time
from pathlib import Path

from asgiref.sync import sync_to_async
from django.db import connection, transaction
from django.utils import timezone


def pid():
    return os.getpid()


def variable(name):
    return os.environ.get(name, "unset")


def count(rows):
    return {"rows": rows}


def wait_until_exists(path):
    print("waiting in", os.getpid())
    while not Path(path).exists():
        time.sleep(0.02)


def die():
    os._exit(3)


def was_connected():
    was = connection.connection is not None
    connection.ensure_connection()
    return was


async def query_and_give_pid():
    await sync_to_async(was_connected)()
    return os.getpid()


def leave_a_transaction():
    transaction.atomic().__enter__()
    return os.getpid()


def zone_then_change_it():
    zone = timezone.get_current_timezone_name()
    timezone.activate("Europe/Oslo")
    return zone
