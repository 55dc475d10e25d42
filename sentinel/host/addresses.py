"""Reads a `struct sockaddr`, as Linux lays it out."""

from ipaddress import IPv4Address, IPv6Address

_INET, _INET6 = b"\x02\x00", b"\x0a\x00"
_PROBES = (0, 65535)  # a resolver connects a datagram socket to these only to learn its route


def ip_and_port(raw: bytes) -> tuple[str, int] | None:
    """Returns the address and port of an IPv4 or IPv6 socket. None for other kinds, and for a resolver's probes."""
    port = int.from_bytes(raw[2:4], "big")
    if raw[:2] == _INET and len(raw) >= 8 and port not in _PROBES:
        return str(IPv4Address(raw[4:8])), port
    if raw[:2] == _INET6 and len(raw) >= 24 and port not in _PROBES:
        address = IPv6Address(raw[8:24])
        return str(address.ipv4_mapped or address), port
    return None
