"""NumPy's answer to every collective, and random calls to compare with it."""

import functools

import ml_dtypes
import numpy as np

import plait
from plait.algorithms import ALGORITHMS

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
FLOATS = [np.dtype("float16"), BFLOAT16, np.dtype("float32"), np.dtype("float64")]
COMPLEX = [np.dtype("complex64"), np.dtype("complex128")]
REDUCIBLE = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEX]
MOVABLE = [
    *REDUCIBLE,
    np.dtype(ml_dtypes.float8_e4m3fn),
    np.dtype("datetime64[s]"),
    np.dtype("S3"),
    np.dtype([("a", "i1"), ("b", "f8", (2,))]),
]
UFUNCS = {
    "sum": np.add,
    "avg": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def ops_for(dtype, collective="all_reduce"):
    average = [] if "scan" in collective else ["avg"]
    if dtype in FLOATS:
        return ["sum", "prod", "max", "min", *average]
    if dtype in COMPLEX:
        return ["sum", "prod", *average]
    return ["sum", "prod", "max", "min", "and", "or", "xor"]


def values(seed, shape, dtype, op=None):
    """Depends on the seed and the position. Floats are such that every order reduces exactly."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.integers(0, 2, shape), bool)
    if op == "prod" and dtype in COMPLEX:
        # No product of these has a part of zero, whose sign would depend on the order.
        return np.array((2 + 1j) * rng.choice([1, -1, 1j, -1j, 2, -2j], shape)).astype(dtype)
    if op and dtype in FLOATS + COMPLEX:
        result = rng.choice([-2, -1, 1, 2] if op == "prod" else range(-15, 16), shape)
        if dtype in COMPLEX:
            result = result + 1j * rng.choice([-1, 1], shape)
        return np.array(result).astype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    return rng.integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def reduced(arrays, op):
    """16-bit floats accumulate in float32, and an average is divided before it is rounded."""
    dtype = arrays[0].dtype
    wide = np.dtype("float32") if dtype in FLOATS[:2] else dtype
    with np.errstate(all="ignore"):
        total = np.array(functools.reduce(UFUNCS[op], [array.astype(wide) for array in arrays]))
        if op == "avg":
            for part in (total.real, total.imag) if dtype in COMPLEX else (total,):
                part /= len(arrays)
        return total.astype(dtype)


def assert_same(actual, expected, context=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    assert actual.tobytes() == expected.tobytes(), context


def lay_out(comm, array, how):
    """The same values, somewhere else in memory."""
    if how == "shared":
        result = comm.empty(array.shape, array.dtype)
    elif how == "strided" and array.ndim:
        result = np.empty((2 * len(array), *array.shape[1:]), array.dtype)[::-2]
    elif how == "transposed":
        result = np.empty(array.shape[::-1], array.dtype).T
    elif how == "unaligned":
        result = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    else:
        result = np.empty(array.shape, array.dtype)
    result[...] = array
    return result


LAYOUTS = ["plain", "plain", "shared", "strided", "transposed", "unaligned"]


class RandomCall:
    """One call, drawn alike on all ranks; each draws its own layout and whether it is in place."""

    def __init__(self, comm, seed, collective=None, algorithm=None, max_rows=3000):
        self.comm, self.seed = comm, seed
        self.rng = rng = np.random.default_rng([seed])
        self.own_rng = np.random.default_rng([seed, comm.rank + 1])
        self.name = collective or self.pick([*ALGORITHMS, "batch_send_recv"])
        self.algorithm = algorithm
        if not collective and self.name in ALGORITHMS and rng.random() < 0.5:
            self.algorithm = self.pick(list(ALGORITHMS[self.name]))
        reduces = "reduce" in self.name or "scan" in self.name
        self.dtype = self.pick(REDUCIBLE if reduces else MOVABLE)
        self.op = self.pick(ops_for(self.dtype, self.name)) if reduces else None
        self.root = int(rng.integers(comm.size))
        if isinstance(algorithm, plait.Plan):
            self.root = algorithm.collective.root
        self.row = self.pick([(), (), (3,), (2, 5), (0,)])
        self.scale = self.pick([2, comm.size + 1, 40, max_rows, max_rows])
        self.uneven = rng.random() < 0.5
        if (self.name, self.algorithm) == ("all_to_all", "hierarchical"):
            self.uneven = False  # a delegate cannot know the counts of the blocks that it relays
        self.all_shared = rng.random() < 0.25

    def __repr__(self):
        shown = ("seed", "name", "algorithm", "dtype", "op", "root", "row", "scale", "uneven")
        return " ".join(f"{name}={getattr(self, name)}" for name in shown)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def counts(self, *shape):
        counts = self.rng.integers(self.scale, size=shape) * (self.rng.random(shape) < 0.85)
        return counts if self.uneven else np.full(shape, counts.flat[0])

    def data(self, rank, rows):
        return values([self.seed, rank], (int(rows), *self.row), self.dtype, self.op)

    def place(self, array):
        how = "shared" if self.all_shared else LAYOUTS[self.own_rng.integers(len(LAYOUTS))]
        return lay_out(self.comm, array, how)

    def blank(self, like):
        return self.place(np.zeros(like.shape, like.dtype))

    def start(self):
        """Make the call, perhaps asynchronously. Returns a function that waits and verifies."""
        is_async = bool(self.own_rng.random() < 0.3)
        self.options = {"async_op": is_async, "algorithm": self.algorithm}
        self.mode = ["default", "out", "in place"][self.own_rng.integers(3)]
        self.untouched = []
        started, expected = getattr(self, self.name)()

        def verify():
            result = started.wait() if is_async else started
            if expected is None:
                assert result is None, self
            else:
                assert_same(result, expected, self)
            for array, content in self.untouched:
                assert_same(array, content, self)

        return verify

    def source(self, array):
        """An input that the call may neither write nor change."""
        placed = self.place(array)
        placed.flags.writeable = False
        self.untouched.append((placed, array))
        return placed

    def operands(self, own, expected, block=None):
        """x and out. In place, the smaller is the rows `block` of the larger."""
        if self.mode == "default" or expected is None:
            return self.source(own), None
        if self.mode == "out":
            return self.source(own), self.blank(expected)
        if len(own) >= len(expected):
            x = self.place(own)
            return x, x[block] if block else x
        out = self.blank(expected)
        out[block] = own
        return out[block], out

    def reduction(self, contributors, *root):
        """This rank's result is that of so many ranks from rank 0 on, and None for none."""
        rows, comm = self.counts(1)[0], self.comm
        inputs = [self.data(rank, rows) for rank in range(comm.size)]
        expected = reduced(inputs[:contributors], self.op) if contributors else None
        x, out = self.operands(inputs[comm.rank], expected)
        if out is None and expected is not None:
            x = self.place(x)
        return getattr(comm, self.name)(x, *root, self.op, out=out, **self.options), expected

    def all_reduce(self):
        return self.reduction(self.comm.size)

    def reduce(self):
        return self.reduction(self.comm.size if self.comm.rank == self.root else 0, self.root)

    def scan(self):
        return self.reduction(self.comm.rank + 1)

    def exscan(self):
        return self.reduction(self.comm.rank)

    def broadcast(self):
        expected = self.data(self.root, self.counts(1)[0])
        x = self.source(expected) if self.comm.rank == self.root else self.blank(expected)
        return self.comm.broadcast(x, self.root, **self.options), expected

    def split_rows(self):
        counts, rank = self.counts(self.comm.size), self.comm.rank
        self.options["counts"] = counts.tolist() if self.uneven else None
        return counts, slice(counts[:rank].sum(), counts[: rank + 1].sum())

    def all_gather(self, *root):
        (counts, block), comm = self.split_rows(), self.comm
        inputs = [self.data(rank, rows) for rank, rows in enumerate(counts)]
        expected = np.concatenate(inputs) if root in ((), (comm.rank,)) else None
        x, out = self.operands(inputs[comm.rank], expected, block)
        return getattr(comm, self.name)(x, *root, out=out, **self.options), expected

    def gather(self):
        return self.all_gather(self.root)

    def reduce_scatter(self):
        (counts, block), comm = self.split_rows(), self.comm
        inputs = [self.data(rank, counts.sum()) for rank in range(comm.size)]
        expected = reduced(inputs, self.op)[block]
        x, out = self.operands(inputs[comm.rank], expected, block)
        return comm.reduce_scatter(x, self.op, out=out, **self.options), expected

    def scatter(self):
        (counts, block), comm = self.split_rows(), self.comm
        whole = self.data(self.root, counts.sum())
        x, out = None, self.blank(whole[block])
        if comm.rank == self.root:
            x, out = self.operands(whole, whole[block], block)
        return comm.scatter(x, self.root, out=out, **self.options), whole[block]

    def transposition(self):
        size, rank = self.comm.size, self.comm.rank
        counts = self.counts(size, size)
        blocks = [
            np.split(self.data(sender, rows.sum()), np.cumsum(rows)[:-1])
            for sender, rows in enumerate(counts)
        ]
        return counts, blocks[rank], [row[rank] for row in blocks]

    def all_to_all(self):
        counts, sent, received = self.transposition()
        rank, expected = self.comm.rank, np.concatenate(received)
        if self.uneven:
            self.mode = "out" if self.mode == "in place" else self.mode
            self.options["send_counts"] = counts[rank]
            if self.rng.random() < 0.7:
                self.options["recv_counts"] = counts[:, rank].tolist()
        x, out = self.operands(np.concatenate(sent), expected)
        return self.comm.all_to_all(x, out=out, **self.options), expected

    def barrier(self):
        return self.comm.barrier(**self.options), None

    def batch_send_recv(self):
        _, sent, received = self.transposition()
        items = [plait.Send(self.source(block), to, self.seed) for to, block in enumerate(sent)]
        for sender, block in enumerate(received):
            items.append(plait.Recv(self.blank(block), sender, self.seed))
            self.untouched.append((items[-1].x, block))
        shuffled = [items[index] for index in self.own_rng.permutation(len(items))]
        return self.comm.batch_send_recv(shuffled, async_op=self.options["async_op"]), None


def run_random_calls(comm, seeds, **choices):
    """Several calls may be under way at once."""
    unverified = []
    for seed in seeds:
        unverified.append(RandomCall(comm, seed, **choices).start())
        if seed % 4 == 0:
            while unverified:
                unverified.pop()()
    for verify in unverified:
        verify()
    return len(seeds)
