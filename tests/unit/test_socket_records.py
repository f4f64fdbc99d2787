"""The check on the demo's sockets can fail. These records are made up, so nothing is sent."""

import pytest

from tests.sockets import read_contacts


def version4(address, port):
    return f'{{sa_family=AF_INET, sin_port=htons({port}), sin_addr=inet_addr("{address}")}}'


def version6(address, port):
    place = f'inet_pton(AF_INET6, "{address}", &sin6_addr)'
    return f"{{sa_family=AF_INET6, sin6_port=htons({port}), sin6_flowinfo=htonl(0), {place}, sin6_scope_id=0}}"


@pytest.mark.parametrize(
    ("call", "is_local"),
    [
        (f"bind(3, {version4('127.0.0.1', 0)}, 16) = 0", True),
        (f"connect(3, {version6('::1', 4200)}, 28 <unfinished ...>", True),
        (f"bind(3, {version4('0.0.0.0', 8787)}, 16) = 0", False),
        (f"bind(3, {version6('::', 8787)}, 28) = 0", False),
        (f"connect(3, {version4('192.0.2.1', 443)}, 16) = -1 ENETUNREACH (Network is unreachable)", False),
        (f'sendto(3, "x", 1, 0, {version4("192.0.2.1", 8125)}, 16) = 1', False),
        (f"<... sendmmsg resumed>[{{msg_hdr={{msg_name={version6('2001:db8::1', 443)}}}}}], 1, 0) = 1", False),
        (f"connect(3, {version4('127.0.0.53', 53)}, 16) = 0", False),
        ('connect(3, {sa_family=AF_UNIX, sun_path="/run/systemd/resolve/io.systemd.Resolve"}, 42) = 0', False),
    ],
)
def test_only_loopback_without_a_look_up_is_local(call, is_local):
    (contact,) = read_contacts(f"71    +++ exited with 0 +++\n72    {call}\n")
    assert contact.is_local == is_local
