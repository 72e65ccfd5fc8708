"""What the timing loop needs from a library."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .case import Array, BenchCase

Call = Callable[[], object]


class Library(Protocol):
    """The calls that the timing loop makes on a library."""

    rank: int
    size: int
    barrier: Call

    def empty(self, length: int, dtype: np.dtype[Any], shared: bool) -> Array: ...

    def prepare(self, case: BenchCase, x: Array, out: Array) -> tuple[Call, Array]:
        """The call to time, and where it leaves its result.

        The call is one Python function around the library's own, with its arrays made ready. An
        exchange builds its items inside the call, as a user's loop does.
        """

    def largest(self, value: float) -> float:
        """The largest of all ranks' values."""

    def close(self) -> None: ...
