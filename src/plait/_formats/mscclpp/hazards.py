"""Warnings about order that lie outside one proved call: its end, and far larger messages."""

from collections import defaultdict
from collections.abc import Iterator

from plait._formats.mscclpp.order import HappensBefore
from plait._formats.mscclpp.packets import await_packets
from plait._formats.mscclpp.program import ResolvedPlan
from plait._formats.mscclpp.sizes import slot_bytes, wrapping_size
from plait._formats.mscclpp.steps import KernelStep
from plait._formats.mscclpp.unrolling import Kernel, step_count

MAX_WRAPPING_STEPS = 1 << 17
MAX_COMPARISONS = 1 << 23


def order_warnings(kernel: Kernel, order: HappensBefore) -> Iterator[str]:
    for counter in order.contested[:1]:
        yield (
            f"blocks compete for {counter}: races are found in every order, but hangs only in "
            "the orders in which one block always comes last"
        )
    for counter, (signals, waits) in order.uses.items():
        if 0 < (used_up := len(waits) - len(signals)) <= counter.initial:
            yield (
                f"{counter} starts at {counter.initial} and ends at {counter.initial - used_up}, "
                "so a later call may hang"
            )
            break
    yield from _unfinished_puts(kernel, order)


def _unfinished_puts(kernel: Kernel, order: HappensBefore) -> Iterator[str]:
    """In a plan a rank's call lasts until its proxies are done. A real kernel ends sooner."""
    last_steps: dict[int, list[KernelStep]] = defaultdict(list)
    for lane in kernel.lanes:
        if not lane.port:
            last_steps[lane.rank] += lane.steps[-1:]
    for lane in kernel.lanes:
        puts = [step for step in lane.steps if any(part.buffer != "s" for part in step.sources)]
        if not (lane.port and puts):
            continue
        put = puts[-1]
        if any(step.op.name in ("flush", "pwsf") for step in lane.steps[put.position :]):
            continue
        if order.is_affordable and any(order.precedes(put, end) for end in last_steps[lane.rank]):
            continue
        yield (
            f"{put.op.origin} is not flushed, so the proxy may still be reading "
            "its source when the kernel has ended and the caller reuses the buffer"
        )
        return


def reuse_warnings(program: ResolvedPlan) -> Iterator[str]:
    """Under reuse_resources a scratch chunk has a fixed size, in which pipelines wrap round."""
    if not (slot := slot_bytes(program)):
        return
    beyond = f"for messages above {slot * program.document.chunks} bytes"
    for op in program.ops():
        parts = [part for move in op.moves for part in move.sources + move.destinations]
        if any(part.buffer == "s" for part in parts) and (op.uses_packets or not op.loop):
            yield (
                f"{op.origin} overruns its scratch {beyond}: under reuse_resources a scratch "
                f"chunk has {slot} bytes, and only a pipeline wraps round in it"
            )
            return
    if not (size := wrapping_size(program)):
        return
    unchecked = f"{beyond} pipelines reuse scratch; that takes too many rounds to check"
    if step_count(program, size) > MAX_WRAPPING_STEPS:
        yield unchecked
        return
    kernel = Kernel(program, size)
    await_packets(kernel)
    order = HappensBefore(kernel)
    first_uses, reuses = defaultdict(list), []
    for step in kernel.steps:
        for part in step.sources + step.destinations:
            if part.buffer == "s" and part.lap == 0:
                first_uses[part.rank].append((step, part))
        reuses += [(step, part) for part in step.destinations if part.lap == 1]
    comparisons = sum(len(first_uses[part.rank]) for _, part in reuses)
    if not order.is_affordable or comparisons > MAX_COMPARISONS:
        yield unchecked
        return
    order.resolve()
    for writer, written in reuses:
        for user, used in first_uses[written.rank]:
            overlaps = -written.length < written.start - used.start < used.length
            if overlaps and not order.precedes(user, writer):
                yield (
                    f"{beyond} pipelines reuse scratch, and {writer.op.origin} may overwrite "
                    f"what {user.op.place} still needs from an earlier round"
                )
                return
