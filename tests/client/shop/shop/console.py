"""Runs each line of JSON-encoded code that it reads, and prints its last expression as JSON."""

import ast
import json
import sys
import traceback

import django

django.setup()
names = {}
exec(
    """
import asyncio, os, time
from datetime import timedelta
from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone
from shop.tasks import *
from tickwell_client.django import outbox, sender

def ended(result):
    for _ in range(600):
        result.refresh()
        if result.is_finished:
            return result
        time.sleep(0.05)
    raise TimeoutError(result)

def errors(result):
    return [(error.exception_class.__name__, error.traceback) for error in result.errors]
""",
    names,
)
for line in sys.stdin:
    *body, last = ast.parse(json.loads(line)).body
    try:
        exec(compile(ast.Module(body, []), "code", "exec"), names)
        reply = {"value": eval(ast.unparse(last), names)}
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply, default=str), flush=True)
