"""A loopback HTTP target that notes when each request arrives.

`/hold/...` is never answered, `/slow/MS/...` is after that many milliseconds,
`/echo/MS/...` is too and gets its own body, `/flaky/MS/...` likewise but with a 500 for one run in
five, `/fail/...` gets a 500, `/unnoted/...` is not noted, `/dump` returns what has arrived so far
as JSON, and any other path gets a 200.
"""

import asyncio
import json
import re
import sys
import time

FAILED = b"500 Internal Server Error"
arrivals: list[tuple[float, bytes, bytes]] = []
endings: dict[int, float] = {}  # When a slow call was answered or given up, by its position.


def reply(status: bytes, body: bytes) -> bytes:
    return b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


class Sink(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer, self.slow = transport, b"", None

    def connection_lost(self, _):
        endings.setdefault(self.slow, time.time())

    def data_received(self, data):
        self.buffer += data
        while (end := self.buffer.find(b"\r\n\r\n")) >= 0:
            head = self.buffer[:end]
            _, found, rest = head.lower().partition(b"\r\ncontent-length:")
            total = end + 4 + (int(rest.split(b"\r\n", 1)[0]) if found else 0)
            if len(self.buffer) < total:
                return
            body, self.buffer = self.buffer[end + 4 : total], self.buffer[total:]
            self.answer(head, body)

    def answer(self, head, body):
        path = head.split(b" ", 2)[1]
        if path == b"/dump":
            rows = [
                (at, endings.get(n, at), head.decode("latin-1"), body.decode())
                for n, (at, head, body) in enumerate(arrivals)
            ]
            self.transport.write(reply(b"200 OK", json.dumps(rows).encode()))
            return
        if not path.startswith(b"/unnoted/"):
            arrivals.append((time.time(), head, body))
        if path.startswith(b"/fail/"):
            self.transport.write(reply(FAILED, b"no"))
        elif path.startswith((b"/slow/", b"/echo/", b"/flaky/")):
            _, way, milliseconds, *_ = path.split(b"/")
            fails = way == b"flaky" and re.search(rb"(?i)run-id: \d*[05]\b", head)
            answer = reply(FAILED if fails else b"200 OK", b"ok" if way == b"slow" else body)
            self.slow = len(arrivals) - 1
            asyncio.get_running_loop().call_later(int(milliseconds) / 1000, self.finish, answer)
        elif not path.startswith(b"/hold/"):
            self.transport.write(reply(b"200 OK", b"ok"))

    def finish(self, answer):
        endings.setdefault(self.slow, time.time())
        if not self.transport.is_closing():
            self.transport.write(answer)


async def serve(port: int) -> None:
    await asyncio.get_running_loop().create_server(Sink, "127.0.0.1", port, backlog=4096)
    await asyncio.sleep(3600)


asyncio.run(serve(int(sys.argv[1])))
