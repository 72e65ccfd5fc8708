"""Every collective of a graph, on real ranks, against NumPy."""

import numpy as np
import pytest
from reference import UFUNCS

import plait
from plait import graph as G

pytestmark = pytest.mark.usefixtures("forked_ranks")

REDUCTIONS = {op: ufunc for op, ufunc in UFUNCS.items() if op != "avg"}
WIDE = 420  # Five rows of these are enough for the plans that work on shared arrays.


def rows_of(rank, rows, width=WIDE, dtype="int32"):
    if rows is None:
        return None
    return np.random.default_rng(rank).integers(-50, 50, (rows, width)).astype(dtype)


def check(results, expected):
    assert results.keys() == expected.keys()
    for name, wanted in expected.items():
        if wanted is None:
            assert results[name] is None, name
        else:
            assert results[name].dtype == wanted.dtype, name
            assert np.array_equal(results[name], wanted), name


def program_of(g, outputs, comm, **options):
    for name, value in outputs.items():
        g.output(name, value)
    return g.compile(comm, **options)


def position(comm):
    return (0, 1) if comm is None else (comm.rank, comm.size)


def patterns(ranks, rows):
    """Each rank's rows: all there, each missing in turn, and all missing."""
    gaps = [[None if rank == gap else rows[rank] for rank in range(ranks)] for gap in range(ranks)]
    return [rows[:ranks], *gaps, [None] * ranks]


def reductions(comm, threads):
    (rank, ranks), g = position(comm), G.Graph()
    [x] = g.inputs("x", 1, (G.Dim(6), WIDE), "int32")
    counts, root = {1: [6], 2: [1, 5], 3: [5, 0, 1]}[ranks], ranks - 1
    outputs = {op: G.all_reduce(x, op) for op in REDUCTIONS} | {
        "in the arena": G.all_reduce(x + 0),
        "avg": G.all_reduce(G.cast(x, "float64"), "avg"),
        "half avg": G.all_reduce(G.cast(x, "float16") * 0 + 60_000, "avg"),
        "float max": G.all_reduce(G.cast(x, "float32"), "max"),
        "bool min": G.all_reduce(G.cast(x, "bool"), "min"),
        "scalar": G.all_reduce(G.sum(x)),
        "reduce": G.reduce(x, root, "max"),
        "and back": G.broadcast(G.reduce(x + 0, root), root),
        "shares": G.reduce_scatter(x, "min"),
        "counted": G.reduce_scatter(x + 0, counts=counts),
        "rejoined": G.all_gather(G.reduce_scatter(x, counts=counts)),
    }
    program = program_of(g, outputs, comm, threads=threads)
    for pattern in patterns(ranks, [6, 6, 6]):
        arrays = [rows_of(*each) for each in enumerate(pattern)]
        present = np.array([array for array in arrays if array is not None])
        expected = dict.fromkeys(outputs) | {"rejoined": rows_of(0, 0)}
        if len(present):
            expected = {op: f.reduce(present, dtype="int32") for op, f in REDUCTIONS.items()}
            total = expected["sum"]
            expected |= {
                "in the arena": total,
                "avg": present.mean(0),
                "half avg": np.full(total.shape, 60_000, "float16"),
                "float max": expected["max"].astype("float32"),
                "bool min": present.all(0),
                "scalar": present.sum(),
                "reduce": expected["max"] if rank == root else None,
                "and back": total,
                "shares": np.split(expected["min"], ranks)[rank],
                "counted": np.split(total, np.cumsum(counts))[rank],
                "rejoined": total,
            }
        check(program(x=[arrays[rank]]), expected)


def movements(comm, threads):
    (rank, ranks), g = position(comm), G.Graph()
    [x] = g.inputs("x", 1, (G.Dim(12), G.Dim(WIDE)), "int32")
    root, ring = ranks - 1, [(each, (each + 1) % ranks) for each in range(ranks)]
    outputs = {
        "broadcast": G.broadcast(x, root),
        "all_gather": G.all_gather(x),
        "scalars": G.all_gather(G.sum(x)),
        "gather": G.gather(x + 0, root),
        "gathered scalars": G.gather(G.sum(x), 0),
        "scatter": G.scatter(x, root),
        "all_to_all": G.all_to_all(x),
        "ring": G.send_recv(x, ring),
        "one way": G.send_recv(G.sum(x), [(root, 0)]),
    }
    program = program_of(g, outputs, comm, threads=threads)
    for pattern in [*patterns(ranks, [12, 0, 6]), [6] * ranks, [0] * ranks]:
        arrays = [rows_of(*each) for each in enumerate(pattern)]
        present = [array for array in arrays if array is not None]
        sums = np.array([array.sum() for array in present], "int64")
        present, roots = present or [rows_of(0, 0, 0)], arrays[root]
        expected = {
            "broadcast": roots,
            "all_gather": np.concatenate(present),
            "scalars": sums,
            "gather": np.concatenate(present) if rank == root else None,
            "gathered scalars": None if rank else sums,
            "scatter": None if roots is None else np.split(roots, ranks)[rank],
            "all_to_all": np.concatenate([np.split(array, ranks)[rank] for array in present]),
            "ring": arrays[rank - 1],
            "one way": None if rank or roots is None else roots.sum(),
        }
        check(program(x=[arrays[rank]]), expected)


def uneven_declarations(comm, threads):
    (rank, ranks), g = position(comm), G.Graph()
    sent = np.array([[1, 0, 2], [3, 1, 0], [0, 0, 2]])[:ranks, :ranks]
    rows = sent.sum(1)
    [x] = g.inputs("x", 1, (rows[rank], 2), "int32")
    alike = G.broadcast(g.input("alike", (3, 2), "int32"), 0)
    rolled = [np.roll([3, 0, 0][:ranks], each // 2) for each in range(ranks)]
    outputs = {
        "all_gather": G.all_gather(x, counts=rows),
        "gather": G.gather(x, 0, counts=rows),
        "all_to_all": G.all_to_all(x, send_counts=sent[rank], recv_counts=sent[:, rank]),
        "swapped counts": G.all_to_all(alike, send_counts=rolled[rank]),
        "scatter": G.scatter(alike, 0, counts=rolled[-1]),
    }
    program, block = program_of(g, outputs, comm, threads=threads), rows_of(0, 3, 2)
    for pattern in patterns(ranks, rows):
        arrays = [rows_of(each, count or 0, 2) for each, count in enumerate(pattern)]
        parts = [np.split(array, np.cumsum(n))[rank] for array, n in zip(arrays, sent, strict=True)]
        blocks = [np.split(block, np.cumsum(counts))[rank] for counts in rolled]
        expected = {
            "all_gather": np.concatenate(arrays),
            "gather": None if rank else np.concatenate(arrays),
            "all_to_all": np.concatenate(parts),
            "swapped counts": np.concatenate(blocks),
            "scatter": blocks[-1],
        }
        own = None if pattern[rank] is None else arrays[rank]
        check(program(x=[own], alike=rows_of(rank, 3, 2)), expected)


def everything(comm, threads):
    for cases in (reductions, movements, uneven_declarations):
        cases(comm, threads)


def test_without_a_communicator():
    everything(None, 1)


def require_work_on_the_arena(comm):
    g, calls = G.Graph(), {}
    x = g.input("x", (12, WIDE), "int32")
    made = x + 0
    values = [G.all_reduce(x), G.reduce(x, 1), G.broadcast(x, 1), G.all_gather(x)]
    program = program_of(g, {"made": G.all_reduce(made), "share": G.reduce_scatter(made)}, comm)

    def watched(name, call):
        def watch(x, *arguments, **options):
            if x.dtype == np.int32:  # and so not the status exchange
                out = x if options.get("out") is None else options["out"]
                assert all(np.shares_memory(each, program.arena) for each in (x, out)), name
                calls.setdefault(name, []).append("in place" if out is x else "apart")
            return call(x, *arguments, **options)

        return watch

    for name in [value.maker.name for value in values] + ["reduce_scatter"]:
        setattr(comm, name, watched(name, getattr(comm, name)))
    program(x=rows_of(0, 12))
    assert len(calls) == 5
    assert calls["all_reduce"] == ["in place", "apart"]  # Only the graph's input was copied.


def on_three_ranks_and_on_two(comm, threads):
    everything(comm, threads)
    pair = comm.split(0 if comm.rank else None)
    if pair is not None:
        everything(pair, 4 - threads)
        require_work_on_the_arena(pair)


@pytest.mark.parametrize(("transport", "threads"), [("shm", 3), ("tcp", 1)])
def test_on_ranks(monkeypatch, transport, threads):
    monkeypatch.setenv("PLAIT_TRANSPORT", transport)
    monkeypatch.setenv("PLAIT_TIMEOUT", "30")
    plait.spawn(on_three_ranks_and_on_two, 3, threads)


def test_bounds():
    g = G.Graph()
    x = g.input("x", (G.Dim(7, 1), 2, 2, 3), "uint8", "NHWC")
    values = [G.all_gather(x), G.gather(x, 1), G.scatter(x, 0), G.all_to_all(x), G.reduce(x, 0)]
    specs = [step.node.spec for step in g.plan(0, 3).steps]
    assert len(specs) == len(values)
    assert [str(spec.shape[0]) for spec in specs] == ["3..21", "3..21", "1..2", "1..7", "1..7"]
    assert [spec.optional for spec in specs] == [False, True, False, False, True]
    assert {spec.layout for spec in specs} == {"NHWC"}


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: G.all_reduce(x, "mean"), "op is 'mean'"),
        (lambda x: G.all_reduce(x, "avg"), "allowed for dtype int32"),
        (lambda x: G.broadcast(x, 2), "the last rank is 1"),
        (lambda x: G.gather(x, -1), "root is -1"),
        (lambda x: G.all_gather(x, counts=[3]), "1 counts for 2 ranks"),
        (lambda x: G.all_gather(x, counts=[2, 3]), r"counts\[0\] is 2"),
        (lambda x: G.scatter(x, 0, counts=[4, -1]), "one of counts is -1"),
        (lambda x: G.scatter(x, 0, counts=[1, 1]), "add up to 2 rows"),
        (G.reduce_scatter, "do not divide among 2"),
        (lambda x: G.all_to_all(G.sum(x)), "a scalar has no rows"),
        (lambda x: G.all_to_all(x, recv_counts=[1, 2]), "needs send_counts"),
        (lambda x: G.send_recv(x, [(0, 1), (1, 1)]), "send once and receive once"),
        (lambda x: G.send_recv(x, [(0, 2)]), "names rank 2"),
        (lambda x: G.send_recv(x, [0, 1]), "pairs is"),
    ],
)
def test_refusals(function, words):
    g = G.Graph()
    with pytest.raises(G.GraphError, match=words):
        function(g.input("x", (3,), "int32"))
        g.plan(0, 2)
