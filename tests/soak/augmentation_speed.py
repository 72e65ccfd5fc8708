"""Times graph mode's image pipelines and operators against OpenCV and Albumentations.

    python tests/soak/augmentation_speed.py PHOTOGRAPH ... [--rounds 9] [--only WORD]

Each photograph is first saved as a JPEG of 500x375 at quality 90. The contenders of a row take
turns on one thread, and are timed in CPU time. A figure is the median over the rounds.
"""

import argparse
import os
import random
import time
from collections.abc import Callable, Iterator
from io import BytesIO
from math import exp, log, sqrt
from statistics import median
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import Image, ImageOps

from plait import graph as G

WIDTH, HEIGHT, SIDE = 500, 375, 224
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
SCALES, SHIFTS = (1 / (255 * STD)).tolist(), (-MEAN / STD).tolist()
JITTER = (0.4, 0.4, 0.4, 0.1)
CALLS_PER_TURN = 150

Call = Callable[[Any], Any]
Row = tuple[str, list[Any], Call, dict[str, Call]]

planes, tensor = np.empty((3, SIDE, SIDE), np.uint8), np.empty((3, SIDE, SIDE), np.float32)


def as_jpeg(path: str) -> np.ndarray:
    file = BytesIO()
    ImageOps.fit(Image.open(path).convert("RGB"), (WIDTH, HEIGHT)).save(file, "JPEG", quality=90)
    return np.frombuffer(file.getvalue(), np.uint8)


def compiled(build: Callable[[G.Value], G.Value], *declaration: Any) -> Call:
    graph = G.Graph()
    graph.output("y", build(graph.input("x", *declaration)))
    program = graph.compile(views=True)
    return lambda x: program(x=x)["y"]


def pipeline(build: Callable[[G.Value], G.Value]) -> Call:
    def whole(file: G.Value) -> G.Value:
        return G.normalize(G.to_tensor(build(G.decode(file, max_size=(4096, 4096)))), MEAN, STD)

    return compiled(whole, (G.Dim(max=4 << 20),), "uint8")


def augmented(image: G.Value) -> G.Value:
    return G.random_flip(G.random_resized_crop(image, SIDE))


def normalised(image: np.ndarray) -> np.ndarray:
    """Into arrays that are kept, as Plait's are, and with no pass that is not needed."""
    cv2.split(image, list(planes))
    for plane, result, scale, shift in zip(planes, tensor, SCALES, SHIFTS, strict=True):
        cv2.addWeighted(plane, scale, plane, 0, shift, result, cv2.CV_32F)
    return tensor


def by_imdecode(file: np.ndarray) -> np.ndarray:
    return cv2.imdecode(file, cv2.IMREAD_COLOR_RGB)


def training_by_opencv(image: np.ndarray) -> np.ndarray:
    for _ in range(10):
        area = HEIGHT * WIDTH * random.uniform(0.08, 1)
        ratio = exp(random.uniform(log(3 / 4), log(4 / 3)))
        rows, columns = round(sqrt(area / ratio)), round(sqrt(area * ratio))
        if rows <= HEIGHT and columns <= WIDTH:
            top, left = random.randint(0, HEIGHT - rows), random.randint(0, WIDTH - columns)
            image = image[top : top + rows, left : left + columns]
            break
    image = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR)
    return normalised(cv2.flip(image, 1) if random.random() < 0.5 else image)


def evaluation_by_opencv(file: np.ndarray) -> np.ndarray:
    image = cv2.resize(simplejpeg.decode_jpeg(file), (341, 256), interpolation=cv2.INTER_LINEAR)
    return normalised(image[16 : 16 + SIDE, 58 : 58 + SIDE])


def jitter_by_albumentations() -> Call:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Importing it would ask PyPI for its version.
    import albumentations as A

    steps = [A.RandomResizedCrop((SIDE, SIDE)), A.HorizontalFlip(), A.ColorJitter(*JITTER, p=1)]
    compose = A.Compose([*steps, A.Normalize(MEAN.tolist(), STD.tolist())])
    return lambda file: compose(image=by_imdecode(file))["image"].transpose(2, 0, 1)


def pipelines(files: list[np.ndarray]) -> Iterator[Row]:
    training = {
        "OpenCV": lambda file: training_by_opencv(by_imdecode(file)),
        "simplejpeg with OpenCV": lambda file: training_by_opencv(simplejpeg.decode_jpeg(file)),
    }
    yield "training", files, pipeline(augmented), training
    jittered = pipeline(lambda x: G.color_jitter(augmented(x), *JITTER))
    yield "with color_jitter", files, jittered, {"Albumentations": jitter_by_albumentations()}
    yield "with rand_augment", files, pipeline(lambda x: G.rand_augment(augmented(x))), {}
    evaluation = pipeline(lambda x: G.center_crop(G.resize(x, 256), SIDE))
    yield "evaluation", files, evaluation, {"simplejpeg with OpenCV": evaluation_by_opencv}


def operators(images: list[np.ndarray]) -> Iterator[Row]:
    out, size = np.empty_like(images[0]), (WIDTH, HEIGHT)
    turn = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 17, 1)
    pairs: dict[str, tuple[Call, Call]] = {
        "flip": (G.flip, lambda x: cv2.flip(x, 1, out)),
        "rotate, nearest": (
            lambda x: G.rotate(x, 17),
            lambda x: cv2.warpAffine(x, turn, size, out, cv2.INTER_NEAREST),
        ),
        "rotate, bilinear": (
            lambda x: G.rotate(x, 17, "bilinear"),
            lambda x: cv2.warpAffine(x, turn, size, out, cv2.INTER_LINEAR),
        ),
        "gaussian_blur, 5x5": (
            lambda x: G.gaussian_blur(x, 5, 1.1),
            lambda x: cv2.GaussianBlur(x, (5, 5), 1.1, out),
        ),
    }
    for name, (build, peer) in pairs.items():
        yield name, images, compiled(build, out.shape, "uint8", "HWC"), {"OpenCV": peer}


def microseconds(call: Call, inputs: list[Any]) -> float:
    start = time.process_time()
    for number in range(CALLS_PER_TURN):
        call(inputs[number % len(inputs)])
    return (time.process_time() - start) / CALLS_PER_TURN * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", nargs="+")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", default="", help="time the rows whose name has this word")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    np.ones(16 << 20, np.uint8)  # Having freed so large a block, malloc keeps its pages for reuse.
    files = [as_jpeg(path) for path in arguments.photographs]
    for name, inputs, plait, peers in [*pipelines(files), *operators([*map(by_imdecode, files)])]:
        if arguments.only not in name:
            continue
        calls = [plait, *peers.values()]
        turns = [[microseconds(call, inputs) for call in calls] for _ in range(arguments.rounds)]
        own, *others = map(median, zip(*turns, strict=True))
        figures = (f"; {p} {t:.0f} us, {t / own:.2f}x" for p, t in zip(peers, others, strict=True))
        print(f"{name}: Plait {own:.0f} us{''.join(figures)}")


if __name__ == "__main__":
    main()
