"""An HTTP request, its redirects and its reply. Cancelling it closes its connection."""

import errno
import os
import ssl
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import aiohttp
from yarl import URL

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.network import allowed_socket

REDIRECTS = frozenset({301, 302, 303, 307, 308})
MOST_REDIRECTS = 10
CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 90  # So that a job due every minute keeps its connection.
LONGEST_HEADER = 65_536


@cache
def session() -> aiohttp.ClientSession:
    """It uses no proxy, which would go round the check of addresses."""
    client = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, socket_factory=allowed_socket
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        skip_auto_headers=("Content-Type",),
        max_field_size=LONGEST_HEADER,
    )
    client._retry_connection = False  # Or it sends a GET twice when the first gets no reply.
    return client


@dataclass(slots=True)
class Exchange:
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None
    ca_file: str | None

    async def follow(self, attempt: Attempt, for_any_host: dict[str, str]) -> None:
        """Another host is sent only the headers `for_any_host`, and never the body."""
        for _ in range(MOST_REDIRECTS + 1):
            if not (location := await self.send(attempt, stop_at=REDIRECTS)):
                return
            to = address(location, self.url)
            if attempt.code == 303 or (attempt.code in (301, 302) and self.method == "POST"):
                self.method, self.body = "HEAD" if self.method == "HEAD" else "GET", None
            if to.origin() != self.url.origin():
                if self.body is not None:
                    raise Failure(f"redirected to {to.origin()}, which may not be sent the body")
                self.headers = for_any_host
            self.url = to
        raise Failure(f"more than {MOST_REDIRECTS} redirects")

    async def send(self, attempt: Attempt, stop_at: frozenset[int] = frozenset()) -> str | None:
        """Keep the reply's status and body in the attempt, or say where it redirects to."""
        try:
            async with session().request(
                self.method,
                self.url,
                headers=self.headers,
                data=self.body,
                allow_redirects=False,
                ssl=_trusting(self.ca_file) if self.ca_file else True,
            ) as reply:
                attempt.code = reply.status
                if reply.status in stop_at and (location := reply.headers.get("location")):
                    return location
                while chunk := await reply.content.readany():
                    attempt.output.write(chunk)
        except (aiohttp.ClientError, ValueError) as error:
            raise Failure(_cause(error)) from error
        return None


def address(text: str, base: URL | None = None) -> URL:
    """What is already percent-encoded is sent as it is."""
    try:
        url = URL(text, encoded=not base and text.isascii() and " " not in text)
        url = base.join(url) if base else url
        if url.scheme in ("http", "https") and url.raw_host:
            return url
    except ValueError:
        pass
    raise Failure("the address must start with http:// or https:// and a valid host")


def _cause(error: Exception) -> str:
    """Short and without the URL, so that failures of one kind are grouped."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"the certificate is not trusted: {error.certificate_error.args[-1]}"
        case aiohttp.ClientConnectorDNSError():
            return f"{error.host} could not be looked up: {error.strerror}"
        case aiohttp.ClientConnectorError() if not isinstance(error, aiohttp.ClientSSLError):
            is_plain = error.errno and error.errno != errno.EACCES
            return (
                os.strerror(error.errno or 0) if is_plain else error.strerror or str(error.os_error)
            )
        case aiohttp.ConnectionTimeoutError():
            return f"no connection within {CONNECT_SECONDS} s"
        case aiohttp.ClientResponseError():
            return f"the reply is not HTTP: {error.message.splitlines()[0]}"
        case aiohttp.InvalidURL():
            return f"the address is not valid: {error.description or 'check its host'}"
    return str(error) or type(error).__name__


def _trusting(ca_file: str) -> ssl.SSLContext:
    try:
        return _context(Path(ca_file).expanduser().read_text(encoding="latin-1"))
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise Failure(f"ca_file {ca_file}: it holds no valid certificate") from error
    except OSError as error:
        raise Failure(f"ca_file {ca_file}: {error.strerror}") from error


@lru_cache(maxsize=32)
def _context(authority: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(cadata=authority.encode("ascii", "ignore").decode())
    return context
