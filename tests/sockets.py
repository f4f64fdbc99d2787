"""Reads from strace's record which addresses a program and all its children used. It sees compiled libraries too."""

import re
from ipaddress import ip_address
from typing import NamedTuple

TRACING = ["--follow-forks", "--seccomp-bpf", "--trace=bind,connect,sendto,sendmsg,sendmmsg", "--output"]
DNS_PORT = 53
RESOLVER = "io.systemd.Resolve"  # looks names up for whoever connects to its socket


class Contact(NamedTuple):
    process: str
    call: str
    address: str
    port: int | None

    @property
    def is_local(self):
        """A look-up is not, even at a resolver on loopback, which would pass it on."""
        if self.port is None:
            return RESOLVER not in self.address
        return ip_address(self.address).is_loopback and self.port != DNS_PORT


def read_contacts(trace):
    contacts = []
    for process, call, arguments in re.findall(r"^(\d+) +(?:<\.\.\. )?(\w+)(.*)", trace, re.MULTILINE):
        found = re.findall(r'sa_family=AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', arguments)
        assert len(found) == arguments.count("sa_family=AF_INET"), f"An address was not understood: {arguments}"
        contacts += [Contact(process, call, address, int(port)) for port, address in found]
        contacts += [Contact(process, call, path, None) for path in re.findall(r'sun_path="([^"]+)"', arguments)]
    return contacts
