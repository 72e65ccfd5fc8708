"""From a JPEG file to a normalised tensor, and `plait graph bench`."""

import json
import tracemalloc

import numpy as np
import pytest
from in_process import exit_status
from pipeline_references import (
    assert_same,
    centre_cropped,
    decoded,
    decoder,
    encoded,
    resized,
    size_by_short_side,
)

from plait import graph as G

pytest.importorskip("simplejpeg")
benchmark = pytest.importorskip("plait.graph.benchmark")

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def classification(jpeg):
    image = G.center_crop(G.resize(G.decode(jpeg, max_size=(2048, 2048)), 256), 224)
    return G.normalize(G.to_tensor(image), MEAN, STD)


@pytest.fixture(scope="module")
def program():
    return decoder(classification, on_error="skip")


@pytest.fixture
def bench(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(benchmark, "IMAGES_PER_TURN", 1)
        return exit_status("graph", "bench", "--rounds", "2", *arguments), *capsys.readouterr()

    return run


def test_the_arena_is_little_more_than_the_largest_image(program):
    names = [step.operator.name for step in program.plan.steps]
    assert names == ["decode", "resize+center_crop", "to_tensor+normalize"]
    assert program.plan.arena_bytes < 1.2 * 2048 * 2048 * 3


@pytest.mark.parametrize("size", [(375, 500), (500, 375), (1, 1), (427, 640), (2048, 30), (3, 200)])
def test_pillows_bits_at_any_size(program, size):
    jpeg = encoded(*size)
    pixels = centre_cropped(resized(decoded(jpeg), size_by_short_side(*size, 256)), 224, 224)
    expected = (pixels.astype(np.float32) / 255 - np.float32(MEAN)) / np.float32(STD)
    assert_same(program(x=jpeg)["y"], expected.transpose(2, 0, 1))


@pytest.mark.parametrize("size", [(1, 2048), (2048, 1)])
def test_the_most_extreme_shapes(program, size):
    jpeg = encoded(*size, "L", quality=100)
    pixels = (program(x=jpeg)["y"][0] * STD[0] + MEAN[0]) * 255
    # The crop lies between the centres of the two middle pixels.
    low, high = sorted(decoded(jpeg, "L").ravel()[1023:1025].tolist())
    assert low - 0.01 <= pixels.min() <= pixels.max() <= high + 0.01


def test_runs_keep_no_memory(program):
    files = [encoded(20, 30), encoded(31, 9, "CMYK"), encoded(20, 30)[:-50]]
    tracemalloc.start()
    try:
        held = []
        for rounds in (10, 50):
            for jpeg in files * rounds:
                program(x=jpeg)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 100_000


def test_bench(bench, tmp_path):
    status, out, _ = bench()
    assert not status
    assert "500x375" in out and "Pillow with NumPy" in out and "0.00 of 255" in out
    jpeg = encoded(90, 60, "L")
    (tmp_path / "grey.jpg").write_bytes(jpeg)
    found = json.loads(bench(str(tmp_path / "grey.jpg"), "--json", "--cpu-time")[1])
    assert found["error_levels"] == 0 and found["timings"]["Plait"]["ratio"] == 1
    assert_same(benchmark.by_pillow_tuned(jpeg), benchmark.by_pillow(jpeg))


def test_bench_fails_on_other_pixels(bench, monkeypatch):
    right = benchmark.by_pillow
    monkeypatch.setattr(benchmark, "by_pillow", lambda jpeg: right(jpeg) + 0.04)
    status, _, err = bench()
    assert status == 1 and "pixels differ" in err


@pytest.mark.parametrize(("content", "message"), [(None, "No such file"), (b"GIF89a", "no image")])
def test_bench_names_a_bad_file(bench, tmp_path, content, message):
    if content:
        (tmp_path / "a.jpg").write_bytes(content)
    status, _, err = bench(str(tmp_path / "a.jpg"))
    assert status == 2 and "a.jpg" in err and message in err
