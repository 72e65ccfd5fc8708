"""A random crop that is fused with `decode` gives what the two give in turn, on any file."""

import numpy as np
import pytest
from pipeline_references import assert_same, decoded, decoder, encoded
from test_decoding import BROKEN, SOUND, by_simplejpeg, with_orientation

from plait import graph as G
from plait.graph.interface import Context
from plait.graph.ops.image import partial_decoding
from plait.graph.ops.image.partial_decoding import decode_box

LARGE = {
    "420": encoded(99, 131),
    "422": encoded(99, 131, subsampling=1),
    "444": encoded(99, 131, subsampling=0),
    "440": by_simplejpeg("RGB", "440"),
    "411": by_simplejpeg("RGB", "411"),
    "grey": encoded(99, 131, "L"),
    "restarts": encoded(99, 131, restart_marker_blocks=3),
    "narrow": encoded(70, 3),
}


def both_ways(**options):
    """Runs the fused steps and the others with equal draws. Each gives pixels or a complaint."""

    def build(file):
        return G.random_resized_crop(G.decode(file, 140, **options), (20, 24))

    def outcome(plan, file, seed):
        value = np.frombuffer(file, np.uint8)
        for step in plan.steps:
            memory = (np.full(slot.size, 0xA5, np.uint8) for slot in (step.output, step.workspace))
            context = Context(step.node.spec, *memory, None)
            context.random.seed(seed)
            try:
                value = step.operator.run(context, value)
            except G.InputError as error:
                return str(error)
        return value

    plans = [decoder(build, rewrite=rewrite).plan for rewrite in (True, False)]
    [fused] = plans[0].steps
    assert fused.operator.is_random
    return lambda file, seed=0: [outcome(plan, file, seed) for plan in plans]


@pytest.mark.skipif(partial_decoding._library() is None, reason="Pillow has no libjpeg-turbo")
@pytest.mark.parametrize("kind", LARGE)
def test_any_box_has_the_pixels_of_the_whole(kind):
    random, whole = np.random.default_rng(0), decoded(LARGE[kind])
    file, memory = np.frombuffer(LARGE[kind], np.uint8), np.empty(whole.size, np.uint8)
    for _ in range(150):
        top, left = map(int, random.integers(whole.shape[:2]))
        height, width = map(int, random.integers(np.subtract(whole.shape[:2], (top, left))) + 1)
        found = decode_box(file, whole.shape[:2], (top, left, height, width), "RGB", memory)
        assert_same(found, whole[top : top + height, left : left + width])
    assert decode_box(file, whole.shape[:2], (0, 0, *whole.shape[:2]), "RGB", memory[1:]) is None


@pytest.mark.parametrize(
    "options",
    [{}, {"mode": "BGR"}, {"mode": "L"}, {"exif_rotation": True}, {"reduce_to": 9}],
    ids=str,
)
def test_every_kind_of_file(options):
    outcomes = both_ways(**options)
    for seed, file in enumerate([*SOUND.values(), with_orientation(3)]):
        fused, unfused = outcomes(file, seed)
        assert fused.shape[:2] == (20, 24)
        assert_same(fused, unfused)


def test_bad_files_are_refused_wherever_the_box_lies():
    outcomes, file = both_ways(), LARGE["420"]
    for seed, bad in enumerate([*BROKEN.values(), encoded(141, 8), *[file[:-40]] * 20]):
        fused, unfused = outcomes(bad, seed)
        assert isinstance(fused, str)
        assert fused == unfused
    strictly = both_ways(strict=True)
    assert all("damaged" in strictly(file[:-40] + file[-2:], seed)[0] for seed in range(10))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["420", "grey", "restarts"])
def test_damage_has_the_same_effect(kind):
    random, outcomes = np.random.default_rng(0), both_ways()
    for seed in range(200):
        file = np.frombuffer(LARGE[kind], np.uint8).copy()
        file[random.integers(len(file), size=2)] = random.integers(256), 0xFF
        assert_same(*outcomes(file, seed))


def test_without_the_library_whole_files_are_decoded(monkeypatch):
    assert partial_decoding.JpegLibrary.linked_to("no such module") is None
    expected, _ = both_ways()(LARGE["420"])
    monkeypatch.setattr(partial_decoding, "_library", lambda: None)
    assert_same(both_ways()(LARGE["420"])[0], expected)
