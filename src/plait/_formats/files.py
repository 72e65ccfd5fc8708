"""Reads a schedule's file within limits, unpacking gzip."""

from pathlib import Path

from plait.errors import PlanError

MAX_FILE_BYTES = 1 << 29
# Real schedules shrink less than this. A small file is not held to it.
MAX_PACKING_RATIO, ALWAYS_UNPACKED_BYTES = 200, 1 << 26
GZIP_MARK = b"\x1f\x8b"


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        data = b"" if path.stat().st_size > MAX_FILE_BYTES else file.read(MAX_FILE_BYTES + 1)
    if max(len(data), path.stat().st_size) > MAX_FILE_BYTES:
        raise PlanError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return _unpacked(data) if data.startswith(GZIP_MARK) else data


def _unpacked(packed: bytes) -> bytes:
    import gzip
    import io
    import zlib

    limit = min(MAX_FILE_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * len(packed)))
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            # Measured before it is kept, so that a bomb costs no memory.
            if file.seek(limit + 1) <= limit:
                file.rewind()
                return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise PlanError(f"the gzip data is damaged or cut short: {error}") from None
    raise PlanError(
        f"the file unpacks to more than {limit >> 20} MiB, "
        f"the limit for {len(packed)} bytes of gzip"
    )
