"""Which files are images: those whose pixels Pillow reads."""

import warnings
from functools import cache
from typing import IO, TYPE_CHECKING

from plait.graph.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows these but has no decoder. EPS is a program, which it would have Ghostscript run.
NOT_READ = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")


@cache
def image_suffixes() -> frozenset[str]:
    from PIL import Image

    suffixes = Image.registered_extensions().items()
    return frozenset(key for key, name in suffixes if name in Image.OPEN and name not in NOT_READ)


def open_image(file: IO[bytes]) -> "Image":
    """Reads only the header."""
    from PIL import Image, UnidentifiedImageError

    start = file.read(8)
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        found = f"begins {start!r}" if start else "is empty"
        raise InputError(f"it is no image file that Pillow reads: it {found}") from None
    except MemoryError:
        raise
    except Exception as error:  # Each of Pillow's formats has its own.
        raise InputError(f"Pillow refuses the file's header: {error}") from error
    if image.format in NOT_READ:
        raise InputError(f"it is no image file: its format is {image.format}")
    return image


def is_image_file(file: IO[bytes]) -> bool:
    """One that is too large for Pillow is, so that it is reported."""
    from PIL.Image import DecompressionBombError

    try:
        with warnings.catch_warnings(action="ignore"):
            open_image(file)
    except InputError as error:
        return isinstance(error.__cause__, DecompressionBombError)
    return True
