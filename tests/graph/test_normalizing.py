"""`to_tensor` and `normalize` give NumPy's bits, fused or not."""

import numpy as np
import pytest
from pipeline_references import LAYOUTS, assert_same, compiled, in_layout, noise

from plait import graph as G

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
EVERY_BYTE = (np.arange(2 * 16 * 17 * 3) % 256).astype(np.uint8).reshape(2, 16, 17, 3)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_to_tensor(layout, channels, dtype):
    images = noise(np.random.default_rng(0), (2, 3, 5, channels), dtype)
    given = in_layout(images, layout)
    expected = images.astype(np.float32) / 255 if dtype == "uint8" else images
    found = compiled(G.to_tensor, given.shape, dtype, layout)(x=given)["y"]
    assert_same(found, in_layout(expected, "NCHW"[-len(layout) :]))


@pytest.mark.parametrize("rewrite", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_fused_and_unfused_have_the_same_bits(layout, dtype, rewrite):
    given = in_layout(EVERY_BYTE, layout)
    program = compiled(
        lambda x: G.normalize(G.to_tensor(x), MEAN.tolist(), tuple(STD), dtype),
        given.shape,
        layout=layout,
        rewrite=rewrite,
    )
    expected = ((EVERY_BYTE.astype(np.float32) / 255 - MEAN) / STD).astype(dtype)
    assert len(program.plan.steps) == (1 if rewrite else 2)
    assert_same(program(x=given)["y"], in_layout(expected, "NCHW"[-len(layout) :]))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_normalize_keeps_the_layout(layout, dtype):
    given = in_layout(EVERY_BYTE.astype(dtype), layout)
    program = compiled(lambda x: G.normalize(x, MEAN[:, None, None], 2), given.shape, dtype, layout)
    assert_same(program(x=given)["y"], in_layout((EVERY_BYTE - MEAN) / 2, layout))


@pytest.mark.parametrize("shape", [(0, 4, 3), (4, 4, 0), (1, 1, 1), (4, 2, 4)])
def test_one_mean_serves_any_shape(shape):
    image = noise(np.random.default_rng(0), shape)
    program = compiled(lambda x: G.normalize(G.to_tensor(x), 0.5, [0.25]), [G.Dim(4)] * 3)
    expected = (image.astype(np.float32) / 255 - 0.5) / 0.25
    assert_same(program(x=image)["y"], expected.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], [1, 1]), "3 channels; allowed: 2"),
        (([0, 0, 0], [1, 1]), "std has 2"),
        ((0, [1, 0, 1]), "divide by zero"),
        ((float("nan"), 1), "mean is nan"),
        (("0.5", 1), "mean is '0.5'"),
        (([], 1), "mean is"),
        ((0, 1, "int8"), "float32, float16"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(G.GraphError, match=message):
        compiled(lambda x: G.normalize(G.to_tensor(x), *arguments), (4, 4, 3))
