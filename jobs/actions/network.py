"""Looking up a host, and whether a call may go to an address."""

import asyncio
import socket
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from jobs.actions.attempt import Unreachable

NAT64 = IPv6Network("64:ff9b::/96")
REMEMBER_SECONDS = 5  # One lookup serves a burst, and a service that moves is soon followed.

# A thread for each name under way. The event loop's own resolver has two, which slow names fill.
_resolver = ThreadPoolExecutor(4096, "resolver")
_lookups: dict[str, asyncio.Future[tuple[str, ...]]] = {}


def is_denied(address: str, denied: Iterable[IPv4Network | IPv6Network]) -> bool:
    ip = ip_address(address)
    forms = [ip]
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in NAT64):
        forms.append(IPv4Address(ip.packed[-4:]))
    if any(form.is_unspecified for form in forms):  # Connecting to it reaches this machine.
        forms += [ip_address("127.0.0.1"), ip_address("::1")]
    return any(form in network for network in denied for form in forms)


async def addresses_of(host: str) -> tuple[str, ...]:
    """In the resolver's order of preference."""
    if not (lookup := _lookups.get(host)):
        loop = asyncio.get_running_loop()
        lookup = _lookups[host] = loop.run_in_executor(_resolver, _look_up, host)
        lookup.add_done_callback(lambda done: _forget_later(host, done))
    return lookup.result() if lookup.done() else await asyncio.shield(lookup)


def _forget_later(host: str, lookup: asyncio.Future[tuple[str, ...]]) -> None:
    seconds = 0 if lookup.cancelled() or lookup.exception() else REMEMBER_SECONDS
    lookup.get_loop().call_later(seconds, _lookups.pop, host)


def _look_up(host: str) -> tuple[str, ...]:
    try:
        found = socket.getaddrinfo(host.encode(), 0, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Unreachable(f"{host} could not be looked up: {error.strerror}") from error
    return tuple(dict.fromkeys(str(entry[4][0]) for entry in found))
