import numpy as np
import pytest

from plait import graph as G


def test_stack_leaves_out_what_is_missing():
    g = G.Graph()
    g.output("y", G.stack(g.inputs("x", 3, (G.Dim(4, 1), 2, 3), "uint8", "HWC")))
    program = g.compile()
    assert str(program.plan.outputs["y"].spec) == "uint8[0..3, 1..4, 2, 3] NHWC"
    a, b = np.arange(48, dtype="uint8").reshape(2, 4, 2, 3)
    np.testing.assert_array_equal(program(x=[a, None, b])["y"], np.stack([a, b]), strict=True)
    assert program(x=[])["y"].shape == (0, 1, 2, 3)
    with pytest.raises(G.InputError, match=r"differ in shape: \(4, 2, 3\) and \(1, 2, 3\)"):
        program(x=[a, b[:1]])


def test_stack_of_certain_items_is_static():
    g = G.Graph()
    a, b, empty = g.input("a", (), "int8"), g.input("b", (), "int8"), g.input("c", (0,), "int8")
    g.output("scalars", G.stack([a, b, a]))
    g.output("empty", G.stack([empty, empty]))
    program = g.compile()
    assert str(program.plan.outputs["scalars"].spec) == "int8[3]"
    results = program(a=1, b=2, c=[])
    assert (results["scalars"].tolist(), results["empty"].shape) == ([1, 2, 1], (2, 0))


def test_transpose_and_reshape():
    g = G.Graph()
    x = g.input("x", (G.Dim(4), 2, 3), "int64", "HWC")
    cases = {
        "CHW": (G.transpose(x, layout="chw"), lambda a: a.transpose(2, 0, 1)),
        "HWC": (G.transpose(G.transpose(x, (-1, 0, 1)), layout="HWC"), lambda a: a),
        "None": (G.transpose(x, (1, 0, 2)), lambda a: a.transpose(1, 0, 2)),
        "NHWC": (G.reshape(x, (1, -1, 1, 3), layout="NHWC"), lambda a: a.reshape(1, -1, 1, 3)),
    }
    for layout, (value, _) in cases.items():
        g.output(layout, value)
    program = g.compile()
    assert [str(node.spec.layout) for node in program.plan.outputs.values()] == list(cases)
    for rows in range(5):
        array = np.arange(rows * 6).reshape(rows, 2, 3)
        results = program(x=array)
        for layout, (_, reference) in cases.items():
            np.testing.assert_array_equal(results[layout], reference(array), strict=True)


def test_reshape_checks_each_run():
    g = G.Graph()
    g.output("y", G.reshape(g.input("x", (G.Dim(5),), "uint8"), (-1, 2)))
    program = g.compile()
    assert program(x=b"abcd")["y"].shape == (2, 2)
    with pytest.raises(G.InputError, match="do not fill"):
        program(x=b"abc")


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda g, x: G.stack([]), "one or more operands"),
        (lambda g, x: G.stack(x), "a list of values"),
        (lambda g, x: G.stack([x, G.cast(x, "int8")]), "one dtype"),
        (lambda g, x: G.stack([x, g.input("z", (2, 4), "uint8")]), "differ in dim 1"),
        (lambda g, x: G.stack([g.yuv_input("z", (2, 2))]), "yuv_to_rgb"),
        (lambda g, x: G.transpose(x), "needs axes"),
        (lambda g, x: G.transpose(x, layout="CHW"), "needs the layout HWC"),
        (lambda g, x: G.transpose(x, (0,)), "axes names 1"),
        (lambda g, x: G.transpose(x, (0, 0)), "named twice"),
        (lambda g, x: G.reshape(x, (-1, 4)), "do not fill"),
        (lambda g, x: G.reshape(x, 7), "do not fill"),
        (lambda g, x: G.reshape(x, (-1, 0)), "one -1"),
        (lambda g, x: G.reshape(x, 6, layout="HWC"), "HWC has 3 dims"),
    ],
)
def test_refusals(function, words):
    g = G.Graph()
    with pytest.raises(G.GraphError, match=words):
        g.output("y", function(g, g.input("x", (2, 3), "uint8")))
        g.plan()
