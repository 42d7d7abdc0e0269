"""Where a call may go, judged on the address that is connected to and not on the name."""

import errno
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

from django.conf import settings

NAT64 = IPv6Network("64:ff9b::/96")


def is_denied(address: str, denied: Iterable[IPv4Network | IPv6Network]) -> bool:
    ip = ip_address(address)
    forms = [ip]
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in NAT64):
        forms.append(IPv4Address(ip.packed[-4:]))
    if any(form.is_unspecified for form in forms):  # Connecting to it reaches this machine.
        forms += [ip_address("127.0.0.1"), ip_address("::1")]
    return any(form in network for network in denied for form in forms)


def allowed_socket(target: tuple[Any, ...]) -> socket.socket:
    """The client asks for each socket here, with the address that it is about to connect to."""
    family, kind, protocol, _, (host, *_) = target
    # A number such as 2130706433 is an address too.
    address = str(socket.getaddrinfo(host, 0, flags=socket.AI_NUMERICHOST)[0][4][0])
    if is_denied(address, settings.DENIED_NETWORKS):
        raise OSError(errno.EACCES, f"calls to {address} are denied (TICKWELL_DENIED_NETWORKS)")
    return socket.socket(family, kind, protocol)
