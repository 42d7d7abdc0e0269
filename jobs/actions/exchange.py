"""One HTTP request and its reply."""

import asyncio
from dataclasses import dataclass

from pyreqwest.exceptions import BuilderError, ConnectError, ConnectTimeoutError, RequestError
from pyreqwest.http import Url
from pyreqwest.request import StreamRequest

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.network import addresses_of, plain_client, secure_client

REDIRECTS = frozenset({301, 302, 303, 307, 308})


@dataclass(slots=True)
class Exchange:
    method: str
    url: Url
    headers: dict[str, str]
    body: bytes | None
    ca_file: str | None
    follows_redirects: bool

    async def carry_out(self, attempt: Attempt) -> str | None:
        """Keep the reply's status and body in the attempt, or say where it redirects to."""
        host = self.url.host_str
        if not host or self.url.scheme not in ("http", "https"):
            raise Failure("the address must start with http:// or https:// and a host")
        addresses = await addresses_of(host)
        untried = addresses.copy()
        while True:
            address = untried.pop(0)
            try:
                return await self._send(self._request(host, address), attempt)
            except (RequestError, BuilderError) as error:
                # Only a call that never connected is sure not to have been received.
                if not (untried and isinstance(error, ConnectError | ConnectTimeoutError)):
                    causes = error.details["causes"]
                    raise Failure(causes[-1]["message"] if causes else error.message) from error
                addresses.sort(key=address.__eq__)

    def _request(self, host: str, address: str) -> StreamRequest:
        url, headers = self.url, self.headers
        if url.scheme == "https":
            client = secure_client(host, address, self.ca_file)
        else:
            client = plain_client()
            if host != address:
                headers = {"host": f"{host}:{url.port}" if url.port else host} | headers
                url = url.with_ip_host(address)
        request = client.request(self.method, url).headers(headers)
        return (request if self.body is None else request.body_bytes(self.body)).build_streamed()

    async def _send(self, request: StreamRequest, attempt: Attempt) -> str | None:
        _stop_if_cancelled(attempt)
        async with request as reply:
            attempt.code = reply.status
            is_redirect = self.follows_redirects and attempt.code in REDIRECTS
            if is_redirect and (location := reply.get_header("location")):
                return location
            body = reply.body_reader
            while True:
                _stop_if_cancelled(attempt)
                if (chunk := await body.read_chunk()) is None:
                    return None
                attempt.output.write(memoryview(chunk))


def _stop_if_cancelled(attempt: Attempt) -> None:
    """The client swallows a cancellation that arrives together with data."""
    if attempt.is_stopped:
        raise asyncio.CancelledError
