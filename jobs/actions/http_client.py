"""An HTTP call: its address, the way there, and its redirects."""

import asyncio
import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from yarl import URL

from jobs.actions.attempt import Failure, Unreachable
from jobs.actions.curl import Reader, Reply, Request, Route, client_for, denial
from jobs.actions.network import addresses_of, is_denied
from jobs.actions.outputs import Outputs

REDIRECTS = frozenset({301, 302, 303, 307, 308})
MOST_REDIRECTS = 10
DIRECT = Route()
# Behind a proxy, the node's own resolver may not answer for outside names at all.
PROXIED_LOOKUP_SECONDS = 1
# libcurl and the lookup must read a host alike, so it is a plain name or an address.
PLAIN_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
NUMERIC_HOST = re.compile(r"\d+\.\d+\.\d+\.\d+|.*:.*")
NEEDS_NO_ENCODING = re.compile(r"(\w+://[^/?#]*+)/?([\w!$%&'()*+,/:;=?@.~-]*)(#.*)?", re.ASCII)


class Address(NamedTuple):
    url: URL  # It may lack the path.
    name: str  # Its host, unless that needs no lookup.
    without_login: str
    login: dict[str, str]  # As a header.


@dataclass(slots=True)
class Exchange:
    method: str
    to: Address
    headers: dict[str, str]
    body: bytes | None
    route: Route = DIRECT
    ready: Request | None = None  # For the first sending only.

    def request(self) -> Request:
        headers = self.to.login | self.headers if self.to.login else self.headers
        return Request.of(self.method, self.to.without_login, headers, self.body)

    async def follow(self, reader: Reader, for_any_host: dict[str, str]) -> Reply:
        """Another host is sent only the headers `for_any_host`, and never the body."""
        for _ in range(MOST_REDIRECTS + 1):
            reply = await self.send(lambda status: None if status in REDIRECTS else reader(status))
            if not (reply.status in REDIRECTS and reply.location):
                return reply
            to = address(reply.location)  # libcurl has made it absolute.
            if reply.status == 303 or (reply.status in (301, 302) and self.method == "POST"):
                self.method, self.body = "HEAD" if self.method == "HEAD" else "GET", None
            self.turn_to(to, for_any_host)
        raise Failure(f"more than {MOST_REDIRECTS} redirects")

    def turn_to(self, to: Address, for_any_host: dict[str, str]) -> None:
        if (origin := to.url.origin()) != self.to.url.origin():
            if self.body is not None:
                raise Failure(f"redirected to {origin}, which may not be sent the body")
            self.headers = for_any_host
        self.to = to

    def without_credentials(self, outputs: Outputs | None) -> Outputs | None:
        """Whoever may give a job a secret may pass it on, so only a connection's are taken out."""
        return outputs

    async def send(self, reader: Reader) -> Reply:
        to = first_hop = self.to
        if self.route.proxy:
            await _refuse_if_denied(to)
            first_hop = address(self.route.proxy)
        known = [await _resolved(first_hop)] if first_hop.name else []
        request, self.ready = self.ready or self.request(), None
        return await client_for(self.route).send(request, known, reader)


async def _resolved(to: Address) -> str:
    addresses = (f"[{one}]" if ":" in one else one for one in await addresses_of(to.name))
    # The name is spelt as in `without_login`. The plus lets libcurl forget the entry in time.
    return f"+{to.name.rstrip('.')}:{to.url.port}:{','.join(addresses)}"


async def _refuse_if_denied(to: Address) -> None:
    """The proxy connects, so this is as far as the node can tell where to."""
    with suppress(Unreachable, TimeoutError):
        async with asyncio.timeout(PROXIED_LOOKUP_SECONDS):
            for one in await addresses_of(to.url.raw_host or ""):
                if is_denied(one, settings.DENIED_NETWORKS):
                    raise denial(one)


def address(text: str) -> Address:
    """What is already percent-encoded is sent as it is."""
    if typed := NEEDS_NO_ENCODING.fullmatch(text):  # Jobs are many, and their hosts few.
        url, name, root, login = _parsed(typed[1])
        return Address(url, name, root + typed[2], login)
    return _parsed(text)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Address:
    url = _read_url(text)
    without_login = f"{url.scheme}://{url.host_port_subcomponent}{url.raw_path_qs}"
    host, login = url.raw_host or "", {}
    if url.raw_user:
        credentials = b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
        login = {"Authorization": f"Basic {credentials}"}
    return Address(url, "" if NUMERIC_HOST.fullmatch(host) else host, without_login, login)


def _read_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and PLAIN_HOST.fullmatch(url.raw_host or ""):
            return url
    raise Failure("the address must start with http:// or https:// and a valid host")


def read_authority(ca_file: str) -> bytes:
    """At each call, so that a renewed file counts at once."""
    try:
        return Path(ca_file).expanduser().read_bytes() or b"\n"
    except OSError as error:
        raise Failure(f"ca_file {ca_file}: {error.strerror}") from error
