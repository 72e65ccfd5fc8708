"""Sizes, lifetimes, lanes and runs, with operators of the tests' own."""

import random
import threading
import time
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from plait import ArgumentError
from plait import graph as G
from plait.graph import planner


class Mix(G.Operator):
    """Each operand's first element counts, and the output is written twice with a pause between."""

    name = "mix"

    def __init__(self, length, salt=1, lane="pixel", pause=0):
        self.length, self.salt, self.lane, self.pause = length, salt, lane, pause

    def infer(self, operands, world):
        return G.Spec((self.length,), "int64")

    def workspace_bytes(self, operands, world):
        return self.length

    def run(self, context, *operands):
        output = context.output((self.length,))
        output[:], context.workspace[:] = -1, 255
        time.sleep(self.pause)
        output[:] = self.of(operands)
        return output

    def of(self, operands):
        return (sum(int(x.sum()) for x in operands) * 31 + self.salt) % 1009


class Same(G.Operator):
    name = "same"

    def infer(self, operands, world):
        return replace(operands[0])

    def run(self, context, x):
        if x.size and x.flat[0] == 13:
            raise G.InputError("unlucky")
        output = context.output(x.shape)
        output[...] = x
        return output


def copying(shape, dtype="float32", **options):
    graph = G.Graph()
    graph.output("y", G.apply(Same(), graph.input("x", shape, dtype)))
    return graph.compile(**options)


@pytest.mark.parametrize(
    ("shape", "dtype", "logical", "reserved"),
    [
        ((4, 224, G.Dim(max=300), 3), "float32", 3225600, 3225600),
        ((), "float64", 8, 128),
        ((5, 0, 1 << 40), "uint8", 0, 0),
        ((129,), "bool", 129, 256),
    ],
)
def test_sizes(shape, dtype, logical, reserved):
    program = copying(shape, dtype)
    [step] = program.plan.steps
    assert (step.node.spec.max_bytes, step.output.size) == (logical, reserved)
    x = np.ones(step.node.spec.max_shape, dtype)
    assert np.array_equal(program(x=x)["y"], x)


@pytest.mark.parametrize(
    ("shape", "complaint"),
    [
        ((4, 224, -1, 3), "dim 2 is unbounded"),
        ((G.Dim(),), "dim 0 is unbounded"),
        ((None, 3), "dim 0 is unbounded"),
        ((-2,), "rank is unknown"),
        (None, "rank is unknown"),
        ((-1, -5), "dim 1 is -5"),
        ((3, -2), "must stand alone"),
        ((G.Dim(max=2, min=3),), "maximum of dim 0 is 2"),
        ((1.5,), "dim 0 is 1.5"),
        ((1 << 32, 1 << 32), "overflows"),
        (((1 << 63) - 1,), "overflows"),
        (7, "a tuple"),
    ],
)
def test_shapes_that_cannot_be_planned(shape, complaint):
    with pytest.raises(G.GraphError, match=rf"input x \(test_graph_core.py:\d+\): .*{complaint}"):
        copying(shape, "uint8")


@pytest.mark.parametrize(
    ("size", "align", "total"),
    [
        ((300, 300), (1, 1), 135000),
        ((300, 300), (2, 16), 136800),
        ((300, 300), (16, 128), 175104),
        ((1080, 1920), (16, 64), 3133440),
        ((3, 5), (1, 1), 36),
    ],
)
def test_yuv_sizes_use_strides(size, align, total):
    graph = G.Graph()
    graph.output("frame", graph.yuv_input("frame", size, align=align))
    assert graph.plan().inputs[0].spec.max_bytes == total


def test_cap():
    assert copying((1000,), max_bytes=4096).plan.arena_bytes == 4096
    with pytest.raises(G.GraphError, match=r"needs 4096 bytes, but max_bytes is 4095.*same"):
        copying((1000,), max_bytes=4095)
    with pytest.raises(G.GraphError, match="max_bytes is 1024"):
        copying((1 << 50,), max_bytes="1KiB")
    with pytest.raises(G.GraphError, match="cannot be allocated"):
        copying((1 << 58,))


def test_a_missed_cap_says_whether_a_fit_is_ruled_out(monkeypatch):
    with pytest.raises(G.GraphError, match="proved that no placement"):
        copying((1000,), max_bytes=4095)
    place = planner.place
    monkeypatch.setattr(planner, "place", lambda *a, **k: place(*a, **k)._replace(proved=False))
    with pytest.raises(G.GraphError, match="may exist"):
        copying((1000,), max_bytes=4095)


def random_graph(chance, pause=0):
    graph = G.Graph()
    values, expected = [graph.input("x", (2,), "int64")], [np.array([3, 4])]
    for salt in range(chance.randint(1, 25)):
        lane = chance.choice(["decode", "pixel", "pixel", "communication"])
        mix = Mix(chance.choice([1, 16, 17, 100]), salt, lane, pause * chance.random())
        picks = [chance.randrange(max(0, len(values) - 5), len(values)) for _ in range(2)]
        picks = [0] if chance.random() < 0.3 else picks
        values.append(G.apply(mix, *(values[pick] for pick in picks)))
        expected.append(np.full(mix.length, mix.of([expected[pick] for pick in picks])))
    results = {str(n): n for n in range(1, len(values)) if chance.random() < 0.2}
    results["last"] = len(values) - 1
    for name, number in results.items():
        graph.output(name, values[number])
    return graph, {name: expected[number].tolist() for name, number in results.items()}


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_buffers_share_bytes_only_if_no_interleaving_can_use_both(threads):
    chance, shared = random.Random(threads), 0
    for _ in range(150):
        plan = random_graph(chance)[0].plan(threads=threads)
        steps, before = plan.steps, []
        for number, step in enumerate(steps):
            same_thread = [
                n for n in range(number) if steps[n].assignment.thread == step.assignment.thread
            ]
            direct = {*step.assignment.after, *same_thread}
            before.append(direct.union(*(before[n] for n in direct)))
            makers = {n for n in range(number) if steps[n].node in step.node.operands}
            assert makers <= before[-1]
        buffers = [(step.workspace, n, {n}) for n, step in enumerate(steps)]
        for number, step in enumerate(steps):
            users = {n for n, other in enumerate(steps) if step.node in other.node.operands}
            caller = {len(steps)} if step.node in plan.outputs.values() else set()
            buffers.append((step.output, number, {number} | users | caller))
        for (a, a_maker, a_users), (b, b_maker, b_users) in combinations(buffers, 2):
            assert a.offset % 128 == 0
            assert a.offset + a.size <= plan.arena_bytes
            if a.offset < b.offset + b.size and b.offset < a.offset + a.size:
                assert a_users <= before[b_maker] or b_users <= before[a_maker]
                shared += 1
    assert shared > 500


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_random_graphs_give_the_right_values(threads):
    chance = random.Random(threads)
    for _ in range(25):
        graph, expected = random_graph(chance, pause=0.001)
        program = graph.compile(threads=threads)
        assert program.arena.ctypes.data % 128 == 0
        for _ in range(2):
            assert {name: x.tolist() for name, x in program(x=[3, 4]).items()} == expected


def test_lanes_really_overlap():
    barrier = threading.Barrier(3, timeout=20)

    class Meet(Mix):
        def run(self, context, x):
            barrier.wait()
            return super().run(context, x)

    graph = G.Graph()
    x = graph.input("x", (), "int64")
    for lane in ("decode", "pixel", "communication"):
        graph.output(lane, G.apply(Meet(1, lane=lane), x))
    assert [y.item() for y in graph.compile(threads=3)(x=1).values()] == [32] * 3


def test_a_decoder_that_runs_ahead_keeps_few_images_alive():
    graph = G.Graph()
    for number, x in enumerate(graph.inputs("x", 50, (), "int64")):
        graph.output(str(number), G.apply(Mix(1), G.apply(Mix(1 << 20, lane="decode"), x)))
    assert 1 < graph.plan(threads=2).arena_bytes / graph.plan().arena_bytes < 2.5


def test_results_are_copies_unless_views_are_asked_for():
    for views in (False, True):
        program = copying((G.Dim(max=4),), views=views)
        first = program(x=[1, 2])["y"]
        program(x=[5, 6, 7])
        assert np.shares_memory(first, program.arena) == views
        assert first.tolist() == ([5, 6] if views else [1, 2])


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ({}, "input x is missing"),
        ({"x": [1], "z": 1}, "input z is not one"),
        ({"x": None}, "it is None"),
        ({"x": np.ones(2)}, "dtype is float64; allowed: uint8"),
        ({"x": bytes(5)}, r"shape is \(5,\), which is outside the declared uint8\[0..4\]"),
        ({"x": [[1]]}, r"shape is \(1, 1\)"),
        ({"x": [1.5]}, "do not fit"),
        ({"x": [256]}, "no array of uint8"),
        ({"x": "cat.jpg"}, "cat.jpg"),
        ({"x": [13]}, r"same \(test_graph_core.py:\d+\), on x: unlucky"),
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_bad_data_is_refused_and_the_program_goes_on(inputs, complaint, threads):
    program = copying((G.Dim(max=4),), "uint8", threads=threads)
    with pytest.raises(ArgumentError, match=complaint):
        program(**inputs)
    for data in (b"ab", bytearray(b"ab"), memoryview(b"ab"), np.frombuffer(b"a b", np.uint8)[::2]):
        assert program(x=data)["y"].tobytes() == b"ab"


@pytest.mark.parametrize("threads", [1, 2])
def test_skipped_data_is_reported_and_missing_downstream(threads):
    graph = G.Graph()
    for number, x in enumerate(graph.inputs("x", 4, (G.Dim(max=1),), "int64")):
        graph.output(str(number), G.apply(Mix(1, lane="decode"), G.apply(Same(), x)))
    results = graph.compile(on_error="skip", threads=threads)(x=[[13], [1], [1, 2]])
    assert [None if y is None else y.item() for y in results.values()] == [None, 32, None, None]
    assert sorted(skipped.inputs for skipped in results.skipped) == [("x[0]",), ("x[2]",)]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("lane", ["decode", "pixel"])
def test_an_error_in_one_lane_ends_the_others(error, lane):
    class Fails(Mix):
        def run(self, context, x):
            if x.sum() == 1:
                raise error
            return super().run(context, x)

    graph = G.Graph()
    value = G.apply(Fails(1, lane=lane), graph.input("x", (), "int64"))
    for each in ("pixel", "decode", "communication", "decode"):
        value = G.apply(Mix(1, lane=each), value)
    graph.output("y", value)
    program = graph.compile(threads=3)
    with pytest.raises(error):
        program(x=1)
    assert program(x=0)["y"] == graph.compile()(x=0)["y"]


def test_an_operator_cannot_outgrow_its_plan():
    class Greedy(Mix):
        def run(self, context, x):
            return context.output((2,))

    graph = G.Graph()
    graph.output("y", G.apply(Greedy(1), graph.input("x", (), "int64")))
    with pytest.raises(G.GraphError, match=r"\(2,\) is outside the planned int64\[1\]"):
        graph.compile()(x=0)
