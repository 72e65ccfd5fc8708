"""Arithmetic and sums against NumPy, with their bounds tried on every shape that they admit."""

import operator
import random
import tracemalloc
from itertools import product

import numpy as np
import pytest

from plait import graph as G

BINARY = ("add", "subtract", "multiply", "divide", "minimum", "maximum")


def computed(function, *arrays):
    g = G.Graph()
    values = [g.input(f"x{n}", array.shape, array.dtype) for n, array in enumerate(arrays)]
    g.output("y", function(*values))
    return g.compile()(**{f"x{n}": array for n, array in enumerate(arrays)})["y"]


def planned(function, *specs):
    g = G.Graph()
    g.output("y", function(*(g.input(f"x{n}", *spec) for n, spec in enumerate(specs))))
    return g.plan().outputs["y"].spec


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)


def numbers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize("name", BINARY)
def test_two_operands(name):
    shapes = [((2, 3), (3,)), ((), ()), ((4, 1), (1, 5)), ((0, 3), (1,))]
    dtypes = [("uint8", "uint8"), ("int8", "uint8"), ("float16", "int32"), ("float32", "bool")]
    for (left, right), (one, other) in product(shapes, dtypes):
        a, b = numbers(left, one), numbers(right, other, 1)
        with np.errstate(all="ignore"):
            assert_same(computed(getattr(G, name), a, b), getattr(np, name)(a, b))


@pytest.mark.parametrize("sign", [operator.add, operator.sub, operator.mul, operator.truediv])
@pytest.mark.parametrize("constant", [3, 0.5, np.float64(2), np.float32([1, 2, 4]), [[1], [2]]])
def test_signs_take_constants_on_either_side(sign, constant):
    for dtype in ("uint8", "float32"):
        x = numbers((2, 3), dtype) + 1
        assert_same(computed(lambda v: sign(v, constant), x), sign(x, constant))
        assert_same(computed(lambda v: sign(constant, v), x), sign(constant, x))
        assert_same(computed(lambda v: sign(v, v), x), sign(x, x))


def test_one_operand_and_casts():
    x = numbers((5, 2), "uint8")
    assert_same(computed(G.sqrt, x), np.sqrt(x))
    assert_same(computed(G.square, x), np.square(x))
    assert_same(computed(lambda v: G.square(v, dtype="uint16"), x), x.astype("uint16") ** 2)
    assert_same(computed(lambda v: -G.cast(v, "float32"), x), -x.astype("float32"))
    assert_same(computed(lambda v: G.cast(v, "int8"), np.array(-2.7)), np.int8(-2))
    assert_same(computed(lambda v: G.sqrt(v) / 0, np.array([-1.0, 0, 4])), [np.nan, np.nan, np.inf])


def test_a_constant_is_copied():
    g, constant = G.Graph(), np.ones(2)
    g.output("y", g.input("x", (), "float64") + constant)
    constant[:] = 5
    assert_same(g.compile()(x=1)["y"], [2.0, 2.0])


class Limited(G.Operator):
    """Its operand, with a bound on the number of elements."""

    name = "limited"

    def __init__(self, most):
        self.most = most

    def infer(self, operands, world):
        return G.Spec(operands[0].shape, operands[0].dtype, operands[0].layout, self.most)

    def run(self, context, x):
        out = context.output(x.shape)
        out[...] = x
        return out


def random_operand(g, name, rng, dims):
    """A value, and arrays of all the shapes that it may have."""
    bounds = [sorted(rng.choices(range(4), k=2)) for _ in range(dims)]
    shapes = list(product(*(range(low, high + 1) for low, high in bounds)))
    most = max(1, np.prod(rng.choice(shapes), dtype=int).item())
    declared = g.input(name, [G.Dim(high, low) for low, high in bounds], "uint8")
    arrays = [numbers(shape, "uint8") for shape in shapes if np.prod(shape) <= most]
    return G.apply(Limited(most), declared), arrays


def test_broadcasting_holds_its_bounds_on_every_shape():
    rng, refused = random.Random(1), 0
    for _ in range(80):
        g = G.Graph()
        (a, lefts), (b, rights) = (random_operand(g, n, rng, rng.randrange(3)) for n in "ab")
        g.output("y", a - b)
        try:
            program = g.compile()
        except G.GraphError:
            program, refused = None, refused + 1
        for left, right in product(lefts, rights):
            try:
                expected = left - right
            except ValueError:
                if program is not None:
                    with pytest.raises(G.InputError, match="do not broadcast"):
                        program(a=left, b=right)
            else:
                assert_same(program(a=left, b=right)["y"], expected)
    assert 0 < refused < 30


def test_sums_hold_their_bounds_on_every_shape():
    rng = random.Random(2)
    for _ in range(100):
        g, dims = G.Graph(), rng.randrange(4)
        x, arrays = random_operand(g, "x", rng, dims)
        axes = [axis - rng.choice((0, dims)) for axis in range(dims) if rng.random() < 0.6]
        axis = rng.choice([None, *axes[:1], tuple(axes), tuple(axes)])
        options = {"keepdims": rng.random() < 0.5, "dtype": rng.choice([None, "uint8", "float32"])}
        g.output("sum", G.sum(x, axis, **options))
        g.output("count", G.count(x, axis))
        program = g.compile()
        for array in arrays:
            results = program(x=array)
            assert_same(results["sum"], array.sum(axis, **options))
            assert (np.ones_like(array).sum(axis) == results["count"]).all()


def test_the_bound_on_elements_and_the_layout_survive():
    image = ((G.Dim(100, 1), G.Dim(100, 1), 3), "uint8", "HWC")

    def chain(x):
        x = G.cast(G.apply(Limited(600), x), "float32")
        return G.transpose(G.sqrt(x * x) - np.float32([1, 2, 3]), layout="CHW")

    spec = planned(chain, image)
    assert (spec.max_elements, spec.layout, spec.dtype) == (600, "CHW", np.float32)


def test_mean_and_deviation_of_a_batch_with_gaps():
    g = G.Graph()
    images = g.inputs("images", 4, (G.Dim(30), G.Dim(30), 3), "uint8", "HWC")
    pixels = G.add_all(G.count(image, (0, 1)) for image in images)
    mean = G.add_all(G.sum(image, (0, 1)) for image in images) / pixels
    squares = G.add_all(G.sum(G.square(image, dtype="uint16"), (0, 1)) for image in images)
    g.output("pixels", pixels)
    g.output("mean", mean)
    g.output("deviation", G.sqrt(squares / pixels - mean * mean))
    program = g.compile(on_error="skip")
    good = [numbers((30, 7, 3), "uint8"), numbers((5, 22, 3), "uint8", 1)]
    results = program(images=[good[0], numbers((31, 2, 3), "uint8"), good[1]])
    flat = np.concatenate([image.reshape(-1, 3) for image in good])
    np.testing.assert_allclose([results["mean"], results["deviation"]], [flat.mean(0), flat.std(0)])
    assert program(images=[])["pixels"] == 0


def test_a_run_allocates_no_large_temporary():
    g, image = G.Graph(), numbers((500, 500, 3), "uint8")
    x = g.input("x", image.shape, "uint8", "HWC")
    g.output("whole", G.sum(x, (0, 1)))
    g.output("scaled", G.sum(G.stack([G.transpose(G.cast(x, "float32") / 255 - x, layout="CHW")])))
    program = g.compile()
    tracemalloc.start()
    try:
        program(x=image)
        assert tracemalloc.get_traced_memory()[1] < image.nbytes / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("function", "specs", "words"),
    [
        (G.add, [((2,), "uint8"), ((G.Dim(5, 3),), "uint8")], "2 and 3..5 do not broadcast"),
        (G.add, [((3, 3, 3), "uint8", "HWC"), ((3, 3, 3), "uint8", "CHW")], "CHW and HWC differ"),
        (lambda x: x + 300, [((2,), "uint8")], "300 out of bounds for uint8"),
        (lambda x: -x, [((2,), "bool")], "cast it first"),
        (lambda x: x + "1", [((2,), "uint8")], "a number or an array"),
        (lambda x: G.add(1, 2), [((2,), "uint8")], "needs one or more operands"),
        (lambda x: G.cast(x, "float32"), [((2,), "complex64")], "imaginary"),
        (lambda x: G.cast(x, "text"), [((2,), "uint8")], "the dtype is 'text'"),
        (lambda x: G.sum(x, 1), [((2,), "uint8")], "there is no axis 1"),
        (lambda x: G.sum(x, (0, -1)), [((2,), "uint8")], "named twice"),
        (lambda x: G.sum(x, 0.5), [((2,), "uint8")], "axis is 0.5"),
    ],
)
def test_refusals(function, specs, words):
    with pytest.raises(G.GraphError, match=words):
        planned(function, *specs)
