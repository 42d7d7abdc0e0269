"""An HTTP request, its redirects and its reply. Cancelling it closes its connection."""

import re
import ssl
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple

import wreq
from yarl import URL

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.network import addresses_of

REDIRECTS = frozenset({301, 302, 303, 307, 308})
MOST_REDIRECTS = 10
SMALL_BYTES = 1024  # Such a body is read in one step, which is quicker.
CONNECT_TIMEOUT = timedelta(seconds=10)
# The client and the check must read a host alike, so it is a plain name or an address.
PLAIN_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
NEEDS_NO_ENCODING = re.compile(r"\w+://[^/?#]*+/?([\w!$%&'()*+,/:;=?@.~-]*)(#.*)?", re.ASCII)
CAUSES = {
    "CERTIFICATE_VERIFY_FAILED": "the certificate is not trusted, has expired or is another host's",
    "WRONG_VERSION_NUMBER": "the server does not speak TLS",
    "IncompleteMessage": "the server hung up before it had replied",
    "TimedOut": "the connection timed out",
}
CLIENT_ERRORS = tuple(getattr(wreq.exceptions, name) for name in wreq.exceptions.__all__)


class Address(NamedTuple):
    """A URL, and its parts as the client takes them."""

    url: URL
    host: str
    without_login: str
    options: dict[str, Any]


@dataclass(slots=True)
class Exchange:
    method: str
    to: Address
    headers: dict[str, str]
    body: bytes | None
    ca_file: str | None

    async def follow(self, attempt: Attempt, for_any_host: dict[str, str]) -> None:
        """Send it and follow redirects. Another host gets only `for_any_host` headers, no body."""
        for _ in range(MOST_REDIRECTS + 1):
            if not (location := await self.send(attempt, stop_at=REDIRECTS)):
                return
            to = address(location, self.to.url)
            if attempt.code == 303 or (attempt.code in (301, 302) and self.method == "POST"):
                self.method, self.body = "HEAD" if self.method == "HEAD" else "GET", None
            if (origin := to.url.origin()) != self.to.url.origin():
                if self.body is not None:
                    raise Failure(f"redirected to {origin}, which may not be sent the body")
                self.headers = for_any_host
            self.to = to
        raise Failure(f"more than {MOST_REDIRECTS} redirects")

    async def send(self, attempt: Attempt, stop_at: frozenset[int] = frozenset()) -> str | None:
        """Keep the reply's status and body in the attempt, or say where it redirects to."""
        _, host, target, options = self.to
        client = client_for(host, await addresses_of(host), self.ca_file and _read(self.ca_file))
        if self.body is not None:
            options = options | {"body": self.body}
        try:
            method = getattr(wreq.Method, self.method)
            reply = await client.request(method, target, headers=self.headers, **options)
            attempt.code = reply.status.as_int()
            if attempt.code in stop_at and (location := reply.headers.get("location")):
                return bytes(location).decode(errors="replace")
            if (size := reply.content_length) is not None and size <= SMALL_BYTES:
                attempt.output.write(await reply.bytes())
            else:
                await _stream(reply, attempt)
        except CLIENT_ERRORS as error:
            raise Failure(_cause(error)) from error
        return None


async def _stream(reply: wreq.Response, attempt: Attempt) -> None:
    async with reply.stream() as body:
        async for chunk in body:
            if not isinstance(chunk, wreq.HeaderMap):  # Trailers come the same way.
                attempt.output.write(chunk)


@lru_cache(maxsize=8192)
def address(text: str, base: URL | None = None) -> Address:
    """What is already percent-encoded is sent as it is."""
    url = _read_url(text, base)
    typed = None if base else NEEDS_NO_ENCODING.fullmatch(text)
    path = f"/{typed[1]}" if typed else url.raw_path_qs
    without_login = f"{url.scheme}://{url.host_port_subcomponent}{path}"
    login = {"basic_auth": (url.user, url.password)} if url.raw_user else {}
    return Address(url, url.raw_host or "", without_login, login)


def _read_url(text: str, base: URL | None) -> URL:
    with suppress(ValueError):
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in ("http", "https") and PLAIN_HOST.fullmatch(url.raw_host or ""):
            return url
    raise Failure("the address must start with http:// or https:// and a valid host")


@lru_cache(maxsize=1024)
def client_for(host: str, addresses: tuple[str, ...], authority: str | None) -> wreq.Client:
    """A client that connects only to these checked addresses: it has no proxy and no redirects."""
    names = wreq.DnsOptions(system_dns=True)
    names.add_resolve(host, [ip_address(one) for one in addresses])
    return wreq.Client(
        runtime=_runtime(),
        dns_options=names,
        no_proxy=True,
        redirect=wreq.redirect.Policy.none(),
        http1_only=True,
        connect_timeout=CONNECT_TIMEOUT,
        tls_verify=_trusted(authority),
    )


@lru_cache(maxsize=1)
def _runtime() -> wreq.runtime.Runtime:
    """The client's I/O thread: one is enough. Made on first use, as it would not survive a fork."""
    return wreq.runtime.Runtime(workers=1, work_steal=False)


@lru_cache(maxsize=32)
def _trusted(authority: str | None) -> wreq.CertStore | bool:
    """The machine's certificate authorities, or the client's own if the machine lists none."""
    context = ssl.create_default_context()
    try:
        if authority is not None:
            context.load_verify_locations(cadata=authority)
    except (ssl.SSLError, ValueError) as error:
        raise Failure("ca_file holds no valid certificate") from error
    own = re.findall(r"-----BEGIN CERTIFICATE.*?END CERTIFICATE-----", authority or "", re.DOTALL)
    system = context.get_ca_certs(binary_form=True)
    return wreq.CertStore(der_certs=system, pem_certs=own) if system or own else True


def _read(ca_file: str) -> str:
    try:
        return Path(ca_file).expanduser().read_text(encoding="ascii", errors="ignore")
    except OSError as error:
        raise Failure(f"ca_file {ca_file}: {error.strerror}") from error


def _cause(error: Exception) -> str:
    """The client gives only a debug dump, with the URL. Failures of one kind must read alike."""
    dump = re.sub(r"uri: \S+", "", str(error))
    if known := next((words for mark, words in CAUSES.items() if mark in dump), None):
        return known
    found = re.findall(r'(?:message|reason): "([^"]+)"', dump) or re.findall(r"Error\((\w+)", dump)
    return found[-1] if found else type(error).__name__
