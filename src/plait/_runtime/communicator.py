"""The Communicator: a group of ranks, as a user holds it."""

import math
import weakref
from collections.abc import Sequence
from types import TracebackType
from typing import NoReturn, Self, overload

import numpy as np
from numpy.typing import DTypeLike

from plait._core import as_array, wait_all, wait_any
from plait._runtime import agreement, dtypes
from plait._runtime.endpoint import Endpoint
from plait._runtime.operands.arrays import Array
from plait._runtime.operations import Operations
from plait._runtime.settings import Patience, read_settings
from plait._runtime.split import SPLIT_CALLS, split
from plait._util import hardware
from plait._util.arguments import checked_shape
from plait.errors import ArgumentError

# The core's functions are taken from here, since they need what `operations` has set up.
__all__ = ["Communicator", "asarray", "wait_all", "wait_any"]


def asarray(x: object) -> Array:
    """`x` as a NumPy array over the same memory."""
    return as_array(x)


class Communicator(Operations):
    """A group of ranks that make the same collective calls in the same order.

    `plait.init` makes one. Arrays are NumPy arrays, or DLPack or buffer objects, and are split and
    joined along axis 0. A collective returns its result; with `async_op=True` it returns a `Work`.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        weakref.finalize(self, endpoint.finalize)

    @overload
    def split(self, color: int, key: int = 0) -> "Communicator": ...
    @overload
    def split(self, color: int | None, key: int = 0) -> "Communicator | None": ...
    def split(self, color: int | None, key: int = 0) -> "Communicator | None":
        """A communicator of the ranks with this color, by key and then rank. None for None."""
        end = self._engine.collectives + SPLIT_CALLS
        try:
            endpoint = split(self, color, key)
        except BaseException as error:
            if self._engine.collectives < end and not self._engine.stopped:
                self._engine.hooks.refuse_after(self, "split", error)
            raise
        return Communicator(endpoint) if endpoint else None

    def agree(self, flag: object = True) -> bool:
        """Whether the flag is true on all surviving ranks. All get the same answer.

        It works also when the communicator has failed.
        """
        is_true = agreement.checked_flag(flag)
        return bool(agreement.agree(self, is_true, expects_failure=not is_true)[0])

    def shrink(self) -> "Communicator":
        """A communicator of the surviving ranks, in their order. This one fails, if it has not."""
        from plait._runtime.shrink import shrink

        agreement.require_member(self._endpoint)
        agreement.revoke(self._endpoint)
        return Communicator(shrink(self._endpoint))

    def grow(self, size: int | None = None) -> "Communicator":
        """A communicator of these ranks and those that wait to join, or this one if none do.

        With `size`, it waits until it can have just so many ranks.
        """
        from plait._runtime.grow import grow

        endpoint = grow(self, size)
        return Communicator(endpoint) if endpoint else self

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> Array:
        """An array in the shared heap. Collectives copy nothing if all ranks pass such arrays."""
        if self._engine.stopped:
            self._endpoint.watchdog()
        dims, element = checked_shape(shape), dtypes.as_dtype(dtype)
        dtypes.check_movable("the array", element)
        size = math.prod(dims) * element.itemsize
        if size > hardware.memory_bytes():
            raise ArgumentError(
                f"shape is {dims}, which takes {size} bytes; "
                f"allowed: at most this machine's memory, {hardware.memory_bytes()} bytes"
            )
        return np.ndarray(dims, element, self._endpoint.allocate(size))

    @property
    def timeout(self) -> float | None:
        """The seconds without progress after which a wait fails. It may be changed.

        Until the user sets one, it does not apply to a wait for ranks that are merely late.
        """
        seconds = self._endpoint.watchdog.timeout
        return None if math.isinf(seconds) else seconds

    @timeout.setter
    def timeout(self, seconds: float | None) -> None:
        if not isinstance(seconds, Patience):  # the default, if a program puts it back
            seconds = read_settings(timeout=math.inf if seconds is None else seconds).timeout
        self._endpoint.watchdog.timeout = seconds

    @timeout.deleter
    def timeout(self) -> None:
        """Go back to the default, so that a timeout given to `init` limits only the start-up."""
        endpoint = self._endpoint
        endpoint.watchdog.timeout = read_settings().timeout
        endpoint.settings = endpoint.settings._replace(timeout=endpoint.watchdog.timeout)

    def close(self) -> None:
        """Finish pending sends and collectives, drop pending receives, and leave."""
        self._endpoint.close()

    def abort(self) -> None:
        """Leave at once. Pending work fails, here and on the peers."""
        self._endpoint.abort("aborted the communicator")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None or isinstance(error, SystemExit | GeneratorExit):
            self.close()
        else:
            self._endpoint.abort(f"raised {error!r}")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Communicator belongs to its process, and cannot be pickled or copied")

    def __repr__(self) -> str:
        return f"<plait.Communicator: rank {self.rank} of {self.size}>"
