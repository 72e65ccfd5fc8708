"""What the image operators must give, by other means than theirs.

Pillow is a reference only for decoding. Unless it says otherwise, a function here takes one image
in HWC and gives one, in any dtype.
"""

import colorsys
import io

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps

GREY = np.array([0.299, 0.587, 0.114])
# As the standards print them: V in red, U and V in green, U in blue.
CHROMA = {
    "bt601": (1.402, 0.344136, 0.714136, 1.772),
    "bt709": (1.5748, 0.187324, 0.468124, 1.8556),
    "bt2020": (1.4746, 0.164553, 0.571353, 1.8814),
}
VALUE_DIMS = {"matrix": 2, "mean": 1, "box": 1}  # for one image; others have none


def compute(name, x, layout, values, options):
    function = globals()[name]
    if layout is None:
        return function(x, **values, **options)
    if layout.startswith("NV"):
        return function(x, layout, **values, **options)
    if layout.startswith("N"):
        each = {k: v for k, v in values.items() if v.ndim > VALUE_DIMS.get(k, 0)}
        owns = [values | {k: v[n] for k, v in each.items()} for n in range(len(x))]
        return np.stack(
            [compute(name, x[n], layout[1:], own, options) for n, own in enumerate(owns)]
        )
    result = function(np.moveaxis(x, 0, 2) if layout == "CHW" else x, **values, **options)
    if name not in ("to_tensor", "normalize"):
        result = as_pixels(result, x.dtype)
    return np.moveaxis(result, 2, 0) if layout == "CHW" or name == "to_tensor" else result


def as_pixels(numbers, dtype):
    return (np.rint(numbers).clip(0, 255) if dtype == np.uint8 else numbers).astype(dtype)


def by_torch(function, image, *args, **options):
    batch = torch.tensor(np.moveaxis(image, 2, 0)[None])
    return function(batch, *args, **options)[0].movedim(0, 2).numpy()


def truncated(result, image):
    """Pillow's warps and blends round down."""
    return np.floor(result + 1e-9) if image.dtype == np.uint8 else result


def decode(data, max_size, mode="RGB", exif_rotation=False):
    image = Image.open(io.BytesIO(data.tobytes()))
    image = ImageOps.exif_transpose(image) if exif_rotation else image
    pixels = np.atleast_3d(image.convert("L" if mode == "L" else "RGB"))
    return pixels[..., ::-1] if mode == "BGR" else pixels


def decode_and_crop(data, top, left, height, width, **options):
    return crop(decode(data, **options), top, left, height, width)


def resize(image, size, interpolation="bilinear"):
    if isinstance(size, int):
        size = [size * extent // min(image.shape[:2]) for extent in image.shape[:2]]
    if interpolation == "area":  # PyTorch's is Pillow's box only for whole ratios.
        return by_torch(F.interpolate, image.astype(float), size, mode="area")
    if interpolation == "nearest":
        return by_torch(F.interpolate, image, size, mode="nearest-exact")
    # Pillow also clamps bytes between its two passes, so a bicubic case leaves room to overshoot.
    return by_torch(F.interpolate, image.astype(float), size, mode=interpolation, antialias=True)


def crop(image, top, left, height, width):
    bottom, right = top + height - image.shape[0], left + width - image.shape[1]
    return by_torch(F.pad, image, [int(margin) for margin in (-left, right, -top, bottom)])


def center_crop(image, size):
    height, width = np.broadcast_to(size, 2)
    spare = image.shape[0] - height, image.shape[1] - width
    return crop(image, *(round(n / 2) if n >= 0 else int(n / 2) for n in spare), height, width)


def crop_and_resize(image, box, **options):
    return resize(crop(image, *box), **options)


def to_tensor(image):
    return (image / white(image)).astype(np.float32)


def normalize(image, mean, std, dtype="float32"):
    return ((image - np.array(mean)) / std).astype(dtype)


def pad(image, padding, fill=0, padding_mode="constant"):
    left, top, right, bottom = np.resize(padding, 4).tolist()
    if padding_mode == "constant":
        return by_torch(F.pad, image - np.array(fill, float), (left, right, top, bottom)) + fill
    if padding_mode == "symmetric":
        mirrored = np.concatenate([image[:top][::-1], image, image[::-1][:bottom]])
        return np.hstack([mirrored[:, :left][:, ::-1], mirrored, mirrored[:, ::-1][:, :right]])
    mode = {"edge": "replicate", "reflect": "reflect"}[padding_mode]
    return by_torch(F.pad, image.astype(float), (left, right, top, bottom), mode)


def flip(image, direction="horizontal", when=True):
    dims = {"horizontal": [3], "vertical": [2], "both": [2, 3], "channels": [1]}[direction]
    return by_torch(torch.flip, image, dims) if when else image


def warp_perspective(
    image, matrix, size=None, interpolation="bilinear", inverse=False, fill=0, padding_mode=None
):
    y, x = np.indices(size or image.shape[:2]) + 0.5
    points = np.dstack([x, y, np.ones_like(x)])
    points = points @ (np.array(matrix) if inverse else np.linalg.inv(matrix)).T
    grid = points[..., :2] / points[..., 2:] / image.shape[1::-1] * 2 - 1
    sampling = (torch.from_numpy(grid[None]), interpolation, "border", False)
    result = truncated(by_torch(F.grid_sample, image.astype(float), *sampling), image)
    inside = (abs(grid) < 1).all(2, keepdims=True)
    return result if padding_mode == "edge" else np.where(inside, result, fill)


def warp_affine(image, matrix, **options):
    return warp_perspective(image, np.vstack([matrix, [0, 0, 1]]), **options)


def rotate(image, angle, interpolation="nearest", expand=False, center=None, **options):
    """Points are complex numbers here. y grows downwards, so anticlockwise is negative."""
    turn, (height, width) = np.exp(-1j * np.radians(float(angle))), image.shape[:2]
    middle = complex(width, height) / 2
    pivot = middle if center is None else complex(*center)
    if expand:
        corners = (np.array([0, width, 1j * height, 2 * middle]) - pivot) / turn + pivot
        height, width = (
            int(np.ceil(part.max()) - np.floor(part.min())) for part in (corners.imag, corners.real)
        )
    shift = pivot - pivot * turn + complex(width, height) / 2 - middle
    matrix = [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]]
    return warp_affine(image, matrix, size=(height, width), interpolation=interpolation, **options)


def gaussian_blur(image, kernel_size, sigma=None, padding_mode="reflect"):
    sizes = np.broadcast_to(kernel_size, 2)
    sigmas = np.broadcast_to(0.3 * ((sizes - 1) / 2 - 1) + 0.8 if sigma is None else sigma, 2)
    y, x = np.indices(sizes[::-1]) - sizes[::-1, None, None] // 2
    kernel = torch.tensor(np.exp(-((x / sigmas[0]) ** 2 + (y / sigmas[1]) ** 2) / 2))
    channels, padded = image.shape[2], pad(image, sizes // 2, 0, padding_mode)
    weights = (kernel / kernel.sum()).expand(channels, 1, -1, -1)
    return by_torch(F.conv2d, padded, weights, groups=channels)


def yuv_to_rgb(frame, layout, size, standard="bt601", full_range=False, matrix=None, bgr=False):
    row, column = np.indices(size)
    chroma_row, pair, swapped = len(frame) * 2 // 3 + row // 2, column // 2 * 2, layout == "NV21"
    y = frame[row, column].astype(float)
    u, v = (frame[chroma_row, pair + (place ^ swapped)] - 128.0 for place in (0, 1))
    if matrix is not None:
        rgb = np.dstack([y, u + 128, v + 128, np.ones(size)]) @ np.transpose(matrix)
    else:
        if not full_range:
            y, u, v = (y - 16) / 219 * 255, u / 224 * 255, v / 224 * 255
        rv, gu, gv, bu = CHROMA[standard]
        rgb = np.dstack([y + rv * v, y - gu * u - gv * v, y + bu * u])
    return as_pixels(rgb[..., ::-1] if bgr else rgb, np.uint8)


def grayscale(image, num_output_channels=1):
    grey = image @ GREY if image.shape[2] == 3 else image[..., 0]
    return np.dstack([level(grey, image)] * num_output_channels)


def white(image):
    return 255 if image.dtype == np.uint8 else 1


def level(number, image):
    return np.floor(np.add(number, 0.5)) if image.dtype == np.uint8 else np.array(number, float)


def blend(image, base, factor, delta=0):
    mixed = float(factor) * image + (1 - float(factor)) * base + delta
    return truncated(mixed, image).clip(0, white(image))


def adjust_brightness(image, factor=1, delta=0):
    return blend(image, 0, factor, delta)


def adjust_contrast(image, factor, per_channel=False, mean=None):
    if mean is None:
        mean = (image if per_channel else grayscale(image)).mean((0, 1), float)
    return blend(image, level(mean, image), factor)


def in_hsv(image, turn=0.0, scale=1.0):
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(-1, 3).tolist()]
    rgb = [colorsys.hsv_to_rgb((h + turn) % 1, min(s * scale, 1), v) for h, s, v in hsv]
    return np.reshape(rgb, image.shape)


def adjust_hue(image, factor):
    return in_hsv(image, int(factor * 255) / 255 if image.dtype == np.uint8 else float(factor))


def adjust_saturation(image, factor, method="blend"):
    if method == "hsv":
        return in_hsv(image, scale=float(factor))
    return blend(image, grayscale(image), factor)


# A reference cannot know what a graph draws, so these operators' cases leave nothing to chance.


def random_resized_crop(image, size, scale, ratio):
    """No square has the whole area of an oblong image, so the crop is the one in the middle."""
    assert scale == ratio == (1, 1)
    return resize(center_crop(image, min(image.shape[:2])), size)


def random_flip(image, p):
    return flip(image, when={0: False, 1: True}[p])


def color_jitter(image, saturation):
    [factor] = set(saturation)
    return adjust_saturation(image, factor)


def random_erasing(image, p):
    assert p == 0
    return image


def rand_augment(image, num_ops):
    assert num_ops == 0
    return image
