"""Sockets and addresses. Every socket is non-blocking, and closed in a forked child."""

import errno
import os
import socket
import struct
import weakref
from contextlib import suppress
from hashlib import blake2b

from plait._runtime.net.reactor import WRITABLE, ready
from plait.errors import ArgumentError

Address = tuple[str, int]

LOOPBACK = "127.0.0.1"
BACKLOG = 4096  # The kernel may allow less. socket.SOMAXCONN is 128 in some builds of Python.
NEARBY_MICROSECONDS = 1000  # of a round trip
_MIN_RTT = struct.Struct("148xI")  # in Linux's tcp_info

_live: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


def adopt(sock: socket.socket) -> socket.socket:
    sock.setblocking(False)
    _live.add(sock)
    return sock


def fresh_socket_name() -> str:
    return os.urandom(16).hex()


def listen_at(socket_name: str) -> socket.socket:
    """A Unix socket in the abstract namespace, so a killed job leaves no file."""
    sock = adopt(socket.socket(socket.AF_UNIX))
    try:
        sock.bind(_unix_name(socket_name))
    except OSError:
        sock.close()
        raise
    sock.listen(BACKLOG)
    return sock


def try_connect(socket_name: str) -> socket.socket | None:
    """Connect to this user's Unix socket, if it exists on this host.

    BlockingIOError says that it does exist, but that its backlog is full just now.
    """
    sock = adopt(socket.socket(socket.AF_UNIX))
    if (code := sock.connect_ex(_unix_name(socket_name))) == 0 and is_same_user(sock):
        return sock
    sock.close()
    if code == errno.EAGAIN:
        raise BlockingIOError(code, os.strerror(code))
    return None


def is_here(socket_name: str) -> bool:
    """Whether somebody on this host listens there."""
    try:
        sock = try_connect(socket_name)
    except BlockingIOError:
        return True
    if sock is not None:
        sock.close()
    return sock is not None


def is_deserted(socket_name: str) -> bool:
    """Whether nobody listens there. A listener whose queue is full gives another error."""
    with adopt(socket.socket(socket.AF_UNIX)) as sock:
        return sock.connect_ex(_unix_name(socket_name)) == errno.ECONNREFUSED


def peer_credentials(sock: socket.socket) -> tuple[int, int]:
    """The ids of the process at the other end of a Unix socket, and of its user."""
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    process, user, _ = struct.unpack("iII", credentials)
    return process, user


def is_same_user(sock: socket.socket) -> bool:
    return peer_credentials(sock)[1] == os.geteuid()


def listen_on(host: str, port: int) -> socket.socket:
    """An empty host means every address, and port 0 any port."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return adopt(
            socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=both)
        )
    except OSError as error:
        raise ArgumentError(
            f"cannot listen on {host or 'any address'}, port {port}: "
            f"{os.strerror(error.errno or 0)}; allowed: an address of this host, and a free port"
        ) from None


async def dial(address: Address, deadline: float, from_port: int = 0) -> socket.socket:
    """`from_port` is only a wish."""
    failure = OSError(errno.EHOSTUNREACH, "no address")
    for family, kind, _, _, target in socket.getaddrinfo(*address, type=socket.SOCK_STREAM):
        sock = None
        try:
            sock = adopt(socket.socket(family, kind))
            if from_port:
                with suppress(OSError, OverflowError):
                    sock.bind(("", from_port))
            if (code := sock.connect_ex(target)) == errno.EINPROGRESS:
                await ready(sock, WRITABLE, deadline)
                code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            # With nobody listening, a connection to this host can get its target as its own port.
            if not code and sock.getsockname() == sock.getpeername():
                code = errno.ECONNREFUSED
            if code:
                raise OSError(code, os.strerror(code))
            connected, sock = sock, None
            return connected
        except OSError as error:
            failure = error
        finally:
            if sock is not None:
                sock.close()
    raise failure


def silence_limit(timeout: float) -> int:
    """The seconds for which a peer's kernel may be silent before its link counts as cut."""
    return int(min(max(timeout / 2, 2), 30))


def keep_alive(sock: socket.socket, seconds: int, also_when_sending: bool) -> None:
    """Fail if the peer's kernel is silent for so long. That of a stopped process still answers."""
    interval = max(1, seconds // 6)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (
        (socket.TCP_KEEPIDLE, interval),
        (socket.TCP_KEEPINTVL, interval),
        (socket.TCP_KEEPCNT, max(1, seconds // interval - 1)),
        (socket.TCP_USER_TIMEOUT, 1000 * seconds * also_when_sending),
    ):
        sock.setsockopt(socket.IPPROTO_TCP, option, value)


def avoid_pacing(sock: socket.socket) -> None:
    """BBR spreads a burst out to the average rate, with a timer for each step, and a collective is
    made of bursts. Over a long path the system's choice stands."""
    with suppress(OSError, struct.error):
        control = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16)
        info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _MIN_RTT.size)
        if control.startswith(b"bbr") and _MIN_RTT.unpack(info)[0] < NEARBY_MICROSECONDS:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")


def is_loopback(host: str) -> bool:
    """Going by its spelling, so that one host needs no DNS."""
    return host.lower() in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")


def own_address(sock: socket.socket) -> str:
    return str(sock.getsockname()[0]).removeprefix("::ffff:")


def peer_address(sock: socket.socket) -> str:
    return str(sock.getpeername()[0]).removeprefix("::ffff:")


def is_over_loopback(sock: socket.socket) -> bool:
    try:
        return is_loopback(peer_address(sock))
    except OSError:
        raise ConnectionResetError("the connection was closed") from None


def address_towards(host: str) -> str | None:
    """This host's address on the route to another, unless that is loopback. Sends nothing."""
    try:
        family, kind, _, _, target = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as sock:
            sock.connect(target)
            address = own_address(sock)
    except OSError:
        return None
    return None if is_loopback(address) else address


def is_elsewhere(host: str) -> bool:
    """Whether the name is known, and not this host's."""
    try:
        family, kind, _, _, target = socket.getaddrinfo(host, 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as sock:
            sock.bind(target)
    except OSError as error:
        return error.errno == errno.EADDRNOTAVAIL
    return False


def _unix_name(socket_name: str) -> str:
    return f"\0plait-{os.geteuid()}-{blake2b(socket_name.encode(), digest_size=16).hexdigest()}"


def _close_all() -> None:
    for sock in list(_live):
        sock.close()


os.register_at_fork(after_in_child=_close_all)
