import numpy as np
import pytest
from numpy.testing import assert_array_equal
from one_operator import Image, by_pillow, distance, noise, run

from plait import graph as G

KINDS = [(3, "uint8"), (1, "uint8"), (1, "float32")]
INTERPOLATIONS = ["nearest", "bilinear"]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize(
    ("padding", "widths"),
    [
        (2, [(2, 2), (2, 2)]),
        ((1, 3), [(3, 3), (1, 1)]),
        ((1, 2, 3, 0), [(2, 0), (1, 3)]),
        ((17, 0, 0, 12), [(0, 12), (17, 0)]),
    ],
)
def test_padding_is_left_top_right_bottom(mode, padding, widths):
    image = noise(5, 7, 3)
    assert_array_equal(run(G.pad, image, padding, 0, mode), np.pad(image, [*widths, (0, 0)], mode))


def test_negative_padding_crops_first_and_the_fill_is_a_colour():
    image = noise(5, 7, 3)
    mirrored = np.pad(image[:-3, 2:], [(3, 0), (0, 1), (0, 0)], "reflect")
    assert_array_equal(run(G.pad, image, (-2, 3, 1, -3), padding_mode="reflect"), mirrored)
    framed = np.full((7, 9, 3), (9, 8, 7))
    framed[1:-1, 1:-1] = image
    assert_array_equal(run(G.pad, image, 1, (9, 8, 7)), framed)


@pytest.mark.parametrize(
    ("direction", "axes"), [("horizontal", 1), ("vertical", 0), ("both", (0, 1)), ("channels", 2)]
)
def test_flip(direction, axes):
    image = noise(4, 6, 3)
    assert_array_equal(run(G.flip, image, direction), np.flip(image, axes))
    assert_array_equal(run(G.flip, image, direction, when=False), image)


@pytest.mark.parametrize(("channels", "dtype"), KINDS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_rotate_equals_pillow(channels, dtype, interpolation):
    generator, resampling = np.random.default_rng(1), Image.Resampling[interpolation.upper()]
    for angle in [0, 90, 180, -90, 45, 30, 720.5, *generator.uniform(-180, 180, 4)]:
        for expand, center in [(False, None), (True, None), (False, (3, 1.5)), (True, (0, 0))]:
            image = noise(*generator.integers(1, 30, 2), channels, dtype=dtype)
            fill = (200, 100, 50) if channels == 3 else 7
            expected = by_pillow(
                lambda each: each.rotate(angle, resampling, expand, center, fillcolor=fill),  # noqa: B023
                image,
            )
            assert_array_equal(
                run(G.rotate, image, angle, interpolation, expand, center, fill), expected
            )


def test_matrices_take_the_input_to_the_output():
    image, shift = noise(6, 8, 3), [[1, 0, 3], [0, 1, 1]]
    assert_array_equal(run(G.warp_affine, image, shift, (7, 11))[1:, 3:], image)
    assert_array_equal(run(G.warp_affine, image, shift, (5, 5), inverse=True), image[1:, 3:])
    doubled = run(G.warp_perspective, image, np.diag([-4, -4, -2]), (12, 16), "nearest")
    assert_array_equal(doubled, image.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_an_edge_border_is_like_a_wide_padding(interpolation, dtype):
    image, margin = noise(150, 170, 2, dtype=dtype), 200
    # The shifts are irrational, so that no point falls just between two pixels.
    matrix = np.array([[0.91, 0.23, -13 * np.pi], [-0.17, 1.13, -3 * np.e], [3e-4, -2e-4, 1]])
    shifted = np.array([[1, 0, margin], [0, 1, margin], [0, 0, 1]]) @ matrix
    padded = np.pad(image, [(margin, margin)] * 2 + [(0, 0)], "edge")
    options = {"size": (190, 210), "interpolation": interpolation, "inverse": True}
    result = run(G.warp_perspective, image, matrix, padding_mode="edge", **options)
    expected = run(G.warp_perspective, padded, shifted, **options)
    assert distance(result, expected) <= (1 if dtype == "uint8" else 1e-6)
    assert np.isclose(result, expected, atol=1e-6).mean() > 0.999


@pytest.mark.filterwarnings("error")
def test_the_horizon_may_cross_the_output():
    image, matrix = noise(9, 9, 3), [[1, 0, 1], [0, 1, 1], [0.25, -0.25, 0]]
    constant = run(G.warp_perspective, image, matrix, inverse=True)
    edge = run(G.warp_perspective, image, matrix, inverse=True, padding_mode="edge")
    assert distance(constant[:2, 6:], edge[:2, 6:]) <= 1
    assert not constant[4:, :3].any()


OPERATIONS = {
    "pad": lambda x, n: G.pad(x, (1, 2, 3, 4), padding_mode="symmetric"),
    "flip": lambda x, n: G.flip(x, when=n),
    "rotate": lambda x, n: G.rotate(x, n, "bilinear", fill=(1, 2, 3)),
    "rotate to the edge": lambda x, n: G.rotate(x, 33, expand=True, padding_mode="edge"),
    "warp": lambda x, n: G.warp_affine(x, [[1, 0.3, 0], [0, 2, -1]], (5, 9)),
    "blur": lambda x, n: G.gaussian_blur(x, (3, 5), (1.5, 0.7)),
    "grayscale": lambda x, n: G.grayscale(x),
    "brightness": lambda x, n: G.adjust_brightness(x, n),
    "contrast": lambda x, n: G.adjust_contrast(x, n),
    "hue": lambda x, n: G.adjust_hue(x, n),
    "saturation": lambda x, n: G.adjust_saturation(x, n),
    "hsv saturation": lambda x, n: G.adjust_saturation(x, n, method="hsv"),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "CHW"])
def test_layouts_batches_and_values_give_the_pixels_of_single_images(operation, dtype, layout):
    dims = {"N": G.Dim(3), "H": G.Dim(12), "W": G.Dim(9), "C": 3}
    graph, is_batch = G.Graph(), "N" in layout
    images = graph.input("images", [dims[axis] for axis in layout], dtype, layout)
    numbers = graph.input("numbers", [dims["N"]] * is_batch, "float32")
    graph.output("result", operation(images, numbers))
    program = graph.compile()

    def arranged(batch):
        batch = batch.transpose(0, 3, 1, 2) if "CH" in layout else batch
        return batch if is_batch else batch[0]

    for count, height, width in [(3, 12, 9), (2, 1, 3), (1, 7, 1)]:
        batch, given = noise(count, height, width, 3, dtype=dtype), [0.25, 0, 0.5][:count]
        expected = np.stack(list(map(run, [operation] * count, batch, given)))
        result = program(images=arranged(batch), numbers=given if is_batch else given[0])
        assert distance(result["result"], arranged(expected)) < 1e-6
    if is_batch:
        empty = arranged(noise(0, 4, 4, 3, dtype=dtype))
        assert len(program(images=empty, numbers=[])["result"]) == 0


@pytest.mark.parametrize("angle", [None, 0, 90, 45, 10, 200.5])
@pytest.mark.parametrize("center", [None, (2.25, -7)])
def test_an_expanded_rotation_stays_within_its_bounds(angle, center):
    graph, generator = G.Graph(), np.random.default_rng(2)
    image = graph.input("image", (G.Dim(40), G.Dim(23), 1), "uint8", "HWC")
    turn = graph.input("turn", (), "float64")
    turned = G.rotate(image, turn if angle is None else angle, expand=True, center=center)
    graph.output("result", G.pad(turned, (2, 1)))
    program, largest = graph.compile(), 0
    for size in [(40, 23)] * 40 + generator.integers(1, (41, 24), (20, 2)).tolist():
        result = program(image=noise(*size, 1), turn=generator.uniform(0, 360))["result"]
        largest = max(largest, result.size)
    assert largest <= program.plan.outputs["result"].spec.max_elements < 1.3 * largest


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda x: G.pad(x, (1, 2, 3)), "one, two or four whole numbers"),
        (lambda x: G.pad(x, 1.5), "one, two or four whole numbers"),
        (lambda x: G.pad(x, 1, 256), "uint8 cannot hold"),
        (lambda x: G.pad(x, 1, (1, 2)), "2 numbers for 3 channels"),
        (lambda x: G.pad(x, -3), r"no pixel of \(4, 5\) is left"),
        (lambda x: G.flip(x, "sideways"), "allowed: horizontal, vertical"),
        (lambda x: G.rotate(x, float("nan")), "angle has nan"),
        (lambda x: G.rotate(x, "ten"), "angle is 'ten'; allowed: numbers"),
        (lambda x: G.rotate(x, [1, 2, 3]), "angle has 3 entries for 2 images"),
        (lambda x: G.rotate(x, [1, 2], expand=True), "a batch takes one angle"),
        (lambda x: G.rotate(x, 1, center=(1,)), r"allowed: \(x, y\)"),
        (lambda x: G.rotate(x, 1, "bicubic"), "allowed: nearest, bilinear"),
        (lambda x: G.warp_affine(x, np.eye(3)), r"is \(3, 3\); allowed: \(2, 3\)"),
        (lambda x: G.warp_perspective(x, np.ones((3, 3))), "has no inverse"),
        (lambda x: G.flip(x.graph.input("y", (3, 9, 3), "uint8")), "explicit layout"),
    ],
)
def test_mistakes_are_named_before_anything_runs(operation, message):
    graph = G.Graph()
    with pytest.raises(G.GraphError, match=message):
        graph.output("result", operation(graph.input("x", (2, 4, 5, 3), "uint8", "NHWC")))
        graph.plan()


@pytest.mark.parametrize(
    ("height", "matrix", "message"),
    [
        (4, np.zeros((2, 3)), "no inverse"),
        (4, np.full((2, 3), np.inf), "has inf"),
        (0, np.eye(2, 3), "empty"),
    ],
)
def test_a_bad_value_follows_the_policy_for_bad_data(height, matrix, message):
    graph = G.Graph()
    image = graph.input("image", (G.Dim(4), 4, 3), "uint8", "HWC")
    graph.output("result", G.warp_affine(image, graph.input("matrix", (2, 3), "float64"), 4))
    results = graph.compile(on_error="skip")(image=noise(height, 4, 3), matrix=matrix)
    assert results["result"] is None
    assert message in results.skipped[0].reason
