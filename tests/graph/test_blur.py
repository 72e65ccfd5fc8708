import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from one_operator import distance, noise, run

from plait import graph as G


def convolved(image, sizes, sigmas, mode):
    x, y = (np.arange(size) - size // 2 for size in sizes)
    kernel = np.exp(-((x / sigmas[0]) ** 2 + (y[:, None] / sigmas[1]) ** 2) / 2)
    padded = np.pad(image, [(y[-1], y[-1]), (x[-1], x[-1]), (0, 0)], mode)
    windows = sliding_window_view(padded, kernel.shape, axis=(0, 1))
    return np.einsum("hwcyx,yx->hwc", windows, kernel / kernel.sum())


@pytest.mark.parametrize(("dtype", "tolerance"), [("uint8", 0.501), ("float32", 1e-6)])
@pytest.mark.parametrize("mode", ["reflect", "constant", "edge", "symmetric"])
@pytest.mark.parametrize("shape", [(190, 200, 1), (9, 14, 3), (1, 2, 4)])
def test_it_is_a_convolution_with_x_before_y(shape, mode, dtype, tolerance):
    image = noise(*shape, dtype=dtype)
    result = run(G.gaussian_blur, image, (7, 3), (2, 0.6), padding_mode=mode)
    assert distance(result, convolved(image, (7, 3), (2, 0.6), mode)) < tolerance


def test_sigma_follows_the_size_or_is_a_value():
    image = noise(9, 14, 3, dtype="float32")
    expected = convolved(image, (5, 3), (1.1, 0.8), "reflect")
    assert distance(run(G.gaussian_blur, image, (5, 3)), expected) < 1e-6

    graph = G.Graph()
    source = graph.input("image", image.shape, "float32", "HWC")
    graph.output("result", G.gaussian_blur(source, (5, 3), (graph.input("x", (), "float32"), 0.8)))
    program = graph.compile()
    assert distance(program(image=image, x=1.1)["result"], expected) < 1e-6
    with pytest.raises(G.InputError, match=r"gaussian_blur.*sigma has 0"):
        program(image=image, x=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((4,), "odd numbers"), ((1025,), "up to 1023"), ((3, (1, 2, 3)), "a number, or two")],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(G.GraphError, match=message):
        run(G.gaussian_blur, noise(4, 4, 1), *arguments)
