"""Choosing an algorithm. It may depend only on what every rank knows alike."""

# Above this, sharing out the reduction pays for the second step.
ONE_STEP_BYTES = 4 << 10
# Below this, reading peers' arrays in place does not pay for its two meetings.
DIRECT_BYTES = 8 << 10


def select(collective: str, ranks: int, block_bytes: int) -> str:
    """The algorithm for private arrays, given the size of the largest block."""
    one_step = block_bytes * (ranks - 1) <= ONE_STEP_BYTES
    if collective == "all_reduce":
        return "one_shot" if one_step else "two_shot"
    if collective == "reduce":
        return "star" if one_step or ranks == 2 else "two_shot"
    return "star" if collective in ("broadcast", "gather", "scatter") else "mesh"
