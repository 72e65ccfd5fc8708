"""From a benchmark's options to the cases that it measures, and the size of each."""

from itertools import product
from typing import NamedTuple

from plait._bench.worker.case import REDUCERS, BenchCase, numpy_dtype
from plait._util.sizes import parse_size
from plait.errors import ArgumentError
from plait.plan.collective import REDUCING, ROOTED


class OperationTraits(NamedTuple):
    placements: tuple[bool, ...]  # The values of `in_place` that are measured.
    blocks: bool  # Its size counts one block for each rank.


OPERATIONS = {
    "all_reduce": OperationTraits((False, True), blocks=False),
    "reduce": OperationTraits((False, True), blocks=False),
    "broadcast": OperationTraits((True,), blocks=False),
    "all_gather": OperationTraits((False, True), blocks=True),
    "reduce_scatter": OperationTraits((False, True), blocks=True),
    "all_to_all": OperationTraits((False,), blocks=True),
    "gather": OperationTraits((False,), blocks=True),
    "scatter": OperationTraits((False,), blocks=True),
    "barrier": OperationTraits((False,), blocks=False),
    "batch_send_recv": OperationTraits((False,), blocks=False),
    "startup": OperationTraits((True,), blocks=False),
}
SWEEP, CALLS, TORCH_CALLS = "sweep", "calls", "torch-calls"
# The sweep's operations, each in place or not as it is most often called.
SWEPT = {
    "all_reduce": True,
    "broadcast": True,
    "all_gather": False,
    "reduce_scatter": False,
    "all_to_all": False,
    "batch_send_recv": False,
}
FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64", *FLOATS)
NCCL_NAMES = {"half": "float16", "float": "float32", "double": "float64"}
DEFAULT_SIZES = (8, 1 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20)
MAX_SIZES = 10_000


def choose_sizes(
    listed: str | None, first: str | None, last: str | None, step: str | None, factor: int | None
) -> list[int]:
    if (first, last, step, factor) == (None, None, None, None):
        if listed is None:
            return list(DEFAULT_SIZES)
        return [parse_size("--sizes", text) for text in listed.split(",")]
    if listed is not None:
        raise ArgumentError("--sizes cannot be combined with -b, -e, -i or -f")
    if step is not None and factor is not None:
        raise ArgumentError("-i and -f cannot be combined: sizes grow by a step or by a factor")
    highest = DEFAULT_SIZES[-1] if last is None else parse_size("--maxbytes", last)
    size = min(DEFAULT_SIZES[0], highest) if first is None else parse_size("--minbytes", first)
    if last is None:
        highest = max(highest, size)
    if size > highest:
        raise ArgumentError(f"--minbytes is {size}; allowed: at most --maxbytes, {highest}")
    if step is not None:
        sweep = range(size, highest + 1, parse_size("--stepbytes", step))
        if sweep[MAX_SIZES:]:
            raise ArgumentError(f"--stepbytes is {step}; allowed: at most {MAX_SIZES} steps")
        return list(sweep)
    sizes = []
    while size <= highest:
        sizes.append(size)
        size *= factor or 2
    return sizes


def choose_names(option: str, text: str, allowed: tuple[str, ...]) -> list[str]:
    names = list(allowed) if text == "all" else [name.strip() for name in text.split(",")]
    names = [NCCL_NAMES.get(name, name) for name in names]
    if not set(names) <= set(allowed):
        raise ArgumentError(f"{option} is {text!r}; allowed: {', '.join(allowed)}, or all")
    return list(dict.fromkeys(names))


def make_cases(
    operation: str,
    ranks: int,
    sizes: list[int],
    dtypes: str,
    ops: str,
    roots: str,
    shared: bool = False,
) -> list[BenchCase]:
    if operation == SWEEP:
        parts = [*((name, False) for name in SWEPT), ("all_reduce", True)]
        return [
            case
            for name, is_shared in parts
            for case in make_cases(name, ranks, sizes, dtypes, ops, roots, is_shared)
            if case.in_place == SWEPT[name]
        ]
    if operation not in OPERATIONS:
        allowed = ", ".join([*OPERATIONS, SWEEP, CALLS, TORCH_CALLS])
        raise ArgumentError(f"OPERATION is {operation!r}; allowed: {allowed}")
    dtype_names = choose_names("--datatype", dtypes, DTYPES)
    op_names = choose_names("--op", ops, tuple(REDUCERS))
    if roots != "all" and roots not in map(str, range(ranks)):
        raise ArgumentError(f"--root is {roots!r}; allowed: 0 to {ranks - 1}, or all")
    if operation == "startup":
        return [BenchCase(operation, 2, "float32", "sum", None, in_place=True)]
    if operation == "barrier":
        return [BenchCase(operation, 0, "uint8", None, None, in_place=False, shared=shared)]
    root_ranks = range(ranks) if roots == "all" else [int(roots)]
    placements, blocks = OPERATIONS[operation]
    cases = []
    for dtype, op, root, size, in_place in product(
        dtype_names,
        op_names if operation in REDUCING else [None],
        root_ranks if operation in ROOTED else [None],
        sizes,
        placements,
    ):
        if op != "avg" or dtype in FLOATS:
            elements = size // numpy_dtype(dtype).itemsize // (ranks if blocks else 1)
            cases.append(BenchCase(operation, max(1, elements), dtype, op, root, in_place, shared))
    if not cases:
        raise ArgumentError(f"--datatype is {dtypes!r}; allowed for avg: {', '.join(FLOATS)}")
    return list(dict.fromkeys(cases))


def size_in_bytes(case: BenchCase, ranks: int) -> int:
    blocks = ranks if OPERATIONS[case.operation].blocks else 1
    return case.elements * blocks * numpy_dtype(case.dtype).itemsize


def bus_factor(operation: str, ranks: int) -> float:
    """nccl-tests' ratio of the bytes on one link to the size."""
    if operation == "all_reduce":
        return 2 * (ranks - 1) / ranks
    return (ranks - 1) / ranks if OPERATIONS[operation].blocks else 1.0
