"""A descriptor that becomes readable when another process has ended."""

import errno
import os
import select
import socket
import threading
from contextlib import suppress

from plait._system import pidfd_open

LOOK_MILLISECONDS = 10


def exit_notice(pid: int) -> int:
    """The process must not have been reaped yet. The caller closes the descriptor."""
    try:
        return pidfd_open(pid)
    except OSError as error:
        # Linux before 5.3 has no pidfds, and some sandboxes refuse them.
        if error.errno not in (errno.ENOSYS, errno.EPERM, errno.EACCES, errno.ENODEV):
            raise
    status = os.open(f"/proc/{pid}/stat", os.O_RDONLY)  # It stays this process's, unlike the id.
    notice, sender = socket.socketpair()
    threading.Thread(target=_watch, args=(status, sender), name="plait-exit", daemon=True).start()
    return notice.detach()


def _watch(status: int, sender: socket.socket) -> None:
    abandoned = select.poll()
    abandoned.register(sender, select.POLLIN)
    while _is_running(status) and not abandoned.poll(LOOK_MILLISECONDS):
        pass
    os.close(status)
    with sender, suppress(OSError):
        sender.send(b"\0", socket.MSG_NOSIGNAL)  # To close is not enough: a fork may have a copy.


def _is_running(status: int) -> bool:
    try:
        fields = os.pread(status, 4096, 0).rpartition(b")")[2].split()
    except OSError:
        return False
    # The first thread is a zombie from its own end on, while others may still run.
    return bool(fields) and (fields[0] not in b"ZX" or int(fields[17]) > 1)
