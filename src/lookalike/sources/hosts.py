"""Decide which hosts a table's URLs may reach: those on the public internet, and those that the user allows."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from lookalike.errors import UsageError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_public_address(text: str) -> bool:
    """Tell whether an IP address is on the public internet. An IPv6 address that wraps an IPv4 one counts as that."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64:
            address = ipaddress.IPv4Address(address.packed[-4:])
        elif address.is_site_local:
            return False
        else:
            address = address.ipv4_mapped or address.sixtofour or address
    return address.is_global and not (address.is_multicast or address.is_reserved)


def host_of(url: str) -> str:
    """Return a URL's host as `--allow-host` takes it, with the port if the URL names one. Raises ValueError."""
    parts = urlsplit(url)
    if not parts.hostname:
        raise ValueError("it names no host")
    name = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{name}:{parts.port}" if parts.port else name


def parse_allowed_host(text: str) -> str:
    """Return the one spelling of a host that a user allows. It may be given as a whole URL."""
    try:
        return host_of(text.strip() if "://" in text else f"//{text.strip()}")
    except ValueError:
        raise UsageError(f"--allow-host takes a host such as images.lan or 10.0.0.5:8000, not {text!r}") from None


def is_allowed(url: str, allowed_hosts: Iterable[str]) -> bool:
    """Tell whether a URL's host is allowed. One that is allowed without a port is so on every port."""
    parts = urlsplit(url)
    port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    for host in allowed_hosts:
        allowed = urlsplit(f"//{host}")
        if allowed.hostname == parts.hostname and allowed.port in (None, port):
            return True
    return False
