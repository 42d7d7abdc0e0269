"""Handing a message to Apprise, or pinging a monitor. No error from here quotes an address."""

import logging
import re
import sys
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import unquote

from jobs.actions import trust
from jobs.alerts.causes import cause_of
from jobs.alerts.fields import fields_of
from jobs.alerts.message_text import plain
from jobs.exceptions import Refusal
from jobs.models import Channel, Message

if TYPE_CHECKING:
    from apprise import NotifyBase

# Apprise would wait 4 s for a reply, and a receiver that is merely slow would get a second copy.
REPLY_SECONDS = 20
SEND_SECONDS = 45
MAY_REPEAT = "This may be a repeat: a node failed while it was sending this message."
APPRISES_FIELDS = {"version", "title", "message", "attachments", "type"}
# Of an address's query, the names and the TLS mode are plain words that an error may need.
OPTION_NAME = re.compile(r"[?&](?:mode=\w+|[a-z_]{1,12}=(?=[^=&]))")


def check_address(url: str, is_monitor: bool) -> None:
    if not is_monitor:
        _service(url)
    elif not re.fullmatch(r"https?://[^\s/]\S*", url):
        raise Refusal("a monitor's address is an http:// or https:// URL")


def deliver(channel: Channel, message: Message | None) -> str:
    """Why it failed, or nothing. A monitor is pinged, whatever the message."""
    url = ""
    try:
        if not channel.secret:
            return channel.trouble
        trust.share_with_libraries()
        url = channel.secret.reveal().strip()
        error = _send(url, message) if message and not channel.ping_every else _ping(url)
    except Refusal as refusal:
        return str(refusal)
    except Exception as fault:  # A hundred plugins have a hundred ways to fail.
        error = f"{type(fault).__name__}: {fault}"
    return plain(_without(url, error))


def _service(url: str) -> "NotifyBase":
    from apprise import Apprise, AppriseAsset

    # A redirect turns a POST into a GET with no body, which a sign-in page answers with 200.
    asset = AppriseAsset(
        app_id="Tickwell", app_desc="Tickwell", async_mode=False, http_redirects=False
    )
    if (service := Apprise.instantiate(url, asset=asset)) is None:
        raise Refusal(
            "Apprise does not take this address. It looks like slack://TOKEN/#room, "
            "mailtos://user:password@example.com or, for a webhook, jsons://example.com/path"
        )
    return service


def _send(url: str, message: Message) -> str:
    from apprise import Apprise, NotifyFormat, OverflowMode

    service = _service(url)
    service.socket_read_timeout = max(service.socket_read_timeout, REPLY_SECONDS)
    if service.overflow_mode == OverflowMode.UPSTREAM:  # Which would refuse it at every try.
        service.overflow_mode = OverflowMode.TRUNCATE
    if isinstance(headers := getattr(service, "headers", None), dict):
        headers["Idempotency-Key"] = str(message.key)
    _add_fields(service, message)
    body = f"{MAY_REPEAT}\n{message.body}" if message.in_doubt else message.body
    errors: list[BaseException] = []

    def note_error(*_: object) -> None:
        """Apprise keeps its exceptions to itself, but logs while it handles each."""
        if error := sys.exception():
            errors.append(error)

    with Apprise(service, log_callback=note_error, log_level=logging.DEBUG).notify(
        body, message.title, message.tone, NotifyFormat.TEXT, timeout=SEND_SECONDS
    ) as result:
        if result:
            return ""
        said = [entry.message for entry in result.logs() if entry.level not in ("DEBUG", "INFO")]
    cause = cause_of(errors[-1]) if errors else ""
    lines = (f"{line.rstrip('.')}." for line in [cause, *said] if line)
    return " ".join(lines) or result.status.name.lower()


def _add_fields(service: "NotifyBase", message: Message) -> None:
    """If it is a webhook. A field that its address sets, with `:NAME=`, keeps that value.

    An address that renames or removes one of Apprise's fields is for a receiver with a format of
    its own, which may refuse any other field.
    """
    from apprise.plugins.custom_form import NotifyForm
    from apprise.plugins.custom_json import NotifyJSON

    if isinstance(service, NotifyJSON) and APPRISES_FIELDS.isdisjoint(service.payload_extras):
        listed = {"alerts": message.alerts or []}
        service.payload_extras = fields_of(message) | listed | service.payload_extras
    elif isinstance(service, NotifyForm) and not service.payload_overrides:
        service.payload_extras = fields_of(message) | service.payload_extras


def _ping(url: str) -> str:
    import requests

    check_address(url, is_monitor=True)
    try:
        with requests.get(url, timeout=REPLY_SECONDS, stream=True, allow_redirects=False) as reply:
            if HTTPStatus.OK <= reply.status_code < HTTPStatus.MULTIPLE_CHOICES:
                return ""
            advice = ", a redirect: use the address that it leads to" if reply.is_redirect else ""
            return f"the monitor answered {reply.status_code}{advice}"
    except requests.RequestException as error:
        return f"the monitor can't be reached ({type(error).__name__})"


def _without(url: str, text: str) -> str:
    """Any part of an address may be its credential: some services put a token where a host goes."""
    rest = OPTION_NAME.sub("&", url.partition("://")[2])
    parts = {form for part in re.split(r"[/:@?&=#,]", rest) for form in (part, unquote(part))}
    # Three digits are no credential, and may be the status that explains the failure.
    for part in sorted((p for p in parts if not re.fullmatch(r"\d{,3}", p)), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", "***", text, flags=re.IGNORECASE)
    return text
