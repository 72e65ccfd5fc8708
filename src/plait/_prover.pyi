from collections.abc import Callable

class OverBudget(Exception): ...

def walk(
    plan: object,
    walk_input: object,
    max_bytes: int,
    max_steps: int,
    progress: Callable[[int, int], object] | None,
) -> dict[str, bytes]:
    """Run a validated plan symbolically. The tables are rows of int64; see `plait.check.walk`."""

def running_order(plan: object) -> bytes:
    """Rows of int64, as are the others' arguments and results; see `plait.algorithms.timeline`."""

def timings(order: object, durations: object, latencies: object) -> bytes: ...
def synchronises(order: object, actors: object, ranks: int) -> bool: ...
