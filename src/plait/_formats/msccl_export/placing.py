"""Gives each value an address, and the operation that puts it there.

A result goes straight to the output, and any other value to new scratch. Nothing is overwritten
except a partial sum by the next, and in place the input by a result. So an operation waits only for
its operands, and for those that read the input under its destination.
"""

from bisect import bisect_left
from itertools import pairwise

from plait._formats.msccl.model import MAX_COUNT
from plait._formats.msccl_export.flow import Flow, Result, Use, Value
from plait._formats.msccl_export.operation import INPUT, OUTPUT, SCRATCH, Operation
from plait._formats.msccl_export.pruning import BY_START
from plait._formats.msccl_export.shape import Shape
from plait.plan.collective import REDUCING


def place(flow: Flow, shape: Shape) -> tuple[list[Operation], list[int]]:
    """The operations, each after those that it waits for, and each rank's chunks of scratch."""
    _choose_homes(flow)
    placer = _Placer(flow.inputs, shape)
    for value in flow.values:
        if len(value.operands) == 2:
            placer.add(value)
        elif not value.is_fused:
            placer.receive(value, value, None)
    placer.finish(flow.results)
    return placer.operations, placer.scratch


def _choose_homes(flow: Flow) -> None:
    for position, use in flow.results:
        if use.value.operands and use.length == use.value.length and use.value.home is None:
            use.value.home, use.value.is_result = position, True
    for value in reversed(flow.values):
        if len(value.operands) < 2:
            continue
        left, right = (use.value for use in value.operands)
        for message, other in ((right, left), (left, right)):
            # A receive that waited for a later level would hold up the messages behind it.
            if len(message.operands) == 1 and _is_spent(message) and other.level <= message.level:
                message.is_fused = True
                break
        else:
            if spent := next(filter(_is_spent, (left, right)), None):
                spent.home = value.home  # `re` adds to its destination.


def _is_spent(value: Value) -> bool:
    """Whether its one use may overwrite it."""
    return len(value.uses) == 1 and bool(value.operands)


def _address(use: Use) -> int:
    return use.value.address + use.start


def _writers(*uses: Use) -> list[Operation]:
    return [use.value.writer for use in uses if use.value.writer]


class _Placer:
    def __init__(self, inputs: list[Value], shape: Shape) -> None:
        self.operations: list[Operation] = []
        self.scratch = [0] * len(inputs)
        self._inputs, self._shape = inputs, shape
        self._input_starts = [shape.input_start(rank) for rank in range(len(inputs))]
        self._last_stage: object = None

    def receive(self, value: Value, message: Value, addend: Use | None) -> None:
        """Make a value of a message, or of the sum of a message and an addend."""
        (sent,) = message.operands
        reads = (addend,) if addend else ()
        after = self._claim_home(value, message.level, reads)
        if after is None:
            spent = addend if addend and _is_spent(addend.value) else None
            value.address = _address(spent) if spent else self._allocate(value)
        sender = sent.value.rank
        operation = Operation(
            "rrc" if addend else "r",
            value.rank,
            value.length,
            _address(addend) if addend else value.address,
            value.address,
            _writers(*reads) + (after or []),
            (message.level, (value.rank - sender) % len(self._inputs)),
            sender,
            _address(sent),
            tuple(_writers(sent)),
        )
        value.writer = sent.reader = self._emit(operation, (value.stage, message.stage))
        if addend:
            addend.reader = value.writer

    def add(self, value: Value) -> None:
        first, second = value.operands
        for message, addend in ((second, first), (first, second)):
            if message.value.is_fused:
                return self.receive(value, message.value, addend)
        # The sum grows from `first`. Swapping two operands changes no bit of it.
        if self._lies_at(second, value.home):
            first, second = second, first
        after = None
        if not self._shape.out_of_place and self._lies_at(first, value.home):
            after = self._claim_home(value, value.level, value.operands)
        if after is None:
            if _is_spent(second.value) and not _is_spent(first.value):
                first, second = second, first
            if _is_spent(first.value):
                value.address, after = _address(first), _writers(first)
            else:
                after = self._claim_home(value, value.level, value.operands)
                if after is None:
                    value.address = self._allocate(value)
                after = [self._copy(first, value.address, after or [], None)]
        after += _writers(second)
        operation = Operation(
            "re", value.rank, value.length, _address(second), value.address, after
        )
        value.writer = first.reader = second.reader = self._emit(
            operation, (value.stage, value.level)
        )
        return None

    def finish(self, results: list[Result]) -> None:
        """Copy the results that are not in the output yet."""
        copies = []
        for position, use in results:
            if self._lies_at(use, position):
                if not self._shape.out_of_place:
                    continue
            elif self._shape.in_place and not use.value.operands:
                # Input that moves within its array may be in the way of another result.
                saved = Value(use.value.rank, use.length)
                saved.address = self._allocate(saved)
                saved.writer = use.reader = self._copy(use, saved.address, [], None)
                use = Use(saved, 0, use.length)
            if _address(use) != OUTPUT + position:
                copies.append((position, use))
        for position, use in copies:
            under = self._uses_under(use.value.rank, position, use.length)
            readers = [each.reader for each in under if each.reader]
            self._copy(use, OUTPUT + position, readers, "results")

    def _allocate(self, value: Value) -> int:
        self.scratch[value.rank] += value.length
        return SCRATCH + self.scratch[value.rank] - value.length

    def _lies_at(self, use: Use, position: int | None) -> bool:
        """Whether it is input that an in-place call has at this position of the output."""
        if use.value.operands or not self._shape.in_place:
            return False
        return _address(use) - INPUT + self._input_starts[use.value.rank] == position

    def _uses_under(self, rank: int, position: int, length: int) -> list[Use]:
        """The uses of the input that an in-place call has in this range of the output."""
        uses, start = self._inputs[rank].uses, position - self._input_starts[rank]
        if not self._shape.in_place or not -length < start < self._inputs[rank].length:
            return []
        first = bisect_left(uses, start - MAX_COUNT + 1, key=BY_START)
        last = bisect_left(uses, start + length, first, key=BY_START)
        return [use for use in uses[first:last] if use.start + use.length > start]

    def _claim_home(
        self, value: Value, level: int, reads: tuple[Use, ...]
    ) -> list[Operation] | None:
        """Put a value at its home, and say what that must wait for; None if it cannot be there."""
        if value.home is None:
            return None
        under = self._uses_under(value.rank, value.home, value.length)
        readers = []
        # A complete sum holds this rank's input. If that is read only once, the read is past.
        if not (
            value.is_result
            and self._shape.collective.name in REDUCING
            and all(one.start + one.length <= other.start for one, other in pairwise(under))
        ):
            for use in under:
                if use in reads and self._lies_at(use, value.home):
                    continue
                if use.reader is None or use.reader.turn[0] > level:
                    return None
                readers.append(use.reader)
        value.address = OUTPUT + value.home
        return readers

    def _copy(self, use: Use, destination: int, after: list[Operation], stage: object) -> Operation:
        after = _writers(use) + after
        copy = Operation("cpy", use.value.rank, use.length, _address(use), destination, after)
        return self._emit(copy, stage)

    def _emit(self, new: Operation, stage: object) -> Operation:
        """Append an operation, or lengthen the last one if both are parts of one stage."""
        for earlier in (*new.after, *new.sent_after):
            if earlier.turn > new.turn:
                new.turn = earlier.turn
        is_same_stage = stage is not None and stage == self._last_stage
        self._last_stage = stage
        if is_same_stage and _continues(last := self.operations[-1], new):
            last.count += new.count
            last.after += new.after
            last.sent_after += new.sent_after
            last.turn = max(last.turn, new.turn)
            return last
        self.operations.append(new)
        return new


def _continues(last: Operation, new: Operation) -> bool:
    count = last.count
    return (
        (new.type, new.rank, new.sender) == (last.type, last.rank, last.sender)
        and (new.source, new.destination) == (last.source + count, last.destination + count)
        and (new.sender < 0 or (new.sent, new.turn[0]) == (last.sent + count, last.turn[0]))
        and count + new.count <= MAX_COUNT
        and last not in new.after
    )
