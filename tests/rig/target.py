"""A loopback HTTP service that keeps its own record of the calls it gets."""

import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    at: float
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def slot(self):
        return datetime.fromisoformat(self.headers["tickwell-scheduled-for"]).timestamp()

    @property
    def attempt(self):
        return int(self.headers["tickwell-attempt"])


class Handler(BaseHTTPRequestHandler):
    """/hold waits for `release`, /status/N answers N, /endless never ends, /echo gives the body."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def answer(self):
        at, body = time.time(), self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.calls.append(Call(at, self.command, self.path, headers, body))
        if self.path.startswith("/drop"):
            self.close_connection = True
            return
        if self.path.startswith("/until-hang-up"):
            self.server.hang_ups.append(self.rfile.read())
            return
        if self.path.startswith("/hold"):
            self.server.released.wait()
        self.send_response(int(self.path.split("/")[2]) if "/status/" in self.path else 200)
        self.send_header(
            "location",
            (self.path.partition("?to=")[2] or self.path) if "?to=" in self.path else "/elsewhere",
        )
        if seconds := self.path.partition("?retry-after=")[2]:
            self.send_header("retry-after", seconds)
        if self.path.startswith("/endless"):
            self.end_headers()
            while not self.server.released.is_set():
                self.wfile.write(b"x" * 65536)
            return
        reply = body if self.path.startswith("/echo") else b"ok"
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


class Target(ThreadingHTTPServer):
    request_queue_size = 2048

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.hang_ups = [], []
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def calls_to(self, prefix):
        return [call for call in list(self.calls) if call.path.startswith(prefix)]

    def release(self):
        self.released.set()

    def handle_error(self, *_):
        """Callers are killed and time out on purpose."""

    def close(self):
        self.release()
        self.shutdown()
        self.server_close()
