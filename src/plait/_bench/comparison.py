"""How Plait is compared with its peers, and whether the machine let that be done fairly."""

from collections.abc import Sequence
from statistics import geometric_mean, median_high

import msgspec

from plait._bench.rounds import Turn
from plait._bench.targets import Target

FASTEST_MPI = "fastest MPI"
SUMMARIZED = ("deepspeed", "mpi", "fake")  # The first of these kinds that takes part.
# Times are medians, which pass over a rare pause, but not over a competitor for the cores.
TOLERATED_LOAD = 0.1


class Summary(msgspec.Struct):
    """The ratios of a group of cells against the fastest MPI, or against one other peer."""

    geometric_mean: float
    worst: float
    worst_cell: str
    against: str


class MachineLoad(msgspec.Struct):
    """Shares of the time in a median round, for the library that suffered most from each."""

    other_processes: float
    steal: float
    run_queue_wait: float
    spoilt: bool


def find_speedups(medians: dict[str, float], targets: Sequence[Target]) -> dict[str, float]:
    """Each peer's time over Plait's, for the peers that have a time."""
    ours, *peers = (target for target in targets if target.name in medians)
    speedups = {peer.name: medians[peer.name] / medians[ours.name] for peer in peers}
    over_mpi = [speedups[peer.name] for peer in peers if peer.kind == "mpi"]
    if len(over_mpi) > 1:
        speedups[FASTEST_MPI] = min(over_mpi)
    return speedups


def summarize(
    cells: Sequence[tuple[str, dict[str, float]]], targets: Sequence[Target]
) -> Summary | None:
    """`cells` has each one's name and speedups. None if no peer of a summarized kind took part."""
    for kind in SUMMARIZED:
        peers = [target.name for target in targets if target.kind == kind]
        if peers and cells:
            ratios = [(min(speedups[peer] for peer in peers), name) for name, speedups in cells]
            against = FASTEST_MPI if kind == "mpi" else peers[0]
            return Summary(geometric_mean(ratio for ratio, _ in ratios), *min(ratios), against)
    return None


def judge_load(turns: dict[str, list[Turn]]) -> MachineLoad | None:
    by_library = [[turn.load for turn in rounds if turn.load] for rounds in turns.values()]
    by_library = [loads for loads in by_library if loads]
    if not by_library:
        return None
    medians = [map(median_high, zip(*loads, strict=True)) for loads in by_library]
    others, steal, wait = map(max, zip(*medians, strict=True))
    return MachineLoad(others, steal, wait, spoilt=max(others, steal, wait) > TOLERATED_LOAD)
