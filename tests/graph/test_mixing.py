"""MixUp and CutMix: the pixels agree with the soft labels, and the weights have their law."""

import numpy as np
import pytest
from loader_data import GOOD, sample

from plait import graph as G
from plait.graph.loader import CutMix, Loader, MixUp

DATA = [(GOOD, index % 3) for index in range(1200)]


def plain(layout="CHW", dtype="float32"):
    """A sample function whose image is its label in every pixel."""
    spec = G.Spec((2, 12, 20) if layout == "CHW" else (12, 20, 2), dtype, layout)
    fill = G.operator(lambda label: np.full(spec.max_shape, label, dtype), infer=spec)
    return lambda file, label: (fill(label), label)


def weights(loader):
    found = []
    for images, labels in loader:
        own = labels[0, 0]
        assert labels.dtype == np.float32
        expected = own * np.eye(3) + (1 - own) * np.roll(np.eye(3), 1, 0)
        assert np.abs(labels - expected).max() < 1e-6
        assert np.abs(images.mean((1, 2, 3), float) - labels @ [0, 1, 2]).max() < 2e-3
        found.append(own)
    return np.array(found)


def distance(one, other):
    """Kolmogorov and Smirnov's. Of 400 draws, 0.1 is exceeded once in a thousand."""
    return max(abs((one <= at).mean() - (other <= at).mean()) for at in np.linspace(0.01, 0.99, 47))


@pytest.mark.parametrize(("alpha", "dtype"), [(0.2, "float32"), (2, "float16")])
def test_mixup_draws_from_the_beta_distribution(alpha, dtype):
    found = weights(Loader(DATA, plain(dtype=dtype), 3, mix=MixUp(alpha, num_classes=3)))
    assert distance(found, np.random.default_rng(0).beta(alpha, alpha, 20000)) < 0.1


@pytest.mark.parametrize(("layout", "dtype"), [("CHW", "float32"), ("HWC", "uint8")])
def test_cutmix_clips_a_box_around_any_pixel(layout, dtype):
    found = weights(Loader(DATA, plain(layout, dtype), 3, mix=CutMix(num_classes=3)))
    random, area = np.random.default_rng(0), 1
    side = np.sqrt(1 - random.beta(1, 1, 20000))
    for extent in 12, 20:
        centre, half = random.integers(extent, size=20000), (side * extent / 2).astype(int)
        area *= (np.minimum(centre + half, extent) - np.maximum(centre - half, 0)) / extent
    assert distance(found, 1 - area) < 0.1


def test_a_list_gives_each_batch_one_mix_and_resumes():
    mix = [MixUp(num_classes=3), CutMix(num_classes=3)]
    loader = Loader(DATA[:300], plain(), 3, mix=mix)
    batches = iter(loader)
    next(batches)
    resumed = Loader(DATA[:300], plain(), 3, mix=mix, threads=2)
    resumed.load_state_dict(loader.state_dict())
    images = np.array([images for images, _ in batches])
    np.testing.assert_array_equal([images for images, _ in resumed], images)
    assert 30 < (images != images.round()).any((1, 2, 3, 4)).sum() < 70


def test_labels_that_are_soft_already_are_mixed_too():
    data = [(GOOD, [1.0, 0.0]), (GOOD, [0.5, 0.5])]
    [(_, labels)] = Loader(data, sample, 2, mix=MixUp(num_classes=2))
    np.testing.assert_allclose(labels.sum(0), [1.5, 0.5], rtol=1e-6)
    assert 0.5 < labels[0, 0] < 1


def test_what_cannot_be_mixed_is_refused():
    with pytest.raises(G.InputError, match="sample 2: its label is 2; allowed: 0 to 1"):
        list(Loader(DATA, plain(), 3, mix=MixUp(num_classes=2)))
    with pytest.raises(G.GraphError, match="it takes floats"):
        Loader(DATA, plain(dtype="uint8"), mix=MixUp(num_classes=3))
    with pytest.raises(G.GraphError, match="an image with a layout"):
        Loader(DATA, sample, mix=CutMix(num_classes=3))
    with pytest.raises(G.GraphError, match="labels of float64"):
        Loader([(GOOD, 0.5)], sample, mix=MixUp(num_classes=3))
    with pytest.raises(G.GraphError, match="alpha is 0"):
        MixUp(0, num_classes=3)
