"""Where a call may go, judged on the address that is connected to and not on the name.

The client can't be asked before it connects, so names are resolved here and it is given only
addresses that have passed. A name that changes its answer later changes nothing.
"""

import asyncio
import socket
from collections.abc import Iterable
from datetime import timedelta
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from pathlib import Path

from django.conf import settings
from pyreqwest.client import Client, ClientBuilder
from pyreqwest.exceptions import BuilderError

from jobs.actions.attempt import Failure

NAT64 = IPv6Network("64:ff9b::/96")
CONNECT_TIMEOUT = timedelta(seconds=10)  # Then the host's next address is tried.
REMEMBER_SECONDS = 5  # One lookup serves a burst, and a service that moves is soon followed.

_lookups: dict[str, asyncio.Task[list[str]]] = {}


def is_denied(address: str, denied: Iterable[IPv4Network | IPv6Network]) -> bool:
    ip = ip_address(address)
    forms = [ip]
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in NAT64):
        forms.append(IPv4Address(ip.packed[-4:]))
    if any(form.is_unspecified for form in forms):  # Connecting to it reaches this machine.
        forms += [ip_address("127.0.0.1"), ip_address("::1")]
    return any(form in network for network in denied for form in forms)


async def addresses_of(host: str) -> list[str]:
    """Shared with the host's other calls: one that finds an address down moves it to the end."""
    if not (lookup := _lookups.get(host)):
        lookup = _lookups[host] = asyncio.create_task(_look_up(host))
        lookup.add_done_callback(lambda done: _forget_later(host, done))
    return lookup.result() if lookup.done() else await asyncio.shield(lookup)


def _forget_later(host: str, lookup: asyncio.Task[list[str]]) -> None:
    seconds = 0 if lookup.cancelled() or lookup.exception() else REMEMBER_SECONDS
    lookup.get_loop().call_later(seconds, _lookups.pop, host)


async def _look_up(host: str) -> list[str]:
    try:
        loop = asyncio.get_running_loop()
        found = await loop.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Failure(f"{host} could not be looked up: {error.strerror}") from error
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if allowed := [one for one in addresses if not is_denied(one, settings.DENIED_NETWORKS)]:
        return allowed
    raise Failure(f"calls to {addresses[0]} are denied (TICKWELL_DENIED_NETWORKS)")


def _builder() -> ClientBuilder:
    """A proxy or a redirect that the client followed itself would go round the check."""
    builder = ClientBuilder().no_proxy().follow_redirects(False)
    return builder.user_agent("Tickwell").connect_timeout(CONNECT_TIMEOUT)


@lru_cache(maxsize=1)
def plain_client() -> Client:
    """For http, whose URL can name the address. Its threads would not survive a fork."""
    return _builder().build()


def secure_client(host: str, address: str, ca_file: str | None) -> Client:
    """For https, whose URL must name the host that the certificate is checked against."""
    try:
        return _pinned_client(host, address, ca_file and Path(ca_file).expanduser().read_bytes())
    except OSError as error:
        raise Failure(f"ca_file {ca_file}: {error.strerror}") from error
    except BuilderError as error:
        raise Failure(f"ca_file {ca_file}: it holds no valid certificate") from error


@lru_cache(maxsize=256)
def _pinned_client(host: str, address: str, authority: bytes | None) -> Client:
    builder = _builder().resolve(host, address, 0)
    return (builder.add_root_certificate_pem(authority) if authority else builder).build()
