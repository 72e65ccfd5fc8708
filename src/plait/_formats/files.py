"""Reads a schedule's file within limits, unpacking gzip."""

from pathlib import Path

from plait.errors import PlanError
from plait.plan.limits import LimitError, raised

MAX_FILE_BYTES = 1 << 29
# Real schedules shrink less than this. A small file is not held to it.
MAX_PACKING_RATIO, ALWAYS_UNPACKED_BYTES = 200, 1 << 26
PIECE_BYTES = 1 << 26
GZIP_MARK = b"\x1f\x8b"


def read_bytes(path: Path) -> bytes:
    limit, pieces, size = raised(MAX_FILE_BYTES), [], path.stat().st_size
    with path.open("rb") as file:
        # In pieces, as a read takes all the memory that it asks for. A pipe has no size.
        while size <= limit and (piece := file.read(PIECE_BYTES)):
            pieces.append(piece)
            size = max(size, sum(map(len, pieces)))
    if size > limit:
        raise LimitError(f"the file is larger than the limit of {limit >> 20} MiB")
    data = b"".join(pieces)
    return _unpacked(data) if data.startswith(GZIP_MARK) else data


def _unpacked(packed: bytes) -> bytes:
    import gzip
    import io
    import zlib

    limit = raised(min(MAX_FILE_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * len(packed))))
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            # Measured before it is kept, so that a bomb costs no memory.
            if file.seek(limit + 1) <= limit:
                file.rewind()
                return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise PlanError(f"the gzip data is damaged or cut short: {error}") from None
    raise LimitError(
        f"the file unpacks to more than {limit >> 20} MiB, "
        f"the limit for {len(packed)} bytes of gzip"
    )
