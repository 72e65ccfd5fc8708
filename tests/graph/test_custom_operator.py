import numpy as np
import pytest

from plait import graph as G


def compiled(function, shape=(G.Dim(4),), **options):  # noqa: B008
    g = G.Graph()
    g.output("y", function(g.input("x", shape, "uint8")))
    return g.compile(**options)


@G.operator(
    infer=lambda x, bins: G.Spec((bins,), "int64"),
    refusal=lambda x, bins: None if len(x.shape) == 1 else "it must be flat",
)
def histogram(x, *, bins=4):
    """Counts each value."""
    if x.max(initial=0) >= bins:
        raise G.InputError("a value has no bin")
    return np.bincount(x, minlength=bins)


def test_a_bare_decorator_keeps_the_spec():
    @G.operator
    def invert(x):
        return 255 - x

    assert compiled(invert)(x=[1, 2])["y"].tolist() == [254, 253]
    assert compiled(invert, ())(x=5)["y"] == 250


def test_attributes_inference_and_refusal():
    assert histogram.__doc__ == "Counts each value."
    assert compiled(histogram)(x=[1, 1, 3])["y"].tolist() == [0, 2, 0, 1]
    assert compiled(lambda x: histogram(x, bins=2))(x=[1])["y"].tolist() == [0, 1]
    with pytest.raises(G.GraphError, match=r"histogram \(test_custom_operator.py:.*must be flat"):
        compiled(histogram, (2, 2))
    with pytest.raises(G.GraphError, match=r"histogram: .*'bin'"):
        compiled(lambda x: histogram(x, bin=2))
    with pytest.raises(G.GraphError, match="pass it by position"):
        compiled(lambda x: histogram(x, bins=x))


def test_bad_data_follows_the_policy():
    results = compiled(histogram, on_error="skip")(x=[9])
    assert (results["y"], results.skipped) == (None, [(("x",), "a value has no bin")])


def test_the_context_gives_workspace_and_output():
    @G.operator(workspace=lambda x: 2 * x.max_bytes, lane="decode", name="halve")
    def function(x, *, context):
        wide = np.ndarray(x.shape, "uint16", context.workspace)
        np.add(x, 1, out=wide, dtype="uint16")
        return np.right_shift(wide, 1, out=context.output(x.shape), casting="unsafe")

    program = compiled(function, (G.Dim(100),))
    [step] = program.plan.steps
    assert (step.operator.name, step.operator.lane, step.workspace.size) == ("halve", "decode", 256)
    assert program(x=[255, 2])["y"].tolist() == [128, 1]


def test_an_operator_may_take_missing_operands():
    @G.operator(infer=G.Spec((), "int64"), takes_missing=True)
    def present(*items):
        return np.int64(sum(item is not None for item in items))

    g = G.Graph()
    g.output("y", present(*g.inputs("x", 3, (), "uint8")))
    assert g.compile()(x=[1, None, 1])["y"] == 2


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x / 2, r"returned float64\[2\], but was planned as uint8\[0..4\]"),
        (lambda x: np.tile(x, 3), r"returned uint8\[6\], but was planned"),
        (lambda x: x[None], r"returned uint8\[1, 2\], but was planned"),
        (lambda x: None, "returned None; allowed: an array"),
        (lambda x: [1, 2], r"returned \[1, 2\]; allowed: an array"),
    ],
)
def test_a_wrong_result_is_named(function, words):
    with pytest.raises(G.GraphError, match=f"mine .*{words}"):
        compiled(G.operator(function, name="mine"))(x=[1, 2])


def test_a_subclass_is_held_to_its_spec_too():
    class Doubled(G.Operator):
        name = "doubled"

        def infer(self, operands, world):
            return operands[0]

        def run(self, context, x):
            return np.repeat(x, 2)

    program = compiled(lambda x: G.apply(Doubled(), x), views=True)
    result = program(x=[1, 2])["y"]
    assert result.tolist() == [1, 1, 2, 2]
    assert np.shares_memory(result, program.arena)
    with pytest.raises(G.GraphError, match=r"doubled .*returned uint8\[6\]"):
        program(x=[1, 2, 3])


def test_operands_cannot_be_changed():
    spoil = G.operator(lambda x: np.negative(x, out=x))
    with pytest.raises(ValueError, match="read-only"):
        compiled(lambda x: spoil(x + 1))(x=[1])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lane": "gpu"}, "the lane is 'gpu'"),
        ({"infer": lambda x: (2,)}, "allowed: a Spec"),
        ({"refusal": lambda x: True}, "allowed: a reason, or None"),
        ({"workspace": -1}, "its workspace is -1"),
    ],
)
def test_a_wrong_registration_is_named(options, words):
    with pytest.raises(G.GraphError, match=words):
        compiled(G.operator(**options)(lambda x: x))
