"""A program in a forked child, and a pickled one."""

import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pytest
from pipeline_references import assert_same, encoded

import plait
from plait import graph as G

pytest.importorskip("simplejpeg")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
FILES = [encoded(37, 50), encoded(20, 30)]


def pipeline(comm=None, **options):
    inverted = G.operator(lambda x: 255 - x)
    g = G.Graph()
    image = G.decode(g.input("file", (G.Dim(max=1 << 20),), "uint8"), 64)
    tensor = G.to_tensor(inverted(G.flip(G.center_crop(G.resize(image, 12), 8))))
    tensor = G.normalize(tensor, 0.5, 0.25, dtype="float16")
    for _ in range(400):  # deeper than pickle may recurse
        tensor = -tensor
    g.output("x", tensor)
    return g.compile(comm, threads=2, **options)


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_a_forked_child_runs_it_even_if_the_parent_was_in_a_call():
    program = pipeline()
    expected = program(file=FILES[0])["x"]
    with program._lock:
        in_child(lambda: assert_same(program(file=FILES[0])["x"], expected))
    assert_same(program(file=FILES[0])["x"], expected)


def test_a_fresh_interpreter_runs_a_pickled_one():
    program = pipeline(on_error="skip")
    code = (
        "import pickle, sys; program, files = pickle.load(sys.stdin.buffer); "
        "pickle.dump([program(file=each) for each in files], sys.stdout.buffer)"
    )
    sent = pickle.dumps((program, [FILES[0], b""]))
    good, bad = pickle.loads(subprocess.check_output([sys.executable, "-c", code], input=sent))
    assert_same(good["x"], program(file=FILES[0])["x"])
    assert bad["x"] is None and "is empty" in bad.skipped[0].reason


def with_a_communicator(comm):
    program = pipeline(comm, views=True)
    view = program(file=FILES[0])["x"]
    expected = view.copy()
    in_child(lambda: program(file=FILES[1]))
    assert_same(view, expected)
    assert_same(pickle.loads(pickle.dumps(program))(file=FILES[0])["x"], expected)

    g = G.Graph()
    g.output("y", G.all_reduce(g.input("x", (), "int64")))
    together = g.compile(comm)

    def refused():
        with pytest.raises(G.GraphError, match="forked child"):
            together(x=1)

    in_child(refused)
    with pytest.raises(TypeError, match="collectives"):
        pickle.dumps(together)
    assert together(x=np.int64(1))["y"] == 2


@pytest.mark.usefixtures("forked_ranks")
def test_a_child_leaves_its_parents_arena_and_collectives_alone():
    plait.spawn(with_a_communicator, 2)
