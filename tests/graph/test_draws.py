"""The draws of random operators in a compiled program, and in `plait graph run`."""

import pickle

import numpy as np
import pytest
from loader_data import GOOD, draw

import plait
from plait import graph as G
from plait.cli.app import app

pytestmark = pytest.mark.usefixtures("forked_ranks")

GRAPH = """
from plait import graph as G

graph = G.Graph()
image = G.decode(graph.input("file", (G.Dim(1 << 20),), "uint8"), max_size=256)
graph.output("crop", G.random_resized_crop(image, 8))
"""


def twins(comm=None, **options):
    g = G.Graph()
    file = g.input("file", (1,), "uint8")
    g.output("draws", G.stack([draw(file), draw(file)]))
    return g.compile(comm, **options)


def calls(program):
    return [each for _ in range(3) for each in program(file=GOOD)["draws"].tolist()]


def test_nodes_calls_and_unseeded_copies_all_draw_differently():
    program = twins()
    copy = pickle.loads(pickle.dumps(program))
    assert len({*calls(program), *calls(copy), *calls(twins())}) == 18


def test_a_seed_repeats_the_draws():
    program = twins(seed=1)
    first, copy = calls(program), pickle.loads(pickle.dumps(program))
    assert calls(twins(seed=1, threads=2)) == first != calls(twins(seed=2))
    assert calls(copy) == calls(program) != first
    program.seed(1)
    assert calls(program) == first
    with pytest.raises(G.GraphError, match="seed is -1"):
        twins(seed=-1)


def test_a_function_that_takes_the_context_is_seeded_too():
    noise = G.operator(lambda x, context: x + context.random.random())
    g = G.Graph()
    x = g.input("x", (), "float64")
    g.output("draws", G.stack([noise(x), noise(x)]))
    first, again, other = (g.compile(seed=seed)(x=0)["draws"].tolist() for seed in (1, 1, 2))
    assert first == again
    assert len({*first, *other}) == 4


def test_ranks_with_one_seed_draw_differently():
    first, second = plait.spawn(lambda comm: calls(twins(comm, seed=1)), 2)
    assert len({*first, *second}) == 12


def test_the_command_takes_a_seed(tmp_path):
    pytest.importorskip("simplejpeg")
    (tmp_path / "images").mkdir()
    pytest.importorskip("PIL.Image").radial_gradient("L").save(tmp_path / "images/1.jpg")
    (tmp_path / "crop.py").write_text(GRAPH)

    def crop(name, *options):
        words = ["graph", "run", tmp_path / "crop.py", tmp_path / "images", "-o", tmp_path / name]
        assert app([*map(str, words), *options], standalone_mode=False) == 0
        return np.load(tmp_path / name / "arrays/crop-000000-rank0.npy").tolist()

    assert crop("a", "--seed", "1") == crop("b", "--seed", "1") != crop("c")
