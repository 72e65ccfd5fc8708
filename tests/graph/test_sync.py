"""Trouble on one rank of a graph: all ranks learn of it, and none is left waiting."""

import os
import signal

import numpy as np
import pytest

import plait
from plait import graph as G

pytestmark = pytest.mark.usefixtures("forked_ranks")
CORRUPT, BUG, INTERRUPT, KILL = 100, 101, 102, 103


@G.operator(lane="decode")
def decode(x):
    if x == CORRUPT:
        raise G.InputError("the data is corrupt")
    if x == BUG:
        raise ZeroDivisionError
    if x == INTERRUPT:
        raise KeyboardInterrupt
    if x == KILL:
        os.kill(os.getpid(), signal.SIGKILL)
    return x


def batches(comm, **options):
    g = G.Graph()
    batch = G.all_gather(G.stack(decode(x) + 0 for x in g.inputs("x", 2, (), "uint8")))
    g.output("batch", batch)
    g.output("total", G.all_reduce(G.sum(batch)))
    g.output("late", G.sum(batch) + decode(g.input("late", (), "uint8")))
    return g.compile(comm, **options)


def require_usable(comm, program):
    results = program(x=[comm.rank, 7], late=0)
    assert results["batch"].tolist() == [n for rank in range(comm.size) for n in (rank, 7)]
    assert results["total"] == results["batch"].sum() * comm.size


def compiled(comm, function, shape=(6,), dtype="int32", **options):
    g = G.Graph()
    g.output("y", function(g.input("x", shape, dtype)))
    return g.compile(comm, **options)


def failing_compilations(comm):
    odd = int(comm.rank == 1)
    own = G.operator(lambda x, *, scale: x, lane="communication")
    for function, options in [
        (G.all_gather if odd else G.all_reduce, {}),
        (G.sqrt if odd else G.all_reduce, {}),
        (lambda x: G.all_reduce(G.all_reduce(x) if odd else x), {}),
        (lambda x: G.all_reduce(x, ["sum", "max"][odd]), {}),
        (lambda x: G.broadcast(x, odd), {}),
        (lambda x: G.scatter(x, 0, counts=np.roll([6, 0, 0][: comm.size], odd)), {}),
        (lambda x: G.send_recv(x, [(odd, 0)]), {}),
        (lambda x: own(x, scale=odd), {}),
        (G.all_gather, {"shape": (G.Dim(6 + odd),)}),
        (G.all_gather, {"dtype": ["int32", "float32"][odd]}),
        (G.all_gather, {"on_error": ["raise", "skip"][odd]}),
    ]:
        with pytest.raises(plait.MismatchError, match=r"different collectives: .* on rank 1"):
            compiled(comm, function, **options)
    even = [6 // comm.size] * comm.size
    with pytest.raises(plait.MismatchError, match="to rank 1, which expects 9"):
        expected = [9, *even[1:]] if odd else even
        compiled(comm, lambda x: G.all_to_all(x, send_counts=even, recv_counts=expected))
    with pytest.raises(G.GraphError, match="max_bytes is 1" if odd else "rank 1 could not compile"):
        compiled(comm, G.all_reduce, max_bytes=1 if odd else None)
    with pytest.MonkeyPatch.context() as patch:
        if odd:
            patch.setattr("plait._util.hardware.memory_bytes", lambda: 1)
        with pytest.raises(G.GraphError, match="cannot be allocated"):
            compiled(comm, G.all_reduce)


def failing_runs(comm, threads):
    odd, program = comm.rank == 1, batches(comm, threads=threads)
    for inputs, own, others, words in [
        (
            {"x": [1, CORRUPT], "late": 0},
            G.InputError,
            G.InputError,
            r"x\[1\]: the data is corrupt",
        ),
        ({"x": [1], "late": CORRUPT}, G.InputError, G.InputError, "the data is corrupt"),
        ({"x": [BUG], "late": 0}, ZeroDivisionError, G.GraphError, "ZeroDivisionError"),
        ({"x": [1]}, plait.ArgumentError, G.GraphError, "input late is missing"),
    ]:
        message = None if odd else f"on rank 1: .*{words}"
        with pytest.raises(own if odd else others, match=message) as caught:
            program(**inputs) if odd else program(x=[1, 2], late=0)
        assert getattr(caught.value, "peer", None) == (None if odd else 1)
        require_usable(comm, program)

    skipping = batches(comm, threads=threads, on_error="skip")
    results = skipping(x=[CORRUPT if odd else 1, 2], late=0)
    assert results["batch"].tolist() == [1, 2, 2, 1, 2][: 2 * comm.size - 1]
    assert [each.inputs for each in results.skipped] == ([("x[0]",)] if odd else [])
    assert skipping(x=[CORRUPT], late=0)["batch"].shape == (0,)

    with pytest.raises(plait.MismatchError, match="rank 0 and rank 1 are running different"):
        (skipping if odd else program)(x=[1], late=0)
    require_usable(comm, program)


def shapes_that_differ(comm, threads):
    good, odd = np.ones((6, 2), "int32"), comm.rank == 1
    for function, bad, words in [
        (G.all_reduce, good[:1], r"\(6, 2\) on rank 0, but \(1, 2\) on rank 1"),
        (lambda x: G.reduce(x, 0), good[:1], "on rank 1"),
        (G.reduce_scatter, good[:1], "on rank 1"),
        (lambda x: G.gather(x, 0), good[:, :1], r"a row is \(2,\) on rank 0, but \(1,\)"),
        (lambda x: G.scatter(x, 1), good[:5], "5 rows do not divide"),
        (G.all_to_all, good[:5], "5 rows do not divide"),
    ]:
        for policy in ("raise", "skip"):
            program = compiled(
                comm, function, (G.Dim(6), G.Dim(2)), threads=threads, on_error=policy
            )
            if policy == "raise":
                with pytest.raises(G.InputError, match=words):
                    program(x=bad if odd else good)
            else:
                results = program(x=bad if odd else good)
                assert (results["y"], len(results.skipped)) == (None, 1)
            assert program(x=good)["y"] is not None or comm.rank


def interrupted(comm, threads):
    program = batches(comm, threads=threads)
    require_usable(comm, program)
    with pytest.raises(KeyboardInterrupt if comm.rank == 1 else plait.PeerLostError):
        program(x=[INTERRUPT if comm.rank == 1 else 1], late=0)
    with pytest.raises(plait.PlaitError):
        program(x=[1], late=0)


def killed(comm, threads, folder):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Or spawn would end it before it can report.
    program = batches(comm, threads=threads)
    require_usable(comm, program)
    with pytest.raises(plait.PeerLostError) as caught:
        program(x=[KILL if comm.rank == 1 else 1], late=0)
    (folder / str(comm.rank)).write_text(str(caught.value))


def all_troubles(comm, threads, folder):
    failing_compilations(comm)
    failing_runs(comm, threads)
    shapes_that_differ(comm, threads)
    interrupted(comm.split(0), threads)
    killed(comm, threads, folder)


@pytest.mark.parametrize(("ranks", "transport", "threads"), [(3, "shm", 3), (2, "tcp", 1)])
def test_every_trouble_reaches_all_ranks(monkeypatch, tmp_path, ranks, transport, threads):
    monkeypatch.setenv("PLAIT_TRANSPORT", transport)
    monkeypatch.setenv("PLAIT_TIMEOUT", "20")
    with pytest.raises(plait.PeerLostError, match="rank 1"):
        plait.spawn(all_troubles, ranks, threads, tmp_path)
    assert ["rank 1" in file.read_text() for file in tmp_path.iterdir()] == [True] * (ranks - 1)
