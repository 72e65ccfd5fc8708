"""Seeded calls through mpi4py's interface, whose output must be the same on every MPI.

plait run --replace mpi4py -n 3 tests/mpi/random_program.py [CASES]
"""

import random
import sys
import zlib

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
rank, size = comm.rank, comm.size
lines = []


def note(*values):
    shown = [zlib.crc32(it.tobytes()) if isinstance(it, np.ndarray) else it for it in values]
    lines.append(f"{rank}: {shown}")


def draw_type(draw, depth):
    """Of doubles, no two of which overlap, with a lower bound of 0 or more."""
    if not depth:
        return MPI.DOUBLE
    base, kind = draw_type(draw, depth - 1), draw.randrange(7)
    span = -(-max(base.true_ub, base.ub) // 8) * 8
    base, few = base.Create_resized(0, span), lambda: draw.randint(1, 3)
    lengths = [few() for _ in range(few())]
    starts = [4 * place + draw.randint(0, 1) for place in range(len(lengths))]
    draw.shuffle(starts)
    if kind == 0:
        return base.Create_contiguous(few())
    if kind == 1:
        return base.Create_vector(few(), lengths[0], lengths[0] + few() - 1)
    if kind == 2:
        return base.Create_indexed(lengths, starts)
    if kind == 3:
        return base.Create_hindexed_block(few(), [start * span for start in starts])
    if kind == 4:
        offsets = [start * span for start in starts]
        return MPI.Datatype.Create_struct(lengths, offsets, [base] * len(lengths))
    order = draw.choice([MPI.ORDER_C, MPI.ORDER_F])
    if kind == 5:
        return base.Create_subarray([n + 2 for n in lengths], lengths, [1] * len(lengths), order)
    how = [draw.choice([MPI.DISTRIBUTE_BLOCK, MPI.DISTRIBUTE_CYCLIC]) for _ in range(2)]
    blocks = [MPI.DISTRIBUTE_DFLT_DARG if it == MPI.DISTRIBUTE_BLOCK else few() for it in how]
    return base.Create_darray(4, draw.randrange(4), [7, 8], how, blocks, [2, 2], order)


def data(length, seed):
    return np.random.default_rng([seed, rank]).integers(0, 99, length).astype(float)


def room(datatype, count):
    return (datatype.true_ub + count * datatype.extent) // 8


def moves(seed):
    draw = random.Random(seed)
    datatype = draw_type(draw, draw.randint(0, 3)).Commit()
    note(datatype.size, datatype.Get_extent(), datatype.Get_true_extent())
    each, root = datatype.size // 8, draw.randrange(size)
    most = max(1, draw.choice([2, 300, 60_000]) // (datatype.extent // 8))
    table = [[draw.choice([0, 1, most]) for _ in range(size)] for _ in range(size)]
    places = [place * most for place in draw.sample(range(size + 1), size)]
    counts, to_me = table[0], [row[rank] for row in table]

    def spread(these):
        return [data(room(datatype, most * (size + 1)), seed), these, places, datatype]

    comm.Allgatherv(data(counts[rank] * each, seed + 1), out := spread(counts))
    note(out[0])
    comm.Igatherv(data(counts[rank] * each, seed + 2), out := spread(counts), root).Wait()
    note(out[0])
    comm.Scatterv(spread(counts), flat := np.zeros(counts[rank] * each), root)
    note(flat)
    comm.Allgatherv(MPI.IN_PLACE, out := spread(counts))
    note(out[0])
    flat = data(sum(table[rank]) * each, seed + 3)
    comm.Alltoallv([flat, [count * each for count in table[rank]]], out := spread(to_me))
    note(out[0])
    flat = data(most * each, seed + 4)
    comm.Bcast(flat if rank == root else [out[0], most, datatype], root)
    note(out[0])
    sent, status = flat[: draw.randint(0, most * each)], MPI.Status()
    comm.Sendrecv(sent, (rank + 1) % size, seed, [out[0], most, datatype], status=status)
    count = status.Get_count(datatype)
    note(out[0], status.source, status.tag, status.Get_elements(datatype), max(count, -1))


def compose(first, second, datatype):
    """Maps x -> a x + b, which do not commute."""
    one, other = (np.frombuffer(it, np.int64).reshape(-1, 2) for it in (first, second))
    other[:, 1] = (other[:, 0] * one[:, 1] + other[:, 1]) % 1009
    other[:, 0] = other[:, 0] * one[:, 0] % 1009


MAPS, COMPOSE = MPI.INT64_T.Create_contiguous(2).Commit(), MPI.Op.Create(compose, commute=False)
CASES = [
    *((op, "i", MPI.INT) for op in (MPI.SUM, MPI.PROD, MPI.MIN, MPI.BXOR, MPI.LAND, MPI.LXOR)),
    *((op, "g", MPI.LONG_DOUBLE) for op in (MPI.SUM, MPI.MAX)),
    (MPI.PROD, "G", MPI.C_LONG_DOUBLE_COMPLEX),
    (MPI.LOR, "?", MPI.C_BOOL),
    (MPI.MAXLOC, "d,i", MPI.DOUBLE_INT),
    (MPI.MINLOC, "h,i", MPI.SHORT_INT),
    (MPI.MINLOC, "f,i", MPI.FLOAT_INT),
    (COMPOSE, "l,l", MAPS),
]


def reductions(seed):
    draw = random.Random(seed)
    op, code, datatype = CASES[seed % len(CASES)]
    dtype, root = np.dtype(code, align=True), draw.randrange(size)
    counts = [draw.choice([0, 1, 5, 9000]) for _ in range(size)]
    counts[0] += 1

    def operand():
        x = np.zeros(sum(counts), dtype)
        for place, field in enumerate(dtype.names or [...]):
            x[field] = data(len(x), seed + place) % 4
        return x

    def values(x):
        return [x[field].astype(complex) + 0 for field in dtype.names or [...]]

    for name, more, has_result in (
        ("Allreduce", [op], True),
        ("Reduce", [op, root], rank == root),
        ("Scan", [op], True),
        ("Exscan", [op], rank > 0),
        ("Reduce_scatter", [counts, op], True),
    ):
        length = counts[rank] if name == "Reduce_scatter" else sum(counts)
        in_place = draw.random() < 0.5 and (name != "Reduce" or rank == root)
        out = operand() if in_place else np.zeros(length, dtype)
        arguments = MPI.IN_PLACE if in_place else [operand(), datatype], [out, datatype], *more
        if draw.random() < 0.5:
            getattr(comm, name)(*arguments)
        else:
            getattr(comm, f"I{name.lower()}")(*arguments).Wait()
        note(name, *(values(out[:length]) if has_result else ()))


def objects(seed):
    draw = random.Random(seed)
    root, text = draw.randrange(size), str(rank) * draw.choices([1, 400, 90_000], k=size)[rank]
    results = [
        comm.bcast(text, root),
        comm.gather(text, root),
        comm.scatter([text + str(each) for each in range(size)], root),
        comm.allgather(text),
        comm.alltoall([text * each for each in range(size)]),
        comm.reduce(text, root=root),
        comm.allreduce([text]),
        comm.allreduce(0.1 * (seed + rank)),
        comm.scan(text),
        comm.exscan(text),
    ]
    note(*(zlib.crc32(repr(each).encode()) for each in results))


def groups(seed):
    draw = random.Random(seed)
    colors = [draw.choice([0, 1, MPI.UNDEFINED]) for _ in range(size)]
    if part := comm.Split(colors[rank], draw.choices(range(2), k=size)[rank]):
        note(part.rank, part.allgather(rank))
        part.Free()
    dims = MPI.Compute_dims(size, 2)
    grid = comm.Create_cart(dims, [draw.random() < 0.5 for _ in dims])
    grid.Neighbor_alltoall(data(8, seed), out := np.zeros(8))
    row = grid.Sub([False, True])
    note(dims, out, [max(it, -1) for it in grid.Shift(0, 1)], row.allgather(rank))
    row.Free()
    grid.Free()
    note(MPI.Compute_dims(draw.randint(1, 64), draw.randint(1, 3)))


for case in range(int(sys.argv[1]) if sys.argv[1:] else 150):
    for calls in (moves, reductions, objects, groups):
        lines.append(f"{calls.__name__} {case}")
        calls(case)
for each in comm.gather(lines) or ():
    print(*each, sep="\n")
