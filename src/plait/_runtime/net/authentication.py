"""The check of who is at the other end of a new connection.

On a Unix socket the kernel vouches for the user. Over loopback nobody else can read or change the
bytes, so both ends only prove that they know the secret. Any other connection uses TLS.
"""

import hmac
import os

from plait import _core
from plait._runtime.net import sockets
from plait._runtime.net.stream import Stream
from plait._runtime.net.tls import new_session

GREETING = b"plait\0\0\2"
NONCE_BYTES = PROOF_BYTES = 32
TLS_HANDSHAKE = b"\x16"  # the first byte of that kind of record
# OpenSSL's words for the alerts with which its versions refuse a key.
KEY_REFUSALS = ("alert decrypt error", "alert illegal parameter")


class WrongSecretError(ConnectionError):
    """The other end speaks our protocol, but does not share our secret."""

    def __init__(self) -> None:
        super().__init__("the other end has another secret")


def derive(secret: bytes, *parts: bytes) -> bytes:
    return hmac.digest(secret, b"".join(parts), "sha256")


def listeners_secret(secret: bytes, kind: str, rank: int) -> bytes:
    """Each listener has its own, so that a connection cannot be diverted to another."""
    return derive(secret, f"{kind} {rank}".encode())


async def authenticate_listener(stream: Stream, secret: bytes) -> None:
    if sockets.is_over_loopback(stream.socket):
        return await _answer_challenge(stream, secret)
    try:
        await _start_tls(stream, secret, is_server=False)
    except _core.TlsError as error:
        if str(error).endswith(KEY_REFUSALS):
            raise WrongSecretError from None
        raise


async def authenticate_caller(stream: Stream, secret: bytes) -> None:
    if stream.is_unix:
        if not sockets.is_same_user(stream.socket):
            raise ConnectionError("another user's process")
    # A caller from elsewhere may arrive through a relay on this host.
    elif sockets.is_over_loopback(stream.socket) and await stream.peek() != TLS_HANDSHAKE:
        await _challenge(stream, secret)
    else:
        await _start_tls(stream, secret, is_server=True)


async def _start_tls(stream: Stream, secret: bytes, is_server: bool) -> None:
    tls = new_session(derive(secret, b"tls"), is_server)
    try:
        while not tls.handshake():
            await stream.write(tls.take_outgoing())
            tls.feed(await stream.read(tls.missing_bytes))
    except _core.TlsError:
        stream.send_alert(tls)
        raise
    await stream.write(tls.take_outgoing())
    stream.tls = tls


async def _answer_challenge(stream: Stream, secret: bytes) -> None:
    await stream.write(GREETING)
    challenge = await stream.read(len(GREETING) + NONCE_BYTES)
    if not challenge.startswith(GREETING):
        raise ConnectionError("something else than Plait is listening there")
    nonce = os.urandom(NONCE_BYTES)
    await stream.write(nonce + derive(secret, b"dial", challenge, nonce))
    proof = await stream.read(PROOF_BYTES)
    if not hmac.compare_digest(proof, derive(secret, b"accept", challenge, nonce)):
        raise WrongSecretError


async def _challenge(stream: Stream, secret: bytes) -> None:
    if await stream.read(len(GREETING)) != GREETING:
        raise ConnectionError("something else than Plait is calling")
    challenge = GREETING + os.urandom(NONCE_BYTES)
    await stream.write(challenge)
    nonce, proof = await stream.read(NONCE_BYTES), await stream.read(PROOF_BYTES)
    if not hmac.compare_digest(proof, derive(secret, b"dial", challenge, nonce)):
        await stream.write(bytes(PROOF_BYTES))
        raise WrongSecretError
    await stream.write(derive(secret, b"accept", challenge, nonce))
