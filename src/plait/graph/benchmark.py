"""Times the usual preprocessing for classification against Pillow with NumPy, on one thread."""

import time
from collections.abc import Callable
from io import BytesIO
from statistics import median, quantiles
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from plait import graph as G
from plait.graph.operator import Array

SHORT_SIDE, CROP = 256, 224
MAX_FILE_BYTES, MAX_SIZE = 1 << 27, (8192, 8192)
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
# A turn is short, so that both sides meet the same load on the machine.
IMAGES_PER_TURN = 10

Clock = Callable[[], float]


class Comparison(NamedTuple):
    """Seconds are for one image. They and the ratio are medians over the rounds."""

    plait_seconds: float
    pillow_seconds: float
    ratio: float
    ratio_quartiles: tuple[float, float]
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
    """No step is slower than it need be: no needless conversion, and arithmetic in place."""
    image: Image.Image = Image.open(BytesIO(jpeg))
    if image.mode != "RGB":
        image = image.convert("RGB")
    short = min(image.size)
    width, height = (int(SHORT_SIDE * extent / short) for extent in image.size)
    left, top = round((width - CROP) / 2), round((height - CROP) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(image.crop((left, top, left + CROP, top + CROP)))
    tensor = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    tensor /= 255
    tensor -= MEAN[:, None, None]
    tensor /= STD[:, None, None]
    return tensor


def classification_graph() -> G.Graph:
    graph = G.Graph()
    image = G.decode(graph.input("jpeg", (G.Dim(max=MAX_FILE_BYTES),), "uint8"), MAX_SIZE)
    cropped = G.center_crop(G.resize(image, SHORT_SIDE), CROP)
    graph.output("image", G.normalize(G.to_tensor(cropped), MEAN, STD))
    return graph


def compare(jpeg: bytes, rounds: int, clock: Clock = time.perf_counter) -> Comparison:
    program = classification_graph().compile()
    difference = program(jpeg=jpeg)["image"] - by_pillow(jpeg)
    error_levels = float(np.abs(difference * STD[:, None, None]).max() * 255)
    sides = [lambda: program(jpeg=jpeg), lambda: by_pillow(jpeg)]
    seconds: list[list[float]] = [[], []]
    for number in range(rounds):
        for side in (number % 2, 1 - number % 2):
            start = clock()
            for _ in range(IMAGES_PER_TURN):
                sides[side]()
            seconds[side].append((clock() - start) / IMAGES_PER_TURN)
    ratios = [theirs / ours for ours, theirs in zip(*seconds, strict=True)]
    low, ratio, high = quantiles(ratios, method="inclusive")
    return Comparison(median(seconds[0]), median(seconds[1]), ratio, (low, high), error_levels)
