"""Short ways to set up alerts, and a loopback mail server."""

import asyncio
import json
import socket
import threading
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from cluster.duties import notifier
from jobs.models import Alert, Channel
from jobs.operations.alerting import save_channels, save_rules
from jobs.specs.alerts import ChannelSpec, RuleSpec
from tests.rig import engine
from tests.rig.jobs import ADMIN, start

NEVER_CALLED = "json://127.0.0.1:9/unused"


def channel(name="ops", url=NEVER_CALLED, **settings):
    save_channels(ADMIN, [ChannelSpec(name=name, url=url, **settings)])
    return Channel.objects.get(name=name)


def webhook(target, path="/hook"):
    return target.url.replace("http", "json") + path


def posted(target, path="/hook"):
    return [json.loads(call.body) for call in target.calls_to(path)]


def rule(name="all", actor=ADMIN, **settings):
    if not Channel.objects.exists():
        channel()
    save_rules(actor, [RuleSpec.model_validate({"name": name, "channel": "ops"} | settings)])


def run_to(job, state, node):
    """One run of the job, which ends in that state."""
    start(job)
    [run] = engine.take(node)
    engine.end(run, state)
    return run


def raised():
    """The alerts since the last call."""
    alerts = sorted(Alert.objects.values_list("kind", "subject", "times"))
    Alert.objects.all().delete()
    return alerts


def send_all(node):
    for pk in notifier.busy_channels():
        notifier.serve(pk, node.pk)


class Mailbox:
    """While `is_open` is clear, a sender is kept waiting before its mail is taken.

    `options` are those of aiosmtpd, for TLS and signing in.
    """

    def __init__(self, **options):
        self.mails, self.callers, self.is_open = [], 0, threading.Event()
        self.is_open.set()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = port = probe.getsockname()[1]
        self.url = f"mailto://127.0.0.1:{port}?from=tickwell@example.com&to=ops@example.com"
        self._server = Controller(
            self, hostname="127.0.0.1", port=port, ready_timeout=20, **options
        )
        self._server.start()

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        self.callers += 1
        if address.startswith("nobody@"):
            return "550 5.1.1 No such mailbox"
        await asyncio.to_thread(self.is_open.wait)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def close(self):
        self.is_open.set()
        self._server.stop()
