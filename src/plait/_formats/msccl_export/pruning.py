"""Drops what reaches no output, and cuts values whose parts go separate ways.

Each part can then be received where it is needed, or added as it arrives. A value with a single use
is afterwards exactly as long as that use.
"""

from collections.abc import Iterator
from operator import attrgetter

from plait._formats.msccl_export.flow import Flow, Use, Value

BY_START = attrgetter("start")


def prune(flow: Flow) -> Flow:
    """Also fills in every value's `uses`. Those of an input are sorted by their start."""
    for _, use in flow.results:
        use.value.uses.append(use)
    kept: list[Value] = []
    for value in reversed(flow.values):
        is_whole = any(use.length == value.length for use in value.uses)
        for part in (value,) if is_whole else reversed(list(_parts(value))):
            kept.append(part)
            for use in part.operands:
                use.value.uses.append(use)
    kept.reverse()
    for given in flow.inputs:
        given.uses.sort(key=BY_START)

    # The plan's messages stay whole, unless that makes a longer chain than any chunk travels.
    if kept and max(value.level for value in kept) > max(value.hops for value in kept):
        for value in kept:
            value.level = value.hops
    return flow._replace(values=kept)


def _parts(value: Value) -> Iterator[Value]:
    """One for each run of uses that overlap."""
    run: list[Use] = []
    stop = 0
    for use in sorted(value.uses, key=BY_START):
        if run and use.start >= stop:
            yield _part(value, run, stop)
            run = []
        run.append(use)
        stop = max(stop, use.start + use.length)
    if run:
        yield _part(value, run, stop)


def _part(value: Value, uses: list[Use], stop: int) -> Value:
    start = uses[0].start
    operands = tuple(Use(each.value, each.start + start, stop - start) for each in value.operands)
    part = Value(value.rank, stop - start, operands, value.stage, value.hops, value.level, uses)
    for use in uses:
        use.value, use.start = part, use.start - start
    return part
