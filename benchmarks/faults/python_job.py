"""What the suite's Python jobs run. It does the same as the shell jobs in jobs.py."""

import os
import select
import socket

HEADERS = ("Tickwell-Run-Id", "Tickwell-Attempt", "Tickwell-Scheduled-For", "Idempotency-Key")


def _variable(header: str) -> str:
    return os.environ[f"TICKWELL_{header.removeprefix('Tickwell-').replace('-', '_').upper()}"]


def call(port: int, path: str) -> None:
    headers = "".join(f"{name}: {_variable(name)}\r\n" for name in HEADERS)
    target = ("127.0.0.1", port)
    with socket.create_connection(target) as work, socket.create_connection(target) as signs:
        work.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())
        while not select.select([work], [], [], 0.25)[0]:
            signs.sendall(f"GET /working/{_variable('Run-Id')} HTTP/1.1\r\n\r\n".encode())
