"""The examples of graph mode against Pillow with NumPy.

The photograph, of Grace Hopper, is from Wikimedia Commons and comes with Matplotlib.
"""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from plait.cli.app import app

Image = pytest.importorskip("PIL.Image")
pytest.importorskip("simplejpeg")
pytestmark = pytest.mark.usefixtures("forked_ranks")

EXAMPLES = Path(__file__).parents[2] / "examples/graph"
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Nine files of different sizes: on two ranks, the last batch leaves one with nothing."""
    folder = tmp_path_factory.mktemp("photographs")
    home = Path(find_spec("matplotlib").origin).parent
    photograph = Image.open(home / "mpl-data/sample_data/grace_hopper.jpg")
    for number in range(9):
        part = photograph.crop((20 * number, 0, 512, 200 + 50 * number))
        part.convert("L" if number == 2 else "RGB").save(folder / f"{number}.jpg", quality=90)
    return folder


def images(folder):
    return [Image.open(file).convert("RGB") for file in sorted(folder.iterdir())]


def prepared(image):
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    pixels = np.asarray(image.resize((width, height), Image.BILINEAR))
    return ((pixels[top : top + 224, left : left + 224] / 255 - MEAN) / STD).transpose(2, 0, 1)


def all_pixels(folder):
    return np.concatenate([np.asarray(image).reshape(-1, 3) for image in images(folder)])


def as_script(name, *arguments):
    command = [sys.executable, "-m", "plait", "run", "-n", "2", EXAMPLES / name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def as_graph(name, folder, output):
    arguments = ["graph", "run", EXAMPLES / name, folder, "-n", 2, "-o", output]
    assert app(list(map(str, arguments)), standalone_mode=False) == 0
    batches = json.loads((output / "manifest.json").read_text())["batches"]
    return [np.load(output / each["path"]) for batch in batches for each in batch["arrays"]]


def assert_statistics(printed, pixels):
    found = dict(line.split(" ", 1) for line in printed.splitlines())
    for name, expected in (("mean", pixels.mean(0)), ("deviation", pixels.std(0))):
        np.testing.assert_allclose(np.array(found[name].split(), float), expected / 255, atol=1e-6)


def test_the_sharded_batch_is_pillows(folder, tmp_path):
    expected = np.stack([prepared(image) for image in images(folder)])
    batches = as_graph("sharded_batch.py", folder, tmp_path)
    assert (np.abs(np.concatenate(batches) - expected).max((0, 2, 3)) * STD * 255).max() < 1.001

    printed = as_script("sharded_batch.py", folder)
    for rank, counts in ((0, ["4", "1"]), (1, ["4", "0"])):
        lines = re.findall(rf"rank {rank} decoded (\d) of \((\d), 3, 224, 224\).* (\S+)", printed)
        own, sizes, means = map(list, zip(*lines, strict=True))
        assert (own, sizes) == (counts, ["8", "1"])
        expected_means = [expected[:8].mean(), expected[8:].mean()]
        np.testing.assert_allclose(np.array(means, float), expected_means, atol=1e-3)


def test_the_mean_and_deviation_are_numpys(folder, tmp_path):
    pixels = all_pixels(folder).astype(np.int64)
    total = sum(as_graph("mean_and_deviation.py", folder, tmp_path))
    np.testing.assert_array_equal(total, [(pixels**power).sum(0) for power in range(3)])
    assert_statistics(as_script("mean_and_deviation.py", folder), pixels)


@pytest.mark.skipif(find_spec("skimage") is None, reason="needs scikit-image")
def test_without_a_folder_the_photographs_are_scikit_images(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "photographs.py", tmp_path], check=True)
    assert_statistics(as_script("mean_and_deviation.py"), all_pixels(tmp_path))


def test_ddp_trains_on_every_good_photograph(folder, tmp_path):
    pytest.importorskip("torch")
    for name in "ab":
        shutil.copytree(folder, tmp_path / name)
    (tmp_path / "b/9.jpg").write_bytes(b"no photograph")
    printed = as_script("train_classifier.py", tmp_path, "--epochs=2", "--batch-size=3", "--mix")
    pattern = r"epoch (\d): loss \d\.\d+ on 14 images; \d of 4 held-out"
    assert re.findall(pattern, printed) == ["0", "1"]
    assert f"skipped {tmp_path / 'b/9.jpg'}" in printed
