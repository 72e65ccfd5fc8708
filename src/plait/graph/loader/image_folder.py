"""A data set with a folder for each class, in the order of torchvision's ImageFolder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import overload

SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

Item = tuple[str, int]


class ImageFolder(Sequence[Item]):
    """The (path, class number) of every image below the folders in `root`.

    A class without an image is an error, unless `allow_empty` is set.
    """

    def __init__(self, root: str | os.PathLike[str], *, allow_empty: bool = False) -> None:
        self.root = os.path.expanduser(root)  # noqa: PTH111 (a Path would respell it)
        with os.scandir(self.root) as entries:
            self.classes = sorted(entry.name for entry in entries if _is_folder(entry))
        if not self.classes:
            raise FileNotFoundError(
                f"there is no class folder in {self.root}; put each class's images in a folder"
            )
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        self.samples: list[Item] = []
        above = (Path(self.root).resolve(),)
        for name, number in self.class_to_idx.items():
            for _, paths in sorted(_folders(os.path.join(self.root, name), above)):  # noqa: PTH118
                self.samples += [(path, number) for path in paths]
        self.targets = [number for _, number in self.samples]
        found = set(self.targets)
        empty = [name for name, number in self.class_to_idx.items() if number not in found]
        if empty and not allow_empty:
            raise FileNotFoundError(
                f"these class folders of {self.root} hold no image: {', '.join(empty)}; an "
                f"image's name ends in {', '.join(SUFFIXES)}; or pass allow_empty=True"
            )

    def __len__(self) -> int:
        return len(self.samples)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        return self.samples[index]

    def __repr__(self) -> str:
        return f"<ImageFolder {self.root}: {len(self)} images in {len(self.classes)} classes>"


def _folders(folder: str, above: tuple[Path, ...]) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its images, sorted. Links are followed, unless they lead back up."""
    if (real := Path(folder).resolve()) in above:
        return
    try:
        with os.scandir(folder) as found:
            entries = list(found)
    except PermissionError:  # torchvision passes over these too.
        return
    images = []
    for entry in entries:
        if _is_folder(entry):
            yield from _folders(entry.path, (*above, real))
        elif entry.name.lower().endswith(SUFFIXES):
            images.append(entry.path)
    yield folder, sorted(images)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
