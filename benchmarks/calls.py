"""What Python jobs call in the benchmarks."""

import os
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
