"""Reduces a failing case to a small shape that fails in the same way."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from plait._util.files import write_atomically
from plait.testkit.cases.fields import tensor_fields
from plait.testkit.job import Job
from plait.testkit.results import CaseResult
from plait.testkit.run.session import Evaluate

MAX_TRIALS, MAX_SECONDS = 400, 120  # for one case

Shapes = tuple[tuple[int, ...], ...]
Axis = tuple[int, int]  # a tensor, and one of its dimensions counted from the end


def shrinker(job: Job) -> Callable[[str, CaseResult, Evaluate], str]:
    def shrink(text: str, failure: CaseResult, evaluate: Evaluate) -> str:
        case = json.loads(text)
        tensors = list(_tensors(case))
        if not tensors or _rests_on_saved_data(job) or not any(r.node for r in failure.runs):
            return ""

        def reshape(shapes: Shapes) -> str:
            for tensor, shape in zip(tensors, shapes, strict=True):
                tensor["shape"] = list(shape)
            return json.dumps(case)

        smallest = smallest_failing(
            tuple(tuple(tensor["shape"]) for tensor in tensors),
            lambda shapes: symptom(evaluate(reshape(shapes))) == symptom(failure),
        )
        path = Path(
            job.save_folder or ".", "shrunk", f"{Path(job.case_file).stem}_{failure.id}.json"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, f"[{reshape(smallest)}]\n".encode())
        shapes = (f"{tensor.get('name') or ''} {tensor['shape']}".strip() for tensor in tensors)
        return f"{', '.join(shapes)}; saved as {path}"

    return shrink


def smallest_failing(
    shapes: Shapes, fails: Callable[[Shapes], bool], seconds: float | None = None
) -> Shapes:
    """Takes the first smaller candidate that fails, until there is none or the budget is spent."""
    deadline, tried = time.monotonic() + (seconds or MAX_SECONDS), set[Shapes]()
    while True:
        for candidate in _smaller(shapes):
            if len(tried) == MAX_TRIALS or time.monotonic() > deadline:
                return shapes
            if candidate not in tried:
                tried.add(candidate)
                if fails(candidate):
                    shapes = candidate
                    break
        else:
            return shapes


def _rests_on_saved_data(job: Job) -> bool:
    """Saved data holds for the case's own shapes, so against it every other shape would fail."""
    deciding = [job.nodes[0], *(node for node in job.nodes[1:] if node.compares)]
    folders = (job.input_folder, job.benchmark_outputs)
    return any(folder is not None for folder in folders) or not all(n.runs for n in deciding)


def _smaller(shapes: Shapes) -> Iterator[Shapes]:
    for extent, axes in _linked_axes(shapes):
        for value in _extents_below(extent):
            yield tuple(
                tuple(value if (t, d - len(shape)) in axes else old for d, old in enumerate(shape))
                for t, shape in enumerate(shapes)
            )
    rank = max(map(len, shapes))
    for axis in range(-rank, 0) if rank > 1 else ():
        if all(shape[axis] == 1 for shape in shapes if len(shape) >= -axis):
            yield tuple(
                tuple(old for d, old in enumerate(shape) if d - len(shape) != axis)
                for shape in shapes
            )


def _linked_axes(shapes: Shapes) -> Iterator[tuple[int, frozenset[Axis]]]:
    """Axes that an operator may need to be equal, the widest guesses first.

    They are all those of one extent; those that broadcasting lines up; those that a matrix product
    joins; and each alone.
    """
    by_extent: dict[int, list[Axis]] = {}
    for tensor, shape in enumerate(shapes):
        for dimension, extent in enumerate(shape):
            by_extent.setdefault(extent, []).append((tensor, dimension - len(shape)))
    largest_first = sorted(by_extent.items(), reverse=True)
    yield from ((extent, frozenset(axes)) for extent, axes in largest_first)
    for extent, axes in largest_first:
        for tensor, dimension in axes:
            yield extent, frozenset(axis for axis in axes if axis[1] == dimension)
            if dimension == -1 and (tensor + 1, -2) in axes:
                yield extent, frozenset({(tensor, -1), (tensor + 1, -2)})
            yield extent, frozenset({(tensor, dimension)})


def _extents_below(extent: int) -> list[int]:
    """Kernels go wrong past a tile or in its remainder, so keep those; and close in by halves."""
    powers = [1 << k for k in range(extent.bit_length())]
    near_tiles = {value for power in powers for value in (power, power + 1, power + extent % power)}
    return sorted(v for v in near_tiles | {extent - power for power in powers} if 0 < v < extent)


def symptom(result: CaseResult) -> object:
    """Shapes that the operator refuses fail too, but in another way."""
    troubles = [
        (run.node, run.outcome, run.message.partition(":")[0] if run.outcome == "error" else "")
        for run in result.runs
        if run.outcome != "ok" and not run.is_benchmark
    ]
    return result.status, sorted(troubles)


def _tensors(case: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for item in tensor_fields(case):
        shape = item.get("shape")
        if isinstance(shape, list) and all(type(extent) is int for extent in shape):
            yield item
