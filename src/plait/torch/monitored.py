"""The error of `monitored_barrier`. It opens with Gloo's phrases, for which programs search."""

import plait


def explain_monitored_barrier(
    error: plait.PlaitError, rank: int, names_all: bool
) -> plait.PlaitError:
    missing = [each for each in error.ranks if each != rank]
    if not missing:
        return error
    named = f"Ranks {', '.join(map(str, missing))}" if names_all else f"Rank {missing[0]}"
    opening = f"{named} failed to pass monitoredBarrier"
    if rank:  # On Gloo, only rank 0 learns who is missing.
        opening = (
            f"Rank {rank} successfully reached monitoredBarrier, but received errors while "
            f"waiting for send/recv from rank 0 or another. {opening}"
        )
    error.args = (f"{opening}: {error}",)
    return error
