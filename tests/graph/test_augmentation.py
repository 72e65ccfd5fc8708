"""The random operators: their distributions, and Pillow's pixels for what they draw."""

from collections import Counter
from itertools import permutations
from random import Random

import numpy as np
import pytest
from pipeline_references import LAYOUTS, Image, assert_same, in_layout, noise, resized

from plait import graph as G
from plait.graph.interface import Context, World

ImageEnhance = pytest.importorskip("PIL.ImageEnhance")
ImageOps = pytest.importorskip("PIL.ImageOps")

DRAWS = 4000
PHOTO = (noise(np.random.default_rng(0), (41, 60, 3)) * [0.9, 0.7, 0.5] + 9).astype(np.uint8)


def operator_of(function, *arguments, **options):
    return function(G.Graph().input("x", (1,), "uint8"), *arguments, **options).maker


def run(operator, image, seed=0, layout="HWC"):
    specs = [G.Spec(image.shape, image.dtype, layout)]
    assert operator.is_random
    assert operator.refusal(specs, World()) is None
    spec = operator.infer(specs, World())
    sizes = spec.max_bytes, operator.workspace_bytes(specs, World())
    context = Context(spec, *(np.full(size, 0xFF, np.uint8) for size in sizes), None)
    context.random.seed(seed)
    return operator.run(context, image)


def drawn(operator, *size):
    random = Random(0)
    return [operator.draw(random, *size) for _ in range(DRAWS)]


def assert_alike(found, expected):
    """Kolmogorov and Smirnov's test, at a significance of 0.001."""
    found, expected = np.sort(found), np.sort(expected)
    shares = [np.searchsorted(each, found, "right") / len(each) for each in (found, expected)]
    assert abs(shares[0] - shares[1]).max() < 1.95 * (1 / len(found) + 1 / len(expected)) ** 0.5


def assert_even(outcomes, expected):
    counts, mean = Counter(outcomes), len(outcomes) / len(expected)
    assert set(counts) == set(expected)
    assert all(abs(count - mean) < 4 * mean**0.5 for count in counts.values())


def assert_boxes(boxes, size, scale, tallness, room):
    """As boxes of a uniform area and a log-uniform shape, of which those that fit are kept."""
    random = np.random.default_rng(0)
    area = np.prod(size) * random.uniform(*scale, 50_000)
    shape = np.exp(random.uniform(*np.log(tallness), len(area)))
    sides = np.sqrt([area * shape, area / shape]).round().T.astype(int)
    sides = sides[(sides <= room).all(1)]
    expected = np.hstack([random.integers(size - sides + 1), sides])
    for measure in [*(lambda b, i=i: b[i] for i in range(4)), lambda b: b[2] / b[3]]:
        assert_alike(measure(np.transpose(boxes)), measure(expected.T))


def test_the_distribution_of_crops():
    boxes = drawn(operator_of(G.random_resized_crop, 8), 375, 500)
    assert_boxes(boxes, (375, 500), (0.08, 1), (3 / 4, 4 / 3), (375, 500))
    boxes = drawn(operator_of(G.random_resized_crop, 8, (0.1, 0.2), (1, 3)), 90, 99)
    assert_boxes(boxes, (90, 99), (0.1, 0.2), (1 / 3, 1), (90, 99))


@pytest.mark.parametrize(
    ("size", "box"),
    [((6, 900), (0, 446, 6, 8)), ((900, 6), (446, 0, 8, 6)), ((7, 8), (0, 0, 7, 8))],
)
def test_if_no_crop_fits_it_is_central(size, box):
    assert operator_of(G.random_resized_crop, 8, (2, 3)).draw(Random(0), *size) == box


@pytest.mark.parametrize("interpolation", ["bilinear", "lanczos"])
def test_a_crop_has_pillows_pixels(interpolation):
    operator = operator_of(G.random_resized_crop, (20, 33), interpolation=interpolation)
    for seed in range(10):
        top, left, height, width = operator.draw(Random(seed), 41, 60)
        part = PHOTO[top : top + height, left : left + width]
        assert_same(run(operator, PHOTO, seed), resized(part, (20, 33), interpolation))


@pytest.mark.parametrize(("options", "axis", "p"), [((), 2, 0.5), ((0.2, "vertical"), 1, 0.2)])
def test_each_image_is_flipped_by_chance(options, axis, p):
    images = np.tile(PHOTO[:2, :3], (DRAWS, 1, 1, 1))
    found = run(operator_of(G.random_flip, *options), images, layout="NHWC")
    is_flipped = (found == np.flip(images, axis)).all((1, 2, 3))
    assert_same(found[~is_flipped], images[~is_flipped])
    assert abs(is_flipped.mean() - p) < 0.03


def test_the_distribution_of_jitter():
    draws = drawn(operator_of(G.color_jitter, 1.5, 0.4, (2, 3), 0.1))
    ranges = {"brightness": (0, 2.5), "contrast": (0.6, 1.4), "saturation": (2, 3)}
    ranges["hue"] = -0.1, 0.1
    named = [{step.adjustment.name: factor for step, factor in steps} for steps in draws]
    assert_even([tuple(steps) for steps in named], list(permutations(ranges)))
    for name, bounds in ranges.items():
        assert_alike([steps[name] for steps in named], np.linspace(*bounds, 50_000))


@pytest.mark.parametrize("image", [PHOTO, PHOTO[..., :1].copy(), PHOTO / np.float32(255)])
def test_jitter_is_the_adjustments_in_turn(image):
    operator = operator_of(G.color_jitter, 0.4, 0.4, 0.4, 0.1)
    for seed in range(5):
        graph = G.Graph()
        value = graph.input("x", image.shape, image.dtype, "HWC")
        for step, factor in operator.draw(Random(seed)):
            value = getattr(G, step.name)(value, factor)
        graph.output("y", value)
        assert_same(run(operator, image, seed), graph.compile()(x=image)["y"])
    assert_same(run(operator_of(G.color_jitter, 0, hue=0), image), image)


def test_the_distribution_of_erased_boxes():
    boxes = [box for box in drawn(operator_of(G.random_erasing), 150, 224) if box]
    assert abs(len(boxes) / DRAWS - 0.5) < 0.03
    assert_boxes(boxes, (150, 224), (0.02, 0.33), (0.3, 3.3), (149, 223))
    boxes = drawn(operator_of(G.random_erasing, 1, (0.1, 0.2), (1, 3)), 90, 99)
    assert_boxes(boxes, (90, 99), (0.1, 0.2), (1, 3), (89, 98))


def test_erasing_fills_its_box_alone():
    operator, expected = operator_of(G.random_erasing, 1, value=(1, 2, 3)), PHOTO.copy()
    operator.draw(Random(0), 41, 60).of(expected)[...] = 1, 2, 3
    assert_same(run(operator, PHOTO), expected)
    assert_same(run(operator_of(G.random_erasing, 1, (1, 1)), PHOTO), PHOTO)

    operator = operator_of(G.random_erasing, 1, (0.3, 0.4), value="random")
    found = run(operator, np.full((400, 400, 2), 9, np.float16))
    inside = operator.draw(Random(0), 400, 400).of(found)
    assert (found != 9).sum() == inside.size
    assert_alike(inside[::9, ::9].ravel(), np.random.default_rng(0).normal(size=50_000))


def by_pillow(image, name, amount, resample, fill):
    def affine(*matrix):
        return image.transform(image.size, Image.AFFINE, matrix, resample, fillcolor=fill)

    return {
        "shear_x": lambda: affine(1, amount, 0, 0, 1, 0),
        "shear_y": lambda: affine(1, 0, 0, amount, 1, 0),
        "translate_x": lambda: affine(1, 0, -int(amount * image.width), 0, 1, 0),
        "translate_y": lambda: affine(1, 0, 0, 0, 1, -int(amount * image.height)),
        "rotate": lambda: image.rotate(amount, resample, fillcolor=fill),
        "brightness": lambda: ImageEnhance.Brightness(image).enhance(1 + amount),
        "saturation": lambda: ImageEnhance.Color(image).enhance(1 + amount),
        "contrast": lambda: ImageEnhance.Contrast(image).enhance(1 + amount),
        "sharpness": lambda: ImageEnhance.Sharpness(image).enhance(1 + amount),
        "posterize": lambda: ImageOps.posterize(image, round(amount)),
        "solarize": lambda: ImageOps.solarize(image, 255 * amount),
        "autocontrast": lambda: ImageOps.autocontrast(image),
        "equalize": lambda: ImageOps.equalize(image),
    }[name]()


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("shape", [(41, 60, 3), (41, 60, 1), (2, 2, 3), (1, 9, 3)])
def test_rand_augment_has_pillows_pixels(shape, interpolation):
    image, fill = PHOTO[tuple(map(slice, shape))].copy(), (7, 80, 200)[: shape[2]]
    for seed in range(31):
        operator = operator_of(G.rand_augment, 3, seed, 31, interpolation, fill)
        expected = Image.fromarray(image if shape[2] == 3 else image[..., 0])
        for change in operator.draw(Random(seed)):
            expected = by_pillow(expected, *change, Image.Resampling[interpolation.upper()], fill)
        assert_same(run(operator, image, seed), np.atleast_3d(expected))


def test_the_distribution_of_rand_augment():
    signed = {"shear_x": 0.09, "shear_y": 0.09, "translate_x": 0.136, "translate_y": 0.136}
    signed |= {"rotate": 9, "brightness": 0.27, "saturation": 0.27, "contrast": 0.27}
    signed |= {"sharpness": 0.27}
    plain = {"posterize": 6.8, "solarize": 0.7, "autocontrast": 0, "equalize": 0}
    changes = [(n, round(a, 3)) for each in drawn(operator_of(G.rand_augment)) for n, a in each]
    names = [name for name, _ in changes] + ["identity"] * (2 * DRAWS - len(changes))
    assert_even(names, [*signed, *plain, "identity"])
    both_signs = [(name, sign * amount) for name, amount in signed.items() for sign in (1, -1)]
    assert_even([change for change in changes if change[0] in signed], both_signs)
    assert {change for change in changes if change[0] in plain} == set(plain.items())


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.parametrize(
    "call",
    [
        (G.random_resized_crop, 9),
        (G.random_flip,),
        (G.color_jitter, 0.4, 0.4, 0.4, 0.1),
        (G.random_erasing, 1),
        (G.rand_augment, 4),
    ],
)
def test_layouts_draw_alike_and_the_images_of_a_batch_do_not(call, layout):
    operator, images = operator_of(*call), np.stack([PHOTO] * 8)
    expected = run(operator, images, layout="NHWC")
    assert_same(expected[0], run(operator, PHOTO))
    assert (expected != expected[0]).any()
    assert_same(run(operator, in_layout(images, layout), 0, layout), in_layout(expected, layout))


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda x: G.random_resized_crop(x, 8, (1, 0.5)), r"scale is \(1, 0.5\)"),
        (lambda x: G.random_resized_crop(x, 8, ratio=(0, 1)), "ratio is"),
        (lambda x: G.random_resized_crop(x, 8, (0, float("inf"))), "scale is"),
        (lambda x: G.random_flip(x, 1.5), "p is 1.5"),
        (lambda x: G.color_jitter(x, -1), "brightness is -1"),
        (lambda x: G.color_jitter(x, hue=0.6), "from 0 to 0.5"),
        (lambda x: G.color_jitter(x, contrast=(1, 2, 3)), "contrast is"),
        (lambda x: G.random_erasing(x, value="random"), "after to_tensor"),
        (lambda x: G.random_erasing(x, value=(1, 2)), "value has 2 numbers for 3 channels"),
        (lambda x: G.random_erasing(x, scale=(0, 2)), "from 0 to 1"),
        (lambda x: G.rand_augment(x, magnitude=31), "magnitude is 31"),
        (lambda x: G.rand_augment(x, fill=300), "uint8 cannot hold"),
        (lambda x: G.rand_augment(G.to_tensor(x)), "must be uint8"),
    ],
)
def test_mistakes_are_named(operation, message):
    graph = G.Graph()
    with pytest.raises(G.GraphError, match=message):
        graph.output("y", operation(graph.input("x", PHOTO.shape, "uint8", "HWC")))
        graph.plan()
