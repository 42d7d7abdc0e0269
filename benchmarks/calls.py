"""What Python jobs call in the benchmarks."""

import socket
from functools import cache


@cache
def _connection(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port))


def ping(port: int, path: str) -> None:
    """As little as a job can do that the sink sees, so that the scheduler is what is timed."""
    _connection(port).sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
    _connection(port).recv(100)
