"""Finds a folder's images, distributes them to the ranks, and reads them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from plait.errors import ArgumentError
from plait.graph.ops.image.formats import image_suffixes, is_image_file

MAX_DEPTH = 128


def walk(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    """All but hidden files, sorted in each folder. Links are followed, unless they lead back up."""
    if (real := folder.resolve()) in above:
        return
    if len(above) > MAX_DEPTH:
        raise ArgumentError(f"{above[0]} has folders more than {MAX_DEPTH} deep")
    with os.scandir(folder) as found:
        # Unlike the entry's own is_dir, this does not raise for a link to itself.
        entries = sorted((each.name, os.path.isdir(each)) for each in found)  # noqa: PTH112
    for name, is_folder in entries:
        if name.startswith("."):
            continue
        if is_folder:
            yield from walk(folder / name, f"{prefix}{name}/", (*above, real))
        else:
            yield prefix + name


def is_image(path: Path) -> bool:
    """One that is named like an image is taken unread, so that it is reported if it is bad."""
    if path.suffix.lower() in image_suffixes():
        return True
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            return False
        with path.open("rb") as file:
            return is_image_file(file)
    except OSError:
        return False


def distribute(names: Sequence[str], capacities: Sequence[int]) -> list[Sequence[str]]:
    """Consecutive runs, so that gathering restores the order; as even as the capacities allow."""
    positions = sorted(
        (position, rank) for rank, most in enumerate(capacities) for position in range(most)
    )
    counts = [0] * len(capacities)
    for _, rank in positions[: len(names)]:
        counts[rank] += 1
    shares, start = [], 0
    for count in counts:
        shares.append(names[start : start + count])
        start += count
    return shares
