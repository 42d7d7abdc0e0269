"""What Python jobs call in the benchmarks."""

import os
import socket
from functools import cache
from http.client import HTTPConnection
from urllib.parse import urlsplit


def call(url: str) -> None:
    """Call the sink, and say which run this is as an HTTP job would."""
    names = ("Run-Id", "Attempt", "Scheduled-For")
    headers = {
        f"Tickwell-{name}": os.environ.get(f"TICKWELL_{name.upper().replace('-', '_')}", "")
        for name in names
    }
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc)
    connection.request("GET", address.path, headers=headers)
    connection.getresponse().read()
    connection.close()


@cache
def _connection(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port))


def ping(port: int, path: str) -> None:
    """As little as a job can do that the sink sees, so that the scheduler is what is timed."""
    _connection(port).sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
    _connection(port).recv(100)
