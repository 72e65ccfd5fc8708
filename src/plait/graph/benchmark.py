"""Times the usual preprocessing for classification against Pillow with NumPy, on one thread."""

import time
from collections.abc import Callable
from io import BytesIO
from itertools import cycle, islice, permutations
from operator import truediv
from statistics import median, quantiles
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from plait import graph as G
from plait.graph.interface import Array

SHORT_SIDE, CROP = 256, 224
MAX_FILE_BYTES, MAX_SIZE = 1 << 27, (8192, 8192)
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
# A turn is short, so that all sides meet the same load on the machine.
IMAGES_PER_TURN = 10
LARGE_BLOCK_BYTES = 30 << 20

Clock = Callable[[], float]


class ImageTiming(NamedTuple):
    """One implementation's time for an image, as medians over the rounds."""

    seconds: float  # for one image
    ratio: float  # to Plait's time
    ratio_quartiles: tuple[float, float]


class BenchmarkResult(NamedTuple):
    timings: dict[str, ImageTiming]
    error_levels: float  # the largest difference in a pixel, of 255


def generated_jpeg(height: int = 375, width: int = 500) -> bytes:
    """Noise at several scales, which takes about as many bytes as a photograph."""
    random = np.random.default_rng(0)
    pixels = np.full((height, width, 3), 128.0)
    for cell, channels, strength in ((64, 3, 0.5), (16, 3, 0.2), (4, 1, 0.2), (1, 1, 0.2)):
        shape = (height // cell + 1, width // cell + 1, channels)
        noise = Image.fromarray(random.integers(0, 256, shape, np.uint8).squeeze()).convert("RGB")
        smooth = noise.resize((width, height)).filter(ImageFilter.SMOOTH)
        pixels += strength * (np.asarray(smooth) - 128.0)
    file = BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=90)
    return file.getvalue()


def by_pillow(jpeg: bytes) -> Array:
    """As it is commonly written."""
    pixels = _resized_and_cropped(Image.open(BytesIO(jpeg)).convert("RGB"))
    tensor: Array = (pixels.astype(np.float32) / 255 - MEAN) / STD
    return np.ascontiguousarray(tensor.transpose(2, 0, 1))


def by_pillow_tuned(jpeg: bytes) -> Array:
    """With no needless conversion, and with the arithmetic in place on whole planes."""
    image = Image.open(BytesIO(jpeg))
    pixels = _resized_and_cropped(image if image.mode == "RGB" else image.convert("RGB"))
    tensor = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    tensor /= 255
    tensor -= MEAN[:, None, None]
    tensor /= STD[:, None, None]
    return tensor


def _resized_and_cropped(image: Image.Image) -> Array:
    width, height = (int(SHORT_SIDE * extent / min(image.size)) for extent in image.size)
    left, top = round((width - CROP) / 2), round((height - CROP) / 2)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + CROP, top + CROP)))


def classification_graph() -> G.Graph:
    graph = G.Graph()
    image = G.decode(graph.input("jpeg", (G.Dim(max=MAX_FILE_BYTES),), "uint8"), MAX_SIZE)
    cropped = G.center_crop(G.resize(image, SHORT_SIDE), CROP)
    graph.output("image", G.normalize(G.to_tensor(cropped), MEAN, STD))
    return graph


def compare(jpeg: bytes, rounds: int, clock: Clock = time.perf_counter) -> BenchmarkResult:
    # Once it has freed a large block, glibc keeps smaller ones. Until then Pillow and NumPy pay for
    # fresh pages with every image, which would flatter Plait.
    np.empty(LARGE_BLOCK_BYTES, np.uint8)
    program = classification_graph().compile()
    difference = program(jpeg=jpeg)["image"] - by_pillow(jpeg)
    error_levels = float(np.abs(difference * STD[:, None, None]).max() * 255)
    sides: dict[str, Callable[[bytes], object]] = {
        "Plait": lambda jpeg: program(jpeg=jpeg),
        "Pillow with NumPy": by_pillow,
        "Pillow with NumPy, tuned": by_pillow_tuned,
    }
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for order in islice(cycle(permutations(sides)), rounds):
        for name in order:
            start = clock()
            for _ in range(IMAGES_PER_TURN):
                sides[name](jpeg)
            seconds[name].append((clock() - start) / IMAGES_PER_TURN)
    timings = {name: _timing(each, seconds["Plait"]) for name, each in seconds.items()}
    return BenchmarkResult(timings, error_levels)


def _timing(seconds: list[float], plait_seconds: list[float]) -> ImageTiming:
    low, ratio, high = quantiles(map(truediv, seconds, plait_seconds), method="inclusive")
    return ImageTiming(median(seconds), ratio, (low, high))
