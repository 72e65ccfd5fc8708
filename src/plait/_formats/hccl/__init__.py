"""The task dumps of HCCL's algorithm analyzer, cut out of the logs that hold them."""

from collections.abc import Iterable

from plait._formats.schedule import Claim, Schedule, Source


def read(source: Source, claim: Claim) -> Iterable[Schedule]:
    """A schedule for each dump. The claim is for the inference that follows."""
    # Imported here, so that asking `marks` about a file of another format stays cheap.
    from plait._formats.hccl.reader import schedules

    return schedules(source)
