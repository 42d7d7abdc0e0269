"""Where a call may go, judged on the address that is connected to and not on the name.

The client can't be asked before it connects, so names are resolved here and it is given only
addresses that have passed. A name that changes its answer later changes nothing.
"""

import asyncio
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from django.conf import settings

from jobs.actions.attempt import Failure

NAT64 = IPv6Network("64:ff9b::/96")
REMEMBER_SECONDS = 5  # One lookup serves a burst, and a service that moves is soon followed.

_lookups: dict[str, asyncio.Task[tuple[str, ...]]] = {}


def is_denied(address: str, denied: Iterable[IPv4Network | IPv6Network]) -> bool:
    ip = ip_address(address)
    forms = [ip]
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in NAT64):
        forms.append(IPv4Address(ip.packed[-4:]))
    if any(form.is_unspecified for form in forms):  # Connecting to it reaches this machine.
        forms += [ip_address("127.0.0.1"), ip_address("::1")]
    return any(form in network for network in denied for form in forms)


async def addresses_of(host: str) -> tuple[str, ...]:
    if not (lookup := _lookups.get(host)):
        lookup = _lookups[host] = asyncio.create_task(_look_up(host))
        lookup.add_done_callback(lambda done: _forget_later(host, done))
    return lookup.result() if lookup.done() else await asyncio.shield(lookup)


def _forget_later(host: str, lookup: asyncio.Task[tuple[str, ...]]) -> None:
    seconds = 0 if lookup.cancelled() or lookup.exception() else REMEMBER_SECONDS
    lookup.get_loop().call_later(seconds, _lookups.pop, host)


async def _look_up(host: str) -> tuple[str, ...]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, 0, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Failure(f"{host} could not be looked up: {error.strerror}") from error
    addresses = sorted({str(entry[4][0]) for entry in found})
    if allowed := tuple(one for one in addresses if not is_denied(one, settings.DENIED_NETWORKS)):
        return allowed
    raise Failure(f"calls to {addresses[0]} are denied (TICKWELL_DENIED_NETWORKS)")
