"""MPI.pickle, by which the lowercase methods turn objects into bytes."""

import os
import pickle as standard
from collections.abc import Callable, Iterable
from typing import Any

from plait import _core
from plait._mpi.memory import buffer


def _from_environment(name: str, default: int) -> int:
    text = os.environ.get(f"MPI4PY_PICKLE_{name}", "").strip()
    if text and not text.removeprefix("-").isdecimal():
        raise ValueError(f"MPI4PY_PICKLE_{name} is {text!r}; allowed: a whole number")
    return int(text or default)


DEFAULT_PROTOCOL = _from_environment("PROTOCOL", standard.HIGHEST_PROTOCOL)
DEFAULT_THRESHOLD = _from_environment("THRESHOLD", 256 << 10)


class Pickle:
    """A way to serialise objects. Call `MPI.pickle.__init__(dumps, loads)` to choose another."""

    def __init__(
        self,
        dumps: Callable[..., bytes] | None = None,
        loads: Callable[[Any], Any] | None = None,
        protocol: int | None = None,
        threshold: int | None = None,
    ) -> None:
        self._dumps: Callable[..., bytes] = dumps or standard.dumps
        self._loads: Callable[..., Any] = loads or standard.loads
        self.PROTOCOL, self.THRESHOLD = protocol, threshold

    @property
    def PROTOCOL(self) -> int | None:
        """With None, a `dumps` that is not pickle's is given no protocol."""
        return self._protocol

    @PROTOCOL.setter
    def PROTOCOL(self, protocol: int | None) -> None:
        is_standard = self._dumps is standard.dumps and self._loads is standard.loads
        takes_default = protocol is None and self._dumps is standard.dumps
        self._protocol = DEFAULT_PROTOCOL if takes_default else protocol
        is_standard &= self._protocol == standard.HIGHEST_PROTOCOL
        if globals().get("pickle", self) is self:
            _core.set_mpi_pickle(self._dumps, self._loads, self._protocol, is_standard)

    @property
    def THRESHOLD(self) -> int:
        """From this many bytes on, `dumps_oob` leaves a buffer out of the pickle."""
        return self._threshold

    @THRESHOLD.setter
    def THRESHOLD(self, threshold: int | None) -> None:
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold

    def dumps(self, obj: Any) -> bytes:
        return self._dumps(obj) if self._protocol is None else self._dumps(obj, self._protocol)

    def loads(self, data: Any) -> Any:
        return self._loads(data if self._loads is standard.loads else bytes(data))

    def dumps_oob(self, obj: Any) -> tuple[bytes, list[buffer]]:
        buffers = []

        def is_in_band(given: standard.PickleBuffer) -> bool:
            raw = given.raw()
            if raw.nbytes >= self._threshold:
                buffers.append(buffer(raw))
            return raw.nbytes < self._threshold

        protocol = max(self._protocol or 0, 5)  # the first that has such buffers
        return self._dumps(obj, protocol, buffer_callback=is_in_band), buffers

    def loads_oob(self, data: Any, buffers: Iterable[Any]) -> Any:
        return self._loads(data, buffers=buffers)


pickle = Pickle()
