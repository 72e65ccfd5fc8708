"""A size check for workbooks and PyTorch's files, zip archives that may unpack to any size."""

import zipfile
from pathlib import Path

from plait.errors import ArgumentError


def require_modest_archive(path: Path, limit: int) -> None:
    """Readers unpack no more than an archive declares, so the declared sizes bound the work."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise ArgumentError(f"{path} is damaged: {error}") from None
    if size > limit:
        raise ArgumentError(f"{path} unpacks to {size} bytes; allowed: {limit}")
