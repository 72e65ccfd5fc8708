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
from plait.graph.folder.run_spec import RunSpec
from plait.graph.graph_plan import CompileOptions
from plait.graph.loading import GraphFile
from plait.graph.ops.image.layouts import require_image_extra


class FolderRun:
    """One run of a graph over a folder, in the command's own process.

    The outputs gather in a hidden folder, and take their places only when all are there.
    """

    def __init__(self, run_spec: RunSpec, ignored: int, output: Path | None) -> None:
        self.run_spec, self.ignored, self._output = run_spec, ignored, output
        self._counters = run_spec.counters()

    def finished(self) -> int:
        """How many files are done. Another thread may ask."""
        return int(self._counters.sum())

    def run(self) -> float:
        """Returns the seconds that the files took, without the start of the ranks."""
        seconds = max(plait.spawn(run_rank, self.run_spec.ranks, self.run_spec))
        if self._output is not None and self.run_spec.arrays is not None:
            manifest = self.run_spec.arrays.with_name(MANIFEST)
            write_manifest(self.run_spec, manifest)
            self.run_spec.arrays.rename(self._output / ARRAYS)
            manifest.rename(self._output / MANIFEST)
        return seconds

    def skipped(self) -> Iterator[tuple[str, str]]:
        for batch in self.run_spec.batches():
            for share in batch:
                yield from share["skipped"].items()


@contextmanager
def prepared(
    source: GraphFile, folder: Path, ranks: int, options: CompileOptions, output: Path | None
) -> Iterator[FolderRun]:
    if not folder.is_dir():
        raise ArgumentError(f"FOLDER is {str(folder)!r}; allowed: a folder that exists")
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(TemporaryDirectory(prefix="plait-graph-")))
        images, ignored = _list_images(folder, scratch / "names")
        np.zeros(ranks, np.int64).tofile(scratch / "counters")
        arrays = None if output is None else cleanup.enter_context(_staging(output))
        run_spec = RunSpec(source, folder, ranks, options, images, scratch, arrays)
        yield FolderRun(run_spec, ignored, output)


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
