"""The files that the examples read: those of a folder, or photographs that come with scikit-image.

Those are by NASA (astronaut, hubble_deep_field) and SpaceX (rocket), in the public domain, and by
Stefan van der Walt (chelsea), Rachel Michetti (coffee), Lav Varshney (camera) and Mikael Häggström
(retina), under CC0. `python photographs.py FOLDER` saves them as JPEG files.
"""

import io
import sys
from importlib.util import find_spec
from pathlib import Path

BUNDLED = ("astronaut", "camera", "chelsea", "coffee", "hubble_deep_field", "retina", "rocket")
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")


def names(folder: str | None) -> list[str]:
    if folder is None:
        if find_spec("skimage") is None:
            sys.exit("name a folder of images, or run: pip install scikit-image")
        return list(BUNDLED)
    files = sorted(Path(folder).rglob("*"))
    found = [str(file) for file in files if file.suffix.lower() in SUFFIXES]
    return found or sys.exit(f"there is no image file in {folder}")


def read(name: str) -> bytes:
    if name not in BUNDLED:
        return Path(name).read_bytes()
    from PIL import Image
    from skimage import data

    jpeg = io.BytesIO()
    Image.fromarray(getattr(data, name)()).save(jpeg, "JPEG", quality=90)
    return jpeg.getvalue()


if __name__ == "__main__":
    target = Path(sys.argv[1] if sys.argv[1:] else "photographs")
    target.mkdir(parents=True, exist_ok=True)
    for each in names(None):
        (target / f"{each}.jpg").write_bytes(read(each))
