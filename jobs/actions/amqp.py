"""RabbitMQ's connection settings, and its errors in words. Importing this loads the client."""

import logging
import os

import pika
from django.conf import settings
from pika.exceptions import ChannelClosed, ConnectionClosed

from jobs.exceptions import Refusal

HEARTBEAT_SECONDS = 10  # The broker gives up on a silent node after two or three of these.

logging.getLogger("pika").setLevel(logging.CRITICAL)  # It logs a traceback for each failed try.


def parameters(purpose: str, heartbeat: int = HEARTBEAT_SECONDS) -> pika.URLParameters:
    """A heartbeat in the URL overrides this one."""
    try:
        given = pika.URLParameters(settings.AMQP.url)
    except (ValueError, SyntaxError, OSError) as error:
        raise Refusal(f"TICKWELL_AMQP_URL: {error}") from None
    if given.heartbeat is None:
        given.heartbeat = heartbeat
    given.client_properties = {"connection_name": f"Tickwell {purpose} ({os.getpid()})"}
    return given


def cause_of(error: BaseException) -> str:
    """The client wraps the cause in several layers, most of which have no words of their own."""
    if isinstance(error, ChannelClosed | ConnectionClosed):
        return error.reply_text
    inner = [*getattr(error, "exceptions", ()), getattr(error, "exception", None), *error.args]
    if wrapped := next((one for one in inner if isinstance(one, BaseException)), None):
        return cause_of(wrapped)
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
