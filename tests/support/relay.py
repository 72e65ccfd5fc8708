"""A faulty link for a rank of a test: its connections pass through a relay that changes one bit."""

import socket
import threading
from contextlib import suppress

from plait._runtime.net import sockets


def change_a_bit(own_address: str, offset: int, is_chosen=lambda: True) -> None:
    """The bit is at this offset of what comes in on each chosen connection that the rank opens."""
    dial = sockets.dial

    def carry(source: socket.socket, target: socket.socket, left: int) -> None:
        with suppress(OSError):
            while data := bytearray(source.recv(1 << 16)):
                if 0 <= left < len(data):
                    data[left] ^= 1
                left -= len(data)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    async def dial_through_relay(address, deadline, from_port=0):
        far = await dial(address, deadline, from_port)
        if not is_chosen():
            return far
        far.setblocking(True)
        with socket.create_server((own_address, 0)) as listener:
            connected = await dial(listener.getsockname(), deadline)
            near = listener.accept()[0]
        for arguments in ((near, far, -1), (far, near, offset)):
            threading.Thread(target=carry, args=arguments, daemon=True).start()
        return connected

    sockets.dial = dial_through_relay
