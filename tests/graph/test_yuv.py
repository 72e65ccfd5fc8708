import numpy as np
import pytest
from numpy.testing import assert_array_equal
from one_operator import Image, distance, noise

from plait import graph as G


def convert(luma, u, v, layout="NV12", strides=None, padding=0, **options):
    rows, row_bytes = strides or np.multiply(u.shape, 2).tolist()
    frame = np.full((rows * 3 // 2, row_bytes), padding, np.uint8)
    frame[: len(luma), : luma.shape[1]] = luma
    pairs = np.dstack([u, v] if layout == "NV12" else [v, u]).reshape(len(u), -1)
    frame[rows : rows + len(u), : pairs.shape[1]] = pairs
    graph = G.Graph()
    source = graph.yuv_input("frame", luma.shape, layout, strides=strides)
    graph.output("rgb", G.yuv_to_rgb(source, **options))
    return graph.compile()(frame=frame.tobytes())["rgb"]


def planes(height, width):
    half = (height + 1) // 2, (width + 1) // 2
    return noise(height, width), noise(*half, seed=1), noise(*half, seed=2)


def at_full_size(luma, *chroma):
    repeated = [each.repeat(2, 0).repeat(2, 1)[: len(luma), : luma.shape[1]] for each in chroma]
    return np.dstack([luma, *repeated])


@pytest.mark.parametrize("layout", ["NV12", "NV21"])
@pytest.mark.parametrize("size", [(1, 1), (6, 8), (7, 9), (121, 301)])
def test_full_range_is_jpegs_and_the_padding_has_no_effect(size, layout):
    yuv = planes(*size)
    expected = Image.frombytes("YCbCr", size[::-1], at_full_size(*yuv).tobytes()).convert("RGB")
    dense = convert(*yuv, layout, full_range=True)
    assert distance(dense, np.asarray(expected)) <= 1
    for padding in 0, 255:
        assert_array_equal(convert(*yuv, layout, (128, 321), padding, full_range=True), dense)


@pytest.mark.parametrize(
    ("standard", "red", "green", "blue"),
    [
        ("bt601", (81, 90, 240), (145, 54, 34), (41, 240, 110)),
        ("BT.709", (63, 102, 240), (173, 42, 26), (32, 240, 118)),
        ("bt2020", (74, 97, 240), (164, 47, 25), (29, 240, 119)),
    ],
)
def test_the_standards_colour_bars(standard, red, green, blue):
    luma, u, v = np.transpose([red, green, blue, (16, 128, 128), (235, 128, 128)])[:, None]
    expected = np.vstack([np.eye(3), [0, 0, 0], [1, 1, 1]]) * 255
    for bgr in False, True:
        result = convert(luma.repeat(2, 1), u, v, standard=standard, bgr=bgr)
        assert distance(result[0, ::2], expected[:, :: -1 if bgr else 1]) <= 2


def test_ones_own_matrix_is_a_constant_or_a_value():
    yuv = planes(4, 6)
    assert_array_equal(convert(*yuv, "NV21", matrix=np.eye(3, 4)), at_full_size(*yuv))
    graph = G.Graph()
    matrix = graph.input("matrix", (3, 4), "float32")
    graph.output("rgb", G.yuv_to_rgb(graph.yuv_input("frame", (2, 2)), matrix=matrix))
    rows = [[1, 0, 0, 5], [0, 2, -1, 0], [0, 0, 9, 0]]
    result = graph.compile()(frame=bytes([1, 2, 3, 4, 50, 60]), matrix=rows)["rgb"]
    assert result[1, 0].tolist() == [8, 40, 255]


def test_frames_and_images_are_not_mixed_up():
    for operation, message in [
        (lambda g: G.yuv_to_rgb(g.input("x", (6, 4), "uint8")), "from Graph.yuv_input"),
        (lambda g: G.flip(g.yuv_input("x", (4, 4))), "yuv_to_rgb first"),
    ]:
        graph = G.Graph()
        graph.output("result", operation(graph))
        with pytest.raises(G.GraphError, match=message):
            graph.plan()
