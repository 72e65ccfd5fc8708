"""What must hold of a dump beyond what the prover asks of any plan."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from plait._formats.hccl.dumps import Dump
from plait._formats.hccl.lines import TaskLine
from plait._formats.hccl.summary import REDUCE_OPS, op_name, type_name
from plait._formats.hccl.terms import QUEUE_WORDS
from plait._formats.names import ELEMENT_BYTES
from plait._formats.schedule import MAX_RANKS
from plait.plan import TaskKind
from plait.plan.collective import MAX_UNITS
from plait.plan.finding import Kind

MAX_BUFFER_BYTES = 1 << 40
MAX_BUFFER_NAMES = 64
MAX_RANKS_PER_LISTED = 64

_UNSURE = "; the tasks are checked as they stand, so other findings may follow from this"


class Violation(NamedTuple):
    """A rule that a line of the dump breaks."""

    kind: Kind
    message: str
    line: int


def obstacles(dump: Dump, ranks: int) -> Iterator[Violation]:
    """What leaves nothing to lower."""
    if dump.unreadable:
        yield from (Violation("malformed", why, line) for line, why in dump.unreadable)
        return
    if ranks > MAX_RANKS:
        message = f"the dump has {ranks} ranks; the limit is {MAX_RANKS}"
        yield Violation("malformed", message, dump.first_line)
        return
    if ranks > MAX_RANKS_PER_LISTED * len(dump.ranks):
        message = f"the dump lists only {len(dump.ranks)} of its {ranks} ranks"
        yield Violation("malformed", message, dump.first_line)
        return
    limit = min(MAX_BUFFER_BYTES, MAX_UNITS // (4 * ranks))
    known, buffers = set(dump.ranks), set()
    for step in dump.steps():
        for rank in (step.action.peer, *(part.rank for part in step.action.ranges)):
            if rank not in known:
                known.add(rank)
                message = f"the task names rank {rank}, which is not in the dump: is it cut short?"
                yield Violation("malformed", message, step.line)
        for _, buffer, start, length in step.action.ranges:
            buffers.add(buffer)
            if length and start + length > limit:
                message = (
                    f"the task uses {buffer}[{start}:{start + length}], "
                    f"beyond the limit of {limit} bytes for a buffer"
                )
                yield Violation("out-of-bounds", message, step.line)
    if len(buffers) > MAX_BUFFER_NAMES:
        message = f"the dump names {len(buffers)} buffers; the limit is {MAX_BUFFER_NAMES}"
        yield Violation("malformed", message, dump.first_line)


def violations(dump: Dump) -> Iterator[Violation]:
    """Faults that do not stop the proof."""
    yield from _lost_lines(dump)
    yield from _loose_side_queues(dump)
    yield from _odd_reduces(dump)
    for step in dump.steps():
        if dump.variant == "A" and step.action.is_rdma and step.action.name.startswith("Read"):
            yield Violation("malformed", "an RDMA link can write, but cannot read", step.line)


def _lost_lines(dump: Dump) -> Iterator[Violation]:
    counts: Counter[int] = Counter()
    for (rank, index), queue in dump.queues.items():
        name = f"rank {rank}, {QUEUE_WORDS[dump.variant]} {index}"
        if queue.announced not in (None, len(queue.steps)):
            message = f"{name} announces {queue.announced} tasks, but has {len(queue.steps)}"
            yield Violation("malformed", message + _UNSURE, queue.line)
        # V3 is known from one task a rank, so its count may as well run through all streams.
        runs_on = (
            dump.variant == "V3" and queue.steps and queue.steps[0].printed_index == counts[rank]
        )
        expected = counts[rank] if runs_on else 0
        counts[rank] += len(queue.steps)
        for step in queue.steps:
            if (printed := step.printed_index) is None:
                break
            if printed > expected:
                lost = f"{expected}" + f" to {printed - 1}" * (printed > expected + 1)
                yield Violation(
                    "malformed", f"{name} has no line for index {lost}{_UNSURE}", step.line
                )
            elif printed < expected:
                message = f"{name} has index {printed} after index {expected - 1}"
                yield Violation("malformed", message + _UNSURE, step.line)
            expected = max(expected, printed + 1)


def _loose_side_queues(dump: Dump) -> Iterator[Violation]:
    """A plan's call encloses all its streams. HCCL's encloses only the main one."""
    word = QUEUE_WORDS[dump.variant]
    main: dict[int, int] = {}
    for (rank, index), queue in sorted(dump.queues.items()):
        steps = [step for step in queue.steps if _has_effect(step)]
        if main.setdefault(rank, index) == index or not steps:
            continue
        for step, kind, fault in (
            (steps[0], TaskKind.WAIT, "begin with a local wait, so it may run before the call"),
            (steps[-1], TaskKind.SIGNAL, "end with a local post, so it may run on after the call"),
        ):
            if (step.action.kind, step.action.peer) != (kind, rank):
                yield Violation("race", f"rank {rank}, {word} {index} does not {fault}", step.line)


def _odd_reduces(dump: Dump) -> Iterator[Violation]:
    """The prover counts contributions, and takes all reduces to do the same thing."""
    reduces = [
        (step, op_name(action.reduce_op), type_name(action.data_type, dump.variant))
        for step in dump.steps()
        if (action := step.action).reduce_op is not None
        and action.data_type is not None
        and _has_effect(step)
    ]
    if not reduces:
        return
    usual_op = Counter(op for _, op, _ in reduces).most_common(1)[0][0]
    usual_type = Counter(data_type for _, _, data_type in reduces).most_common(1)[0][0]
    standard = f"other reduces use {usual_op}"
    if (stated := dump.summary.get("reduceType", "").lower()) in REDUCE_OPS:
        usual_op, standard = stated, f"the operation is a {stated}"
    for step, op, data_type in reduces:
        length, element = step.action.ranges[0].length, ELEMENT_BYTES.get(data_type, 1)
        if op != usual_op:
            fault = f"with {op}, but {standard}"
        elif data_type != usual_type:
            fault = f"{data_type}, but other reduces take the data as {usual_type}"
        elif length % element:
            fault = f"{length} bytes, which is no whole number of {data_type} elements"
        else:
            continue
        yield Violation("wrong-result", f"rank {step.rank} reduces {fault}", step.line)


def _has_effect(step: TaskLine) -> bool:
    return bool(step.action.notify) or any(part.length for part in step.action.ranges)
