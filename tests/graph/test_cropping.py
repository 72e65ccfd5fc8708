"""Crops follow torchvision, and their fusion with a resize changes nothing."""

import numpy as np
import pytest
from pipeline_references import (
    FILTERS,
    LAYOUTS,
    assert_same,
    centre_cropped,
    compiled,
    cropped,
    in_layout,
    noise,
    resized,
    size_by_short_side,
)

from plait import graph as G

ANY_SIZE = (G.Dim(60), G.Dim(60), 3)
BOXES = [(2, 3, 5, 6), (-2, -3, 30, 9), (8, 10, 9, 9), (40, 0, 2, 2), (0, -9, 3, 4)]


def with_boxes(images, layout, shape, **options):
    graph = G.Graph()
    image, boxes = graph.input("x", images.shape, "uint8", layout), graph.input("b", shape, "int32")
    graph.output("y", G.crop_and_resize(image, boxes, (7, 9)))
    return graph.compile(**options)


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_crop_pads_with_zeros(layout, box):
    images = noise(np.random.default_rng(0), (2, 12, 14, 3))
    given = in_layout(images, layout)
    found = compiled(lambda x: G.crop(x, *box), given.shape, layout=layout)(x=given)["y"]
    assert_same(found, in_layout(np.stack([cropped(each, *box) for each in images]), layout))


def test_a_corner_from_the_graph():
    image, graph = noise(np.random.default_rng(0), (12, 14, 3)), G.Graph()
    corner = graph.input("top", (), "int64"), graph.input("left", (), "int64")
    graph.output("y", G.crop(graph.input("x", ANY_SIZE, "uint8", "HWC"), *corner, 5, 6))
    program = graph.compile()
    for top, left, *_ in BOXES:
        assert_same(program(x=image, top=top, left=left)["y"], cropped(image, top, left, 5, 6))


def test_center_crop_rounds_and_pads_as_torchvision():
    random, program = (
        np.random.default_rng(0),
        compiled(lambda x: G.center_crop(x, (6, 5)), ANY_SIZE),
    )
    for height in range(13):
        for width in range(13):
            image = noise(random, (height, width, 3))
            assert_same(program(x=image)["y"], centre_cropped(image, 6, 5))


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("box", [None, *BOXES])
def test_fusing_with_a_resize_changes_no_pixel(box, interpolation):
    def build(x):
        image = G.resize(x, 16, interpolation, max_size=50)
        return G.crop(image, *box) if box else G.center_crop(image, (13, 20))

    fused, plain = (compiled(build, ANY_SIZE, rewrite=rewrite) for rewrite in (True, False))
    assert (len(fused.plan.steps), len(plain.plan.steps)) == (1, 2)
    random = np.random.default_rng(0)
    for size in [(1, 1), (1, 60), (60, 1), (60, 60), *random.integers(1, 61, (4, 2)).tolist()]:
        image = noise(random, (*size, 3))
        whole = resized(image, size_by_short_side(*size, 16, 50), interpolation)
        expected = cropped(whole, *box) if box else centre_cropped(whole, 13, 20)
        assert_same(fused(x=image)["y"], expected)
        assert_same(plain(x=image)["y"], expected)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_fusing_in_every_layout(layout, dtype):
    given = in_layout(noise(np.random.default_rng(0), (2, 50, 37, 4), dtype), layout)
    fused, plain = (
        compiled(
            lambda x: G.center_crop(G.resize(x, 20), 23),
            given.shape,
            dtype,
            layout,
            rewrite=rewrite,
        )
        for rewrite in (True, False)
    )
    assert_same(fused(x=given)["y"], plain(x=given)["y"])


@pytest.mark.parametrize("box", BOXES)
def test_a_fixed_box(box):
    image = noise(np.random.default_rng(0), (12, 14, 3))
    found = compiled(lambda x: G.crop_and_resize(x, box, 8), ANY_SIZE)(x=image)["y"]
    assert_same(found, resized(cropped(image, *box), (8, 8)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_boxes_from_the_graph(layout):
    images, boxes = noise(np.random.default_rng(0), (2, 40, 50, 3)), [(3, 4, 37, 40), (9, 49, 2, 1)]
    given = in_layout(images, layout)

    def expected(images, boxes):
        pairs = zip(images, boxes, strict=True)
        return np.stack([resized(cropped(image, *box), (7, 9)) for image, box in pairs])

    found = with_boxes(given, layout, (4,))(x=given, b=boxes[0])["y"]
    assert_same(found, in_layout(expected(images, boxes[:1] * 2), layout))
    found = with_boxes(given, layout, (G.Dim(5), 4))(x=given, b=boxes)["y"]
    sources = images if layout[0] == "N" else images[[0, 0]]
    assert_same(found, in_layout(expected(sources, boxes), "N" + layout[-3:]))


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([(-1, 0, 2, 2)], "not inside"),
        ([(0, 7, 2, 2)], "not inside"),
        ([(0, 0, 0, 2)], "empty"),
        ([(0, 0, 2, 2)] * 2, "as many boxes"),
    ],
)
def test_bad_boxes_are_bad_input(boxes, message):
    images = np.zeros((1, 8, 8, 3), np.uint8)
    with pytest.raises(G.InputError, match=message):
        with_boxes(images, "NHWC", (G.Dim(2), 4))(x=images, b=boxes)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: G.crop(x, 0, 0, 0, 2), "height is 0"),
        (lambda x: G.crop(x, 0.5, 0, 2, 2), "top is 0.5; allowed: a whole number, or"),
        (lambda x: G.crop(x, x, 0, 2, 2), "both"),
        (lambda x: G.crop(x, x, x, 2, 2), "one integer"),
        (lambda x: G.crop_and_resize(x, (1, 2, 3), 4), "top, left, height, width"),
        (lambda x: G.crop_and_resize(x, x, 4), "four integers"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(G.GraphError, match=message):
        compiled(build, ANY_SIZE)
