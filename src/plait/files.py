"""Atomic writing, for every file that Plait makes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block succeeds, so nobody sees half of it."""
    from pathlib import Path  # not at the top: it is a tenth of the time that Plait takes to load

    target = Path(path)
    if target.exists() and not target.is_file():
        with target.open("wb") as file:  # A pipe or device must not be replaced.
            yield file
        return
    target = target.resolve()
    temporary = target.with_name(f".plait-{os.urandom(8).hex()}")
    try:
        with temporary.open("xb") as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                temporary.replace(target)
            finally:
                temporary.unlink(missing_ok=True)
    except OSError as error:
        if error.filename not in (None, os.fspath(temporary)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)
