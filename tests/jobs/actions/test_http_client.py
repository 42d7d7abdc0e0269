"""Calls to servers that behave as real ones do, over a link with some delay."""

import asyncio
import gzip
import socket
import socketserver
import subprocess
import sys
import threading
import zlib
from contextlib import closing, contextmanager

import pytest

from jobs.actions import curl, network
from jobs.actions.attempt import Attempt, Failure, Unreachable
from jobs.actions.http import HttpAction
from jobs.actions.output import Output
from tests.cluster.database.loopback import unused_port
from tests.rig.proxy import Proxy
from tests.rig.waiting import wait_for

DELAY = 0.005
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@pytest.fixture(autouse=True)
def no_client_of_another_loop():
    curl.client_for.cache_clear()
    network._lookups.clear()


async def call(url, secret=None, **settings):
    attempt = Attempt(1, "key", 1, "job", "", {}, {}, None, Output([secret] if secret else ()))
    await HttpAction(url=url, **settings).perform(attempt)
    return attempt


@contextmanager
def server(answer, before_reading_the_body=lambda: None):
    """`answer` is given the number of the request, and None from it hangs up."""
    requests = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while head := b"".join(iter(lambda: self.rfile.readline().removeprefix(b"\r\n"), b"")):
                before_reading_the_body()
                size = head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]
                requests.append((head.decode(), self.rfile.read(int(size or 0))))
                if not (reply := answer(len(requests))):
                    return
                self.wfile.write(reply)

    listening = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    listening.daemon_threads = True
    threading.Thread(target=listening.serve_forever, args=(0.02,), daemon=True).start()
    with listening, closing(Proxy(listening.server_address[1], DELAY)) as link:
        yield f"http://127.0.0.1:{link.port}", requests
        listening.shutdown()


def reply_with(body, *headers):
    head = ["HTTP/1.1 200 OK", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(head).encode() + body


def test_a_request_is_not_sent_again_when_a_reused_connection_closes():
    async def twice(url):
        await call(url, method="POST")
        await call(url, method="POST")

    with server(lambda number: OK if number != 2 else None) as (url, requests):
        with pytest.raises(Failure, match="hung up before it had replied") as failure:
            asyncio.run(twice(url))

        assert (len(requests), failure.type) == (2, Failure)


@pytest.mark.slow
def test_a_call_never_meets_uvicorn_closing_an_idle_connection(tmp_path):
    (tmp_path / "app.py").write_text(
        "async def app(scope, receive, send):\n"
        "    await send({'type': 'http.response.start', 'status': 200})\n"
        "    await send({'type': 'http.response.body', 'body': b'ok'})\n"
    )
    port = unused_port()
    command = [sys.executable, "-m", "uvicorn", "app:app", f"--port={port}", "--lifespan=off"]

    async def again_after(seconds, link):
        await call(f"http://127.0.0.1:{link.port}", method="POST")
        await asyncio.sleep(seconds)
        return (await call(f"http://127.0.0.1:{link.port}", method="POST")).code

    async def around_its_five_seconds(links):
        pauses = [5 - 4 * DELAY + n / 1000 for n in range(len(links))]
        return await asyncio.gather(*map(again_after, pauses, links))

    with subprocess.Popen(command, cwd=tmp_path) as uvicorn:
        links = [Proxy(port, DELAY) for _ in range(25)]
        try:
            with socket.socket() as probe:
                wait_for(lambda: probe.connect_ex(("127.0.0.1", port)) == 0, "it listens")
            assert asyncio.run(around_its_five_seconds(links)) == [200] * len(links)
        finally:
            uvicorn.kill()
            for link in links:
                link.close()


def test_each_request_has_its_own_method_body_and_headers_on_one_connection():
    async def in_turn(url):
        await call(url, method="POST")
        await call(url, method="PUT", body="a\x01é", headers={"X-Empty": "", "X-Name": "Zoë"})
        await call(url, method="HEAD")
        await call(url.replace("//", "//me:p%40ss@"))
        await call(url, method="DELETE", json={"a": 1})

    with server(lambda number: OK[:-2] if number == 3 else OK) as (url, requests):
        asyncio.run(in_turn(url))

    (post, _), (put, text), (head, _), (get, _), (delete, json) = requests
    assert [request.split()[0] for request, _ in requests] == [
        "POST",
        "PUT",
        "HEAD",
        "GET",
        "DELETE",
    ]
    assert "Content-Length: 0\r\n" in post
    assert (text, json) == ("a\x01é".encode(), b'{"a":1}')
    assert "X-Empty:\r\nX-Name: Zoë\r\n" in put
    assert "Authorization: Basic bWU6cEBzcw==" in get
    assert "Content-Type: application/json" in delete
    assert "Content-Type" not in post + put + head + get
    assert "Content-Length" not in head + get
    assert "Authorization" not in delete


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (reply_with(zlib.compress(b"raw", wbits=-15), "Content-Encoding: deflate"), "raw"),
        (reply_with(zlib.compress(b"wrapped"), "Content-Encoding: deflate"), "wrapped"),
        (reply_with(gzip.compress(b"zipped"), "Content-Encoding: gzip"), "zipped"),
        (reply_with(b"many", *(f"X-{n}: {n}" for n in range(110))), "many"),
        (
            reply_with("café pässword".encode("latin-1"), "Content-Type: a/b; charset=latin1"),
            "café ***",
        ),
        (reply_with("wide".encode("utf-16"), 'Content-Type: a/b; charset="UTF-16"'), "wide"),
        (reply_with("café".encode(), "Content-Type: a/b; charset=zip"), "café"),
        (reply_with(b"not gzip", "Content-Encoding: gzip"), "encoding that can't be read.]"),
    ],
    ids=["raw deflate", "deflate", "gzip", "headers", "latin-1", "utf-16", "no charset", "corrupt"],
)
def test_a_200_is_a_success_with_readable_text(reply, text):
    with server(lambda _: reply) as (url, _):
        attempt = asyncio.run(call(url, secret="pässword"))

    assert attempt.code == 200
    assert attempt.output.text().endswith(text)


@pytest.mark.slow
def test_a_server_may_take_long_to_read_a_large_body():
    """Past the 30 s after which a socket with a TCP_USER_TIMEOUT would give up."""
    with server(lambda _: OK, lambda: threading.Event().wait(35)) as (url, requests):
        direct = asyncio.run(call(url, method="POST", body="x" * 30_000_000))

    assert (direct.code, len(requests[0][1])) == (200, 30_000_000)


def test_slow_names_hold_up_no_other_and_the_resolvers_order_is_kept(monkeypatch):
    real, answered = socket.getaddrinfo, threading.Event()

    def resolve(host, *rest, **options):
        if host == b"two.test":
            return [real(one, *rest, **options)[0] for one in ("127.0.0.9", "127.0.0.1")]
        answered.wait(60)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    async def beside_slow_ones(port):
        slow = [asyncio.create_task(call(f"http://slow{n}.test")) for n in range(50)]
        await call(f"http://two.test:{port}")
        assert not any(task.done() for task in slow)
        answered.set()
        return await asyncio.gather(*slow, return_exceptions=True)

    async def on_both_addresses():
        reached = []

        async def answer(reader, writer):
            reached.append(writer.get_extra_info("sockname")[0])
            await reader.readuntil(b"\r\n\r\n")
            writer.write(OK)
            writer.close()

        port = unused_port()
        async with await asyncio.start_server(answer, ["127.0.0.1", "127.0.0.9"], port):
            monkeypatch.setattr(socket, "getaddrinfo", resolve)
            return reached, await beside_slow_ones(port)

    reached, failures = asyncio.run(on_both_addresses())

    assert reached == ["127.0.0.9"]
    assert {type(failure) for failure in failures} == {Unreachable}


def test_a_call_that_was_never_sent_is_unreachable():
    with pytest.raises(Unreachable, match=r"^the server can't be reached: Connection refused$"):
        asyncio.run(call(f"http://127.0.0.1:{unused_port()}"))


def test_the_nodes_proxy_variables_do_not_divert_a_call(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{unused_port()}")
    with server(lambda _: OK) as (url, _):
        assert asyncio.run(call(url)).code == 200


def test_a_call_that_waits_for_a_connection_gets_that_of_a_cancelled_one(monkeypatch, target):
    async def behind_a_held_one():
        held = asyncio.create_task(call(f"{target.url}/hold"))
        await asyncio.to_thread(wait_for, lambda: target.calls, "the first call arrives")
        waiting = asyncio.create_task(call(target.url))
        await asyncio.sleep(0.5)  # Past the timers that libcurl sets as it connects.
        held.cancel()
        return await asyncio.wait_for(waiting, curl.CONNECT_SECONDS / 2)

    monkeypatch.setattr(curl.Client, "most_connections", 1)

    assert asyncio.run(behind_a_held_one()).code == 200
