"""Random calls that are prepared once, and then cost little to repeat and to verify.

All ranks draw a case from the same seed. Each repetition takes the next of several inputs, so that
what an earlier one left in an array or in staging does not pass for the result.
"""

from functools import partial
from itertools import accumulate, cycle

import numpy as np
import reference

import plait
from plait.algorithms import ALGORITHMS
from plait.algorithms.catalog import PAIRWISE
from plait.plan.collective import REDUCING, ROOTED

PERIOD = 4099  # elements after which an input repeats; a prime, so no chunk is a multiple of it
MARGIN_BYTES, MARGIN_VALUE = 128, 0xA5
KINDS = [*ALGORITHMS, "all_reduce", "all_reduce", "send", "batch"]
WHOLE_REDUCTIONS = ("all_reduce", "reduce", "scan", "exscan")


class WrongResultError(AssertionError):
    pass


class Case:
    """One rank's part in a call whose largest array has about `size` bytes."""

    def __init__(self, comm, seed, size, kind=None):
        self._comm, self._seed, self._rng = comm, seed, np.random.default_rng(seed)
        self.kind = kind or self._pick(KINDS)
        self._dtype = self._pick(
            reference.REDUCIBLE if self.kind in REDUCING else reference.MOVABLE
        )
        ops = reference.ops_for(self._dtype, self.kind)
        self._op = self._pick(ops) if self.kind in REDUCING else None
        self._count, self._turns = size // self._dtype.itemsize, range(3 if size < 1 << 16 else 2)
        homes = self._pick([["private"]] * 4 + [["shared"]] * 2 + [["private", "shared"]])
        self._home = [self._pick(homes) for _ in range(comm.size)][comm.rank]
        self._shift = self._pick([0, 0, 0, 1, 3, 8]) * self._dtype.itemsize % 64
        self._margins = []
        self.description = f"seed {seed}: {self.kind} of {self._count} {self._dtype}, {self._home}"
        self.call = None  # stays so on a rank that has no part in a message
        # For each turn: (array, contents) to put there first, and (array, bytes) to find after.
        self._fills, self._finds = [[] for _ in self._turns], [[] for _ in self._turns]
        self._messages() if self.kind in ("send", "batch") else self._collective()
        self._cycle = cycle(zip(self._fills, self._finds, strict=True))

    def load(self):
        fills, self._expected = next(self._cycle)
        for array, contents in fills:
            array[...] = contents

    def verify(self, result):
        for array, expected in self._expected:
            if (found := (result if array is None else array).tobytes()) != expected:
                pairs = enumerate(zip(found, expected, strict=False))
                at = next((at for at, (a, b) in pairs if a != b), "its end")
                raise WrongResultError(f"{self.description}: rank {self._comm.rank}, byte {at}")

    def verify_margins(self):
        if any((margin != MARGIN_VALUE).any() for margin in self._margins):
            raise WrongResultError(f"{self.description}: written outside an array")

    def _collective(self):
        kind, rank, ranks = self.kind, self._comm.rank, self._comm.size
        options = {"op": self._op} if self._op else {}
        root = self._pick(range(ranks))
        if kind in ROOTED:
            options["root"] = root
        uneven = self._rng.random() < 0.1 and kind not in (*WHOLE_REDUCTIONS, "broadcast")
        if self._rng.random() < 0.25:
            names = PAIRWISE[kind] if uneven and kind in PAIRWISE else ALGORITHMS[kind]
            options["algorithm"] = self._pick(list(names))
        form = self._pick(["in place", "out", "fresh"])
        if kind == "barrier":
            self.call = partial(self._comm.barrier, **options)
            return

        rows = [self._rows(uneven) for _ in range(ranks)]  # of each sender, in an all_to_all
        if kind == "all_to_all" and uneven:
            options |= {"send_counts": rows[rank], "recv_counts": [row[rank] for row in rows]}
        elif uneven:
            options["counts"] = rows[0]
        inputs, outputs = zip(
            *(self._answer(turn, root, rows) for turn in self._turns), strict=True
        )
        x = None if inputs[0] is None else self._array(len(inputs[0]))
        out = None
        if kind == "broadcast":
            x = out = self._array(self._count) if x is None else x
        elif outputs[0] is not None:
            same_shape = kind in (*WHOLE_REDUCTIONS, "all_to_all") and not uneven
            if form == "in place" and same_shape:
                out = x
            elif form != "fresh" or x is None or kind in WHOLE_REDUCTIONS:
                out = self._array(len(outputs[0]))
            if out is not x or kind == "all_to_all":
                options["out"] = out
        if inputs[0] is not None:
            self._fill(x, inputs, stays=out is not x)
        if outputs[0] is not None:
            self._find(out, outputs)
        shown = {name: value for name, value in options.items() if name != "out"}
        self.description += f", {form}, {shown}"
        self.call = partial(getattr(self._comm, kind), x, **options)

    def _answer(self, turn, root, rows):
        """This rank's input and output. None for one that it does not have."""
        kind, rank, ranks = self.kind, self._comm.rank, range(self._comm.size)
        patterns = [self._pattern(turn, peer) for peer in ranks]

        def block(pattern, counts):
            return repeated(pattern, counts[rank], [0, *accumulate(counts)][rank])

        if kind in ("scan", "exscan"):
            prefix = patterns[: rank + (kind == "scan")]
            output = repeated(reference.reduced(prefix, self._op), self._count) if prefix else None
            return repeated(patterns[rank], self._count), output
        if kind in REDUCING:
            total = reference.reduced(patterns, self._op)
            if kind == "reduce_scatter":
                return repeated(patterns[rank], sum(rows[0])), block(total, rows[0])
            output = repeated(total, self._count) if kind == "all_reduce" or rank == root else None
            return repeated(patterns[rank], self._count), output
        if kind == "broadcast":
            whole = repeated(patterns[root], self._count)
            return whole if rank == root else None, whole
        if kind == "scatter":
            whole = repeated(patterns[root], sum(rows[0])) if rank == root else None
            return whole, block(patterns[root], rows[0])
        if kind == "all_to_all":
            blocks = [block(patterns[peer], rows[peer]) for peer in ranks]
            return repeated(patterns[rank], sum(rows[rank])), np.concatenate(blocks)
        blocks = [repeated(patterns[peer], rows[0][peer]) for peer in ranks]
        return blocks[rank], np.concatenate(
            blocks
        ) if kind == "all_gather" or rank == root else None

    def _messages(self):
        comm, ranks = self._comm, self._comm.size
        first = self._pick(range(ranks))
        if self.kind == "batch":  # a ring, and one more message, perhaps to the sender itself
            pairs = [(rank, (rank + 1) % ranks) for rank in range(ranks)]
            pairs.append((first, self._pick(range(ranks))))
        else:
            pairs = [(first, (first + self._pick(range(1, ranks))) % ranks)] if ranks > 1 else []
        # The tag is the case's own, so that a receive from any rank has one message to match.
        tag, from_any = int(self._rng.integers(1 << 62)), self._rng.random() < 0.3
        items = []
        for number, (sender, receiver) in enumerate(pairs):
            if comm.rank not in (sender, receiver):
                continue
            values = [repeated(self._pattern(turn, number), self._count) for turn in self._turns]
            if comm.rank == sender:
                items.append(plait.Send(self._array(self._count), receiver, tag + number))
                self._fill(items[-1].x, values, stays=True)
            if comm.rank == receiver:
                peer = plait.ANY if from_any and sender != receiver else sender
                items.append(plait.Recv(self._array(self._count), peer, tag + number))
                self._find(items[-1].x, values)
        if self.kind == "batch":
            self.call = partial(comm.batch_send_recv, items)
        elif items:
            self.call = partial(comm.send if comm.rank == first else comm.recv, *items[0])

    def _fill(self, array, values, stays):
        for fills, value in zip(self._fills, values, strict=True):
            fills.append((array.view(np.uint8), value.view(np.uint8)))
        if stays:
            self._find(array, values)

    def _find(self, array, values):
        """An array of None stands for the result of the call."""
        for finds, value in zip(self._finds, values, strict=True):
            finds.append((array, value.tobytes()))

    def _array(self, count):
        allocate = self._comm.empty if self._home == "shared" else np.empty
        start = MARGIN_BYTES + self._shift
        end = start + count * self._dtype.itemsize
        memory = allocate(end + MARGIN_BYTES, np.uint8)
        for margin in (memory[:start], memory[end:]):
            margin[...] = MARGIN_VALUE
            self._margins.append(margin)
        return memory[start:end].view(self._dtype)

    def _pattern(self, turn, rank):
        length = max(1, min(self._count, PERIOD))
        return reference.values([*self._seed, turn, rank], length, self._dtype, self._op)

    def _rows(self, uneven):
        each = self._count // self._comm.size
        return [self._pick(range(each + 1)) if uneven else each for _ in range(self._comm.size)]

    def _pick(self, choices):
        return choices[self._rng.integers(len(choices))]


def repeated(pattern, count, start=0):
    """`count` elements of the endless repetition of `pattern`, from `start` on."""
    start %= len(pattern)
    return np.tile(pattern, (start + count) // len(pattern) + 1)[start : start + count]
