"""torchvision's transforms, restated on Pillow images, and small graphs to hold against them."""

from io import BytesIO

import numpy as np
import pytest

from plait import graph as G

Image = pytest.importorskip("PIL.Image")

FILTERS = {
    "nearest": Image.NEAREST,
    "bilinear": Image.BILINEAR,
    "bicubic": Image.BICUBIC,
    "area": Image.BOX,
    "lanczos": Image.LANCZOS,
}
LAYOUTS = ("HWC", "CHW", "NHWC", "NCHW")


def compiled(build, shape, dtype="uint8", layout="HWC", **options):
    graph = G.Graph()
    graph.output("y", build(graph.input("x", shape, dtype, layout)))
    program = graph.compile(**options)
    program.arena.fill(0xA5)
    return program


def decoder(build, **options):
    return compiled(build, (G.Dim(max=4 << 20),), layout=None, **options)


def in_layout(images, layout):
    """From NHWC. A layout without N keeps the first image."""
    batch = images if layout[-1] == "C" else images.transpose(0, 3, 1, 2)
    return np.ascontiguousarray(batch if layout[0] == "N" else batch[0])


def noise(random, shape, dtype="uint8"):
    if dtype == "float32":
        return random.normal(size=shape).astype(dtype)
    # Many pixels are black or white, so that the cubic filter overshoots.
    return random.integers(-100, 356, shape).clip(0, 255).astype(dtype)


def by_planes(image, transform):
    planes = [Image.fromarray(np.ascontiguousarray(plane)) for plane in image.transpose(2, 0, 1)]
    return np.stack([np.asarray(transform(plane)) for plane in planes], axis=2)


def resized(image, size, interpolation="bilinear"):
    def transform(plane):
        (height, width), resampling = size, FILTERS[interpolation]
        if int(Image.__version__.split(".")[0]) < 13:  # It took the passes in another order.
            is_vertical_first = plane.height - height > max(2 * (plane.width - width), 0)
            halfway = (plane.width, height) if is_vertical_first else (width, plane.height)
            plane = plane.resize(halfway, resampling)
        return plane.resize((width, height), resampling)

    return by_planes(image, transform)


def size_by_short_side(height, width, size, max_size=None):
    short, long = size, size * max(height, width) // min(height, width)
    if max_size is not None and long > max_size:
        short, long = max(max_size * short // long, 1), max_size
    return (short, long) if height < width else (long, short)


def cropped(image, top, left, height, width):
    return by_planes(image, lambda plane: plane.crop((left, top, left + width, top + height)))


def centre_cropped(image, height, width):
    lacking = [max(kept - has, 0) for kept, has in zip((height, width), image.shape, strict=False)]
    image = np.pad(image, [(each // 2, (each + 1) // 2) for each in lacking] + [(0, 0)])
    top, left = round((image.shape[0] - height) / 2), round((image.shape[1] - width) / 2)
    return image[top : top + height, left : left + width]


def encoded(height, width, mode="RGB", **options):
    pixels = noise(np.random.default_rng(height), (height // 4 + 1, width // 4 + 1, 4))
    image = Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes()).resize((width, height))
    file = BytesIO()
    image.convert(mode).save(file, "JPEG", **{"quality": 90, **options})
    return file.getvalue()


def decoded(jpeg, mode="RGB"):
    pixels = np.atleast_3d(Image.open(BytesIO(jpeg)).convert("L" if mode == "L" else "RGB"))
    return pixels[..., ::-1] if mode == "BGR" else pixels


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
