"""One measurement: its arrays, the values that go in, and the values that must come out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Values repeat with this prime period, which no block or chunk length is likely to share. It
# keeps the cost of the expected result independent of the number of ranks.
PERIOD = 10007
LARGEST_EXACT = {"int8": 127, "uint8": 127, "bfloat16": 256, "float16": 2048, "int16": 32767}
REDUCERS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "avg": np.mean,
}


class BenchCase(NamedTuple):
    """One call to be timed: its operation, size and options."""

    operation: str
    elements: int  # Of one rank's block, where the operation has blocks.
    dtype: str
    op: str | None
    root: int | None
    in_place: bool
    shared: bool = False  # Whether Plait gets arrays from `comm.empty`.


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  (It teaches NumPy the name.)
    return np.dtype(name)


def make_arrays(
    case: BenchCase, ranks: int, rank: int, empty: Callable[[int, np.dtype[Any]], Array]
) -> tuple[Array, Array]:
    """A rank's input and output. In place, one is the other or its own block of the other."""
    dtype, block = numpy_dtype(case.dtype), case.elements
    inputs = block * (ranks if case.operation in ("reduce_scatter", "scatter", "all_to_all") else 1)
    outputs = block * (ranks if case.operation in ("all_gather", "gather", "all_to_all") else 1)
    if not case.in_place:
        return empty(inputs, dtype), empty(outputs, dtype)
    whole = empty(max(inputs, outputs), dtype)
    own = whole[rank * block : (rank + 1) * block]
    return own if inputs < outputs else whole, own if outputs < inputs else whole


class CaseValues:
    """Inputs that depend on rank and position, and that reduce exactly in any order."""

    def __init__(self, case: BenchCase, ranks: int, seed: int) -> None:
        self._case, self._ranks = case, ranks
        random = np.random.default_rng(seed)
        if case.op == "prod":
            # At most four factors above 1 at each position, so the product fits in any type.
            turns = np.add.outer(np.arange(ranks), np.arange(PERIOD)) % ranks
            self._periods = np.where(turns < 4, random.integers(1, 4, (ranks, PERIOD)), 1)
        else:
            largest = LARGEST_EXACT.get(case.dtype, 1 << 24)
            if case.op in ("sum", "avg"):
                largest = max(1, largest // ranks)
            self._periods = random.integers(0, largest + 1, (ranks, PERIOD))

    def input(self, rank: int, length: int) -> Array:
        return self._repeat(self._periods[rank], 0, length)

    def expected(self, rank: int) -> list[Array]:
        """The blocks of a rank's output; none if it gets no output."""
        case, periods = self._case, self._periods
        if case.operation in ("reduce", "gather") and rank != case.root:
            return []
        if case.op is not None:
            sources = [REDUCERS[case.op](periods, axis=0)]
        elif case.operation in ("broadcast", "scatter"):
            sources = [periods[case.root]]
        elif case.operation == "batch_send_recv":
            sources = [periods[(rank - 1) % self._ranks]]
        else:
            sources = list(periods)
        scattered = case.operation in ("reduce_scatter", "scatter", "all_to_all")
        start = rank * case.elements if scattered else 0
        return [self._repeat(source, start, case.elements) for source in sources]

    def count_wrong(self, rank: int, output: Array) -> int:
        wrong = 0
        for index, expected in enumerate(self.expected(rank)):
            block = output[index * len(expected) : (index + 1) * len(expected)]
            right = block == expected
            if self._case.op == "avg":  # The division may round either way.
                right |= block == np.nextafter(expected, block)
            wrong += len(block) - int(np.count_nonzero(right))
        return wrong

    def _repeat(self, period: Array, start: int, length: int) -> Array:
        return np.resize(np.roll(period, -start).astype(numpy_dtype(self._case.dtype)), length)
