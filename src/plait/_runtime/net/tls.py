"""The making of TLS sessions, with the cipher suite that suits this machine."""

import math
import time
from functools import cache

from plait import _core
from plait._runtime.net import libraries

AES, CHACHA = "TLS_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256"
SAMPLE_BYTES, SAMPLES = 128 << 10, 4
# AES loses more when a core's other thread is busy too, as it is during a collective.
AES_HANDICAP = 1.25


def new_session(key: bytes, is_server: bool) -> _core.TlsSession:
    return _core.TlsSession(key, is_server, suites())


@cache
def suites() -> str:
    """The faster first. Which that is depends on the processor and on OpenSSL's version."""
    libraries.load_openssl()
    prefers_chacha = _seconds(CHACHA) < AES_HANDICAP * _seconds(AES)
    return f"{CHACHA}:{AES}" if prefers_chacha else f"{AES}:{CHACHA}"


def _seconds(suite: str) -> float:
    try:
        client, server = (_core.TlsSession(bytes(32), role, suite) for role in (False, True))
        for sender, receiver in ((client, server), (server, client), (client, server)):
            sender.handshake()
            receiver.feed(sender.take_outgoing())
        sample, best = bytes(SAMPLE_BYTES), math.inf
        for _ in range(SAMPLES):
            began = time.perf_counter()
            client.encrypt(sample)
            best = min(best, time.perf_counter() - began)
            client.take_outgoing()
    except _core.TlsError:  # a system's policy may forbid it
        return math.inf
    return best
