"""Image files to pixels. simplejpeg decodes most JPEGs into the arena; Pillow takes all else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from struct import error as StructError
from typing import TYPE_CHECKING

import numpy as np

from plait.graph.attributes import choice, pair
from plait.graph.errors import InputError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.image.cropping import crop
from plait.graph.ops.image.formats import open_image
from plait.graph.ops.image.layouts import require_image_extra
from plait.graph.spec import Dim, Spec
from plait.graph.value import Value, apply

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.JpegImagePlugin import JpegImageFile

CHANNELS = {"RGB": 3, "BGR": 3, "L": 1}
START_OF_IMAGE = b"\xff\xd8"
# Other fractions take longer than decoding at full size.
REDUCTIONS = (8, 4, 2)
PILLOW_ERRORS = (OSError, SyntaxError, ValueError, StructError)
ORIENTATION_TAG = 0x0112
# By EXIF orientation, the transposition of Pillow's that sets the picture upright.
UPRIGHT = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
SIDEWAYS = (5, 6, 7, 8)

Size = int | Sequence[int]
Allocate = Callable[[tuple[int, int, int]], Array]


@dataclass(frozen=True)
class Decode(Operator):
    max_size: tuple[int, int]
    mode: str
    exif_rotation: bool
    reduce_to: tuple[int, int] | None
    strict: bool

    name = "decode"
    lane = "decode"

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        [data] = operands
        if data.dtype != np.uint8 or len(data.shape) != 1:
            return "it takes the bytes of a file, as uint8 with one dim"
        return None

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        require_image_extra("PIL", "simplejpeg")
        height, width = self.max_size
        return Spec((Dim(height, 1), Dim(width, 1), CHANNELS[self.mode]), np.uint8, "HWC")

    def run(self, context: Context, *operands: Array) -> Array:
        return self.whole(context.output, operands[0])

    def whole(self, allocate: Allocate, data: Array) -> Array:
        """All the pixels, in the array that `allocate` gives for their shape."""
        if data[:2].tobytes() != START_OF_IMAGE:
            return self._other_format(allocate, data)
        orientation = _orientation(_open(data)) if self.exif_rotation else None
        pixels = self._by_simplejpeg(allocate, data, orientation)
        return self._by_pillow(allocate, data, orientation) if pixels is None else pixels

    def plain_size(self, data: Array) -> tuple[int, int] | None:
        """The size of a JPEG file whose pixels are just libjpeg's, so that a part can be decoded.

        None for any other file, and if `strict` needs all of it read.
        """
        if self.strict or data[:2].tobytes() != START_OF_IMAGE or not (header := _header(data)):
            return None
        height, width, stored = header
        if not self._is_plain(stored) or (self.exif_rotation and _orientation(_open(data))):
            return None
        return (height, width) if self._reduction(height, width, None) == 1 else None

    def _is_plain(self, stored: str) -> bool:
        """Pillow has its own formulas for CMYK to RGB, and for RGB to grey."""
        return stored == "Gray" or (stored in ("YCbCr", "RGB") and self.mode != "L")

    def _by_simplejpeg(
        self, allocate: Allocate, data: Array, orientation: int | None
    ) -> Array | None:
        """None for a file that it cannot decode to Pillow's pixels."""
        import simplejpeg

        if (header := _header(data)) is None:
            return None
        height, width, stored = header
        reduction = self._reduction(height, width, orientation)
        height, width = -(-height // reduction), -(-width // reduction)
        least = (height, width) if reduction > 1 else (0, 0)
        try:
            if self._is_plain(stored) and orientation is None:
                pixels = allocate((height, width, CHANNELS[self.mode]))
                space = "GRAY" if self.mode == "L" else self.mode
                simplejpeg.decode_jpeg(data, space, False, False, *least, buffer=pixels)
                return pixels
            if self.strict:  # Pillow keeps the decoder's warnings to itself.
                space = "CMYK" if stored in ("CMYK", "YCCK") else "GRAY"
                simplejpeg.decode_jpeg(data, space, min_height=1, min_width=1)
        except ValueError as error:
            if self.strict:
                raise InputError(f"the JPEG file is damaged: {error}") from None
        return None

    def _by_pillow(self, allocate: Allocate, data: Array, orientation: int | None) -> Array:
        file = _open(data)
        reduction = self._reduction(file.height, file.width, orientation)
        try:
            if reduction > 1:
                file.draft(None, (file.width // reduction, file.height // reduction))
            image = file.convert("L" if self.mode == "L" else "RGB")
        except PILLOW_ERRORS as error:
            raise InputError(f"the JPEG file is corrupt or cut short: {error}") from None
        return self._upright(allocate, image, orientation)

    def _other_format(self, allocate: Allocate, data: Array) -> Array:
        file = open_image(BytesIO(data.data))
        # The orientation may follow the pixels, so at first the picture may fit either way round.
        height, width = self.max_size
        if not (self.exif_rotation and file.width <= height and file.height <= width):
            self._require_fit(file.height, file.width, None)
        try:
            image = file.convert("L" if self.mode == "L" else "RGB")
        except MemoryError:
            raise
        except Exception as error:  # Each of Pillow's formats has its own.
            raise InputError(f"the {file.format} file is corrupt or cut short: {error}") from None
        orientation = _orientation(file) if self.exif_rotation else None
        self._require_fit(image.height, image.width, orientation)
        return self._upright(allocate, image, orientation)

    def _upright(self, allocate: Allocate, image: "Image", orientation: int | None) -> Array:
        from PIL.Image import Transpose

        if orientation is not None:
            image = image.transpose(Transpose[UPRIGHT[orientation]])
        pixels = allocate((image.height, image.width, CHANNELS[self.mode]))
        pixels.reshape(-1)[:] = np.frombuffer(image.tobytes("raw", self.mode), np.uint8)
        return pixels

    def _require_fit(self, height: int, width: int, orientation: int | None) -> tuple[int, int]:
        """Returns the upright size."""
        if orientation in SIDEWAYS:
            height, width = width, height
        if not (0 < height <= self.max_size[0] and 0 < width <= self.max_size[1]):
            raise InputError(
                f"the image's height and width are {(height, width)}; "
                f"allowed: up to max_size, which is {self.max_size}"
            )
        return height, width

    def _reduction(self, height: int, width: int, orientation: int | None) -> int:
        """By what factor to shrink a JPEG file of this size. It refuses one that is too large."""
        height, width = self._require_fit(height, width, orientation)
        if self.reduce_to is None:
            return 1
        room = min(height // self.reduce_to[0], width // self.reduce_to[1])
        return next((reduction for reduction in REDUCTIONS if reduction <= room), 1)


def _header(data: Array) -> tuple[int, int, str] | None:
    """The height, the width and the stored colour space, if simplejpeg can read them."""
    import simplejpeg

    try:
        height, width, stored, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except (ValueError, KeyError):  # It has names for only the usual kinds of subsampling.
        return None
    return height, width, stored


def _open(data: Array) -> "JpegImageFile":
    """Reads only the header. `Image.open` would add a limit of its own to `max_size`."""
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        return JpegImageFile(BytesIO(data.data))
    except PILLOW_ERRORS as error:
        raise InputError(f"the JPEG file's header is corrupt or cut short: {error}") from None


def _orientation(file: "Image") -> int | None:
    """None if the picture is upright, or if its metadata is too damaged to say."""
    try:
        orientation = file.getexif().get(ORIENTATION_TAG)
    except PILLOW_ERRORS:
        return None
    return orientation if orientation in UPRIGHT else None


def decode(
    jpeg: Value,
    max_size: Size,
    mode: str = "RGB",
    *,
    exif_rotation: bool = False,
    reduce_to: Size | None = None,
    strict: bool = False,
) -> Value:
    """The pixels of any file that Pillow reads, as uint8 in HWC, of at most `max_size`.

    `reduce_to` is a shortcut that changes pixels: a JPEG is decoded at 1/2, 1/4 or 1/8 of its size
    if that leaves at least this size. `strict` also refuses damage that Pillow passes over.
    """
    least = None if reduce_to is None else pair("reduce_to", reduce_to)
    bound, mode = pair("max_size", max_size), choice("mode", mode, CHANNELS)
    return apply(Decode(bound, mode, bool(exif_rotation), least, bool(strict)), jpeg)


def decode_and_crop(
    jpeg: Value,
    top: int | Value,
    left: int | Value,
    height: int,
    width: int,
    *,
    max_size: Size,
    mode: str = "RGB",
    exif_rotation: bool = False,
    strict: bool = False,
) -> Value:
    """`decode`, then `crop`. `max_size` bounds the whole image."""
    image = decode(jpeg, max_size, mode, exif_rotation=exif_rotation, strict=strict)
    return crop(image, top, left, height, width)
