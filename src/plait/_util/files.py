"""Atomic writing, for every file that Plait makes."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from plait.errors import ArgumentError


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


def write_json_rows(
    path: str | os.PathLike[str], head: Mapping[str, object], key: str, rows: Iterable[bytes]
) -> None:
    """The object `head`, and under `key` a list with a row to a line, which is never held whole."""
    import json

    with replacing(path) as file:
        file.write(json.dumps({**head, key: []}, default=str).removesuffix("]}").encode())
        for number, row in enumerate(rows):
            file.write((b",\n" if number else b"\n") + row)
        file.write(b"\n]}\n")


def require_writable(
    option: str, path: str | os.PathLike[str], sources: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Fail before the work, not after it."""
    from pathlib import Path

    target = Path(path).resolve()
    if any(Path(source).resolve() == target for source in sources):
        raise ArgumentError(f"{option} is {os.fspath(path)!r}, which would replace an input")
    is_stream = Path(path).is_char_device() or Path(path).is_fifo()
    if target.is_dir():
        code = errno.EISDIR
    elif is_stream:
        return
    elif not target.parent.is_dir():
        code = errno.ENOTDIR if target.parent.exists() else errno.ENOENT
    elif not os.access(target.parent, os.W_OK):
        code = errno.EACCES
    else:
        return
    raise ArgumentError(
        f"{option} is {os.fspath(path)!r}; allowed: a plain file in a writable directory "
        f"({os.fspath(path)}: {os.strerror(code)})"
    )
