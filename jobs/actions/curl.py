"""One HTTP request and its reply, through libcurl on the node's event loop."""

import codecs
import os
import re
import socket
from collections.abc import Callable
from email.message import Message
from functools import lru_cache
from typing import Any, NamedTuple

import pycurl
from django.conf import settings

from jobs.actions import trust
from jobs.actions.attempt import Failure, Unreachable
from jobs.actions.curl_multi import Multi
from jobs.actions.network import is_denied

# Servers close an idle connection after as little as 2 s, and a request that crosses the close is
# lost. libcurl counts this in whole seconds.
IDLE_SECONDS = 1
CONNECT_SECONDS = 10
SPARE_HANDLES = 256
SETTINGS = {
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.ACCEPT_ENCODING: "",  # All that it can decode.
    pycurl.MAXAGE_CONN: IDLE_SECONDS,
    pycurl.CONNECTTIMEOUT: CONNECT_SECONDS,
    pycurl.TCP_KEEPALIVE: 1,
    pycurl.NOSIGNAL: 1,
    pycurl.NOPROXY: "",  # The node's environment does not decide where a job's call goes.
}
CONTENT_TYPE = re.compile(rb"\ncontent-type:([^\r\n]*)", re.IGNORECASE)
HUNG_UP = "the server hung up before it had replied"
CAUSES = {
    pycurl.E_GOT_NOTHING: HUNG_UP,
    pycurl.E_ABORTED_BY_CALLBACK: HUNG_UP,
    pycurl.E_PARTIAL_FILE: "the server hung up in the middle of its reply",
    pycurl.E_OPERATION_TIMEDOUT: "the connection timed out",
    pycurl.E_SSL_CERTPROBLEM: "the client certificate or its key can't be used",
    pycurl.E_SSL_CACERT_BADFILE: "a certificate authority's file can't be used",
}


class Route(NamedTuple):
    """How to reach a host."""

    authority: bytes = b""  # PEM, trusted beside the machine's.
    client_cert: bytes = b""  # PEM, with its key.
    proxy: str = ""


class Request(NamedTuple):
    method: str
    url: str
    header_lines: list[bytes]
    body: bytes | None

    @classmethod
    def of(cls, method: str, url: str, headers: dict[str, str], body: bytes | None) -> "Request":
        if body is None and method in ("POST", "PUT", "PATCH"):
            body = b""  # Some servers insist on a Content-Length.
        # "Name;" is how libcurl is told of an empty header, and "Name:" removes one of its own.
        lines = [(f"{k}: {v}" if v.strip() else f"{k};").encode() for k, v in headers.items()]
        if body is not None:
            lines += [b"Expect:", *[b"Content-Type:"] * ("Content-Type" not in headers)]
        return cls(method, url, lines, body)


class Reply(NamedTuple):
    status: int
    location: str | None = None
    retry_after: int = 0


# Given a reply's status as its body begins, says what is to be done with that, as UTF-8.
Reader = Callable[[int], Callable[[bytes], object] | None]


class Client:
    """The open connections of one route."""

    most_connections = 2500

    def __init__(self, route: Route) -> None:
        self._route, self._idle = route, list[_Handle]()
        self._authorities = _bundle(route.authority)
        self._multi = Multi()
        # With the total limited, an idle connection is closed to make room for a new one.
        self._multi.setopt(pycurl.M_MAXCONNECTS, self.most_connections)
        self._multi.setopt(pycurl.M_MAX_TOTAL_CONNECTIONS, self.most_connections)

    async def send(self, request: Request, addresses: list[str], reader: Reader) -> Reply:
        """Cancelling it closes its connection.

        `addresses` are as CURLOPT_RESOLVE takes them, so that libcurl looks up nothing.
        """
        handle = self._idle.pop() if self._idle else _Handle(self._route, self._authorities)
        handle.prepare(request, addresses, reader)
        try:
            await self._multi.perform(handle.curl)
        except pycurl.error as error:
            if error.args[0] != pycurl.E_BAD_CONTENT_ENCODING:
                raise handle.failure(*error.args) from None
            handle.transfer.note("\n[The rest of the reply is in an encoding that can't be read.]")
        finally:
            handle.transfer.end()
        reply = handle.reply()
        if len(self._idle) < SPARE_HANDLES:  # Setting one up costs more than a call.
            self._idle.append(handle)
        return reply


@lru_cache(maxsize=64)
def client_for(route: Route) -> Client:
    return Client(route)


class _Handle:
    def __init__(self, route: Route, authorities: str) -> None:
        self.curl = curl = pycurl.Curl()
        # The callbacks belong to another object, or the handle would be in a cycle with them, and
        # keep its memory until the collector came.
        self.transfer = transfer = _Transfer()
        self._via = "the proxy" if route.proxy else ""
        self._last: tuple[object, ...] = ()
        options = SETTINGS | {
            pycurl.PROXY: route.proxy,
            pycurl.CAINFO: authorities,
            pycurl.PROXY_CAINFO: authorities,
            pycurl.OPENSOCKETFUNCTION: transfer.open_socket,
            pycurl.PREREQFUNCTION: transfer.may_send,
            pycurl.HEADERFUNCTION: transfer.head.extend,
            pycurl.WRITEFUNCTION: transfer.receive,
        }
        if route.client_cert:
            options |= dict.fromkeys((pycurl.SSLCERT_BLOB, pycurl.SSLKEY_BLOB), route.client_cert)
        for option, value in options.items():
            curl.setopt(option, value)
        curl.unsetopt(pycurl.CAPATH)  # With one, it would read every authority at each connection.

    def prepare(self, request: Request, addresses: list[str], reader: Reader) -> None:
        method, url, lines, body = request
        setopt = self.curl.setopt
        self.transfer.begin(reader)
        setopt(pycurl.URL, url)
        setopt(pycurl.HTTPHEADER, lines)
        if body is not None or (method, addresses) != self._last or addresses:
            setopt(pycurl.RESOLVE, addresses)
            setopt(pycurl.HTTPGET, 1)
            if body is not None:
                setopt(pycurl.POSTFIELDS, body)
            setopt(pycurl.NOBODY, method == "HEAD")
            setopt(pycurl.CUSTOMREQUEST, method)
            self._last = (method, addresses) if body is None else ()

    def reply(self) -> Reply:
        info = self.curl.getinfo
        if (status := info(pycurl.RESPONSE_CODE)) < 300:
            return Reply(status)
        location = self.curl.getinfo_raw(pycurl.REDIRECT_URL)
        return Reply(
            status, location and location.decode(errors="replace"), info(pycurl.RETRY_AFTER)
        )

    def failure(self, code: int, words: str) -> Failure:
        """Failures of one kind must read alike, so that the history can group them."""
        transfer, info = self.transfer, self.curl.getinfo
        cause = CAUSES.get(code) or re.sub(r" after \d+ ms", "", words)
        if transfer.sends:
            # After a hang-up libcurl connects again, and may fail at that.
            return Failure(HUNG_UP if code == pycurl.E_COULDNT_CONNECT else cause)
        if code == pycurl.E_COULDNT_CONNECT and transfer.denied and not transfer.has_connected:
            return denial(transfer.denied)
        if code == pycurl.E_COULDNT_CONNECT and (number := info(pycurl.OS_ERRNO)):
            cause = f"{self._via or 'the server'} can't be reached: {os.strerror(number)}"
        elif code == pycurl.E_PEER_FAILED_VERIFICATION:
            cause = f"the certificate is not trusted, has expired or is another host's ({words})"
        elif "wrong version number" in words:
            cause = "the server does not speak TLS"
        elif (answer := info(pycurl.HTTP_CONNECTCODE)) >= 300:
            cause = f"the proxy answered {answer}"
        return Unreachable(cause)


class _Transfer:
    """libcurl's callbacks, and what they have seen of the present request."""

    def __init__(self) -> None:
        self.head = bytearray()  # pycurl can't be asked about a reply while it is arriving.

    def begin(self, reader: Reader) -> None:
        self.sends, self.denied, self.has_connected = 0, "", False
        self.head.clear()
        self._reader: Reader | None = reader
        self._write: Callable[[bytes], object] | None = None
        self._decoder: codecs.IncrementalDecoder | None = None

    def open_socket(self, _purpose: int, to: Any) -> socket.socket | int:
        """The check is on the address that is connected to, however its host was spelt."""
        if _is_denied(address := to.addr[0]):
            self.denied = address
            return pycurl.SOCKET_BAD
        self.has_connected = True
        return socket.socket(to.family, to.socktype, to.protocol)

    def may_send(self, *_: object) -> int:
        """When a reused connection closes with no reply, libcurl would send the request again."""
        self.sends += 1
        return pycurl.PREREQFUNC_OK if self.sends == 1 else pycurl.PREREQFUNC_ABORT

    def receive(self, data: bytes) -> None:
        if self._reader:
            # The last of the heads, which may begin with a proxy's and with interim ones.
            head = self.head[self.head.rfind(b"\nHTTP/") + 1 :]
            self._write, self._reader = self._reader(int(head.split(maxsplit=2)[1])), None
            content_type = CONTENT_TYPE.search(head)
            decoder = content_type and _decoder_for(bytes(content_type[1]))
            self._decoder = decoder and decoder("replace")
        if self._write:
            self._write(
                self._decoder.decode(data).encode(errors="replace") if self._decoder else data
            )

    def note(self, text: str) -> None:
        self.receive(b"")
        if self._write:
            self._write(text.encode())

    def end(self) -> None:
        self._reader = self._write = None


def denial(address: str) -> Failure:
    return Failure(f"calls to {address} are denied (TICKWELL_DENIED_NETWORKS)")


@lru_cache(maxsize=1024)
def _is_denied(address: str) -> bool:
    return is_denied(address, settings.DENIED_NETWORKS)


@lru_cache(maxsize=256)
def _decoder_for(content_type: bytes) -> Callable[[str], codecs.IncrementalDecoder] | None:
    """None for UTF-8, and for a charset that is unknown or not given."""
    header = Message()
    header["Content-Type"] = content_type.decode("latin-1")
    charset = header.get_content_charset() or "utf-8"
    try:
        b"a".decode(charset, "replace")  # Refuses codecs that are not for text, such as "zip".
    except (LookupError, ValueError):
        return None
    return None if codecs.lookup(charset).name == "utf-8" else codecs.getincrementaldecoder(charset)


def _bundle(authority: bytes) -> str:
    if authority and not trust.CERTIFICATE.search(authority):
        raise Failure("ca_file holds no valid certificate")
    try:
        return trust.bundle(authority)
    except OSError as error:
        raise Failure(f"the trusted authorities can't be gathered: {error}") from error
