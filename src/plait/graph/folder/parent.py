"""What the command's own process does: it lists the files, and starts the ranks."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import plait
from plait.errors import ArgumentError
from plait.graph.folder.files import is_image, walk
from plait.graph.folder.manifest import ARRAYS, MANIFEST, write_manifest
from plait.graph.folder.rank import run_rank
from plait.graph.folder.run_spec import Job
from plait.graph.loading import GraphFile
from plait.graph.ops.image.layouts import require_image_extra
from plait.graph.planner import Options


class FolderRun:
    """The outputs gather in a hidden folder, and take their places only when all are there."""

    def __init__(self, job: Job, ignored: int, output: Path | None) -> None:
        self.job, self.ignored, self._output = job, ignored, output
        self._counters = job.counters()

    def finished(self) -> int:
        """How many files are done. Another thread may ask."""
        return int(self._counters.sum())

    def run(self) -> float:
        """Returns the seconds that the files took, without the start of the ranks."""
        seconds = max(plait.spawn(run_rank, self.job.ranks, self.job))
        if self._output is not None and self.job.arrays is not None:
            manifest = self.job.arrays.with_name(MANIFEST)
            write_manifest(self.job, manifest)
            self.job.arrays.rename(self._output / ARRAYS)
            manifest.rename(self._output / MANIFEST)
        return seconds

    def skipped(self) -> Iterator[tuple[str, str]]:
        for batch in self.job.batches():
            for share in batch:
                yield from share["skipped"].items()


@contextmanager
def prepared(
    source: GraphFile, folder: Path, ranks: int, options: Options, output: Path | None
) -> Iterator[FolderRun]:
    if not folder.is_dir():
        raise ArgumentError(f"FOLDER is {str(folder)!r}; allowed: a folder that exists")
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(TemporaryDirectory(prefix="plait-graph-")))
        images, ignored = _list_images(folder, scratch / "names")
        np.zeros(ranks, np.int64).tofile(scratch / "counters")
        arrays = None if output is None else cleanup.enter_context(_staging(output))
        job = Job(source, folder, ranks, options, images, scratch, arrays)
        yield FolderRun(job, ignored, output)


def _list_images(folder: Path, path: Path) -> tuple[int, int]:
    """Returns how many images there are, and how many other files."""
    require_image_extra("PIL")
    images = others = 0
    with path.open("w") as listing:
        for name in walk(folder):
            if is_image(folder / name):
                print(json.dumps(name), file=listing)
                images += 1
            else:
                others += 1
    if not images:
        raise ArgumentError(f"there is no image file in or below {folder}")
    return images, others


@contextmanager
def _staging(output: Path) -> Iterator[Path]:
    """Inside the output folder, which may be a file system of its own."""
    is_new = not output.exists()
    if not is_new and not output.is_dir():
        raise ArgumentError(f"--output is {str(output)!r}; allowed: a folder, not a file")
    if taken := [name for name in (MANIFEST, ARRAYS) if (output / name).exists()]:
        raise ArgumentError(
            f"--output is {str(output)!r}, which already holds {' and '.join(taken)}; "
            "remove them, or name another folder"
        )
    output.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".plait-", dir=output) as stage:
            Path(stage, ARRAYS).mkdir()
            yield Path(stage, ARRAYS)
    finally:
        if is_new:
            with suppress(OSError):  # It stays unless it is empty.
                output.rmdir()
