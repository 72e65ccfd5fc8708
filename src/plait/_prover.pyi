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
