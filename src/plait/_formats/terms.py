"""Names a plan's parts as the file that it came from does."""

from collections.abc import Sequence

from plait.plan.model import Plan, Terms


class FileTerms(Terms):
    """The names that a schedule's file has for the parts of its plan.

    A task's origin is "FILE:LINE: PLACE", and its place begins with the rank.

    An example is "ring.xml:12: rank 1, block 0, step 3 (rrc)". A format overrides `range` to name
    its own buffers, and the scratch that its reader added.
    """

    def __init__(self, streams: Sequence[str], channels: Sequence[str], unit: str) -> None:
        self.streams, self.channels, self.unit = streams, channels, unit

    def task(self, plan: Plan, row: int) -> str:
        origin = plan.origin_of(row)
        return origin[origin.rfind(": rank ") + 2 :] if ": rank " in origin else origin

    def location(self, plan: Plan, row: int) -> str:
        return plan.origin_of(row)

    def stream(self, index: int) -> str:
        return self.streams[index]

    def channel(self, index: int) -> str:
        return self.channels[index]
