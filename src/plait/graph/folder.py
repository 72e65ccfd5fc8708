"""Runs a graph over a folder of images: the parent's side."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import plait
from plait.errors import ArgumentError
from plait.files import replacing
from plait.graph.folder_files import SUFFIXES, is_image, walk
from plait.graph.folder_job import Job
from plait.graph.folder_rank import run_rank
from plait.graph.loading import GraphFile
from plait.graph.planning import Options

FORMAT, VERSION = "plait-graph-run", 1
MANIFEST, ARRAYS = "manifest.json", "arrays"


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
            self._write_manifest(manifest)
            self.job.arrays.rename(self._output / ARRAYS)
            manifest.rename(self._output / MANIFEST)
        return seconds

    def skipped(self) -> Iterator[tuple[str, str]]:
        for batch in self.job.batches():
            for share in batch:
                yield from share["skipped"].items()

    def _write_manifest(self, path: Path) -> None:
        """A batch to a line, so that it is never in memory as a whole."""
        job = self.job
        head = {"format": FORMAT, "version": VERSION, "graph": str(job.source)}
        head |= {"folder": str(job.folder.resolve()), "ranks": job.ranks, "images": job.images}
        with replacing(path) as file:
            file.write(json.dumps(head).removesuffix("}").encode() + b', "batches": [')
            for number, batch in enumerate(job.batches()):
                file.write((b",\n" if number else b"\n") + json.dumps(_entry(batch)).encode())
            file.write(b"\n]}\n")


def _entry(batch: list[dict[str, Any]]) -> dict[str, Any]:
    skipped = {name: reason for share in batch for name, reason in share["skipped"].items()}
    seated = {
        (rank, seat): name
        for rank, share in enumerate(batch)
        for seat, name in enumerate(share["files"])
        if name not in skipped
    }
    arrays = []
    for rank, share in enumerate(batch):
        for array in share["arrays"]:
            files = [seated[seat] for seat in map(tuple, array.pop("seats")) if seat in seated]
            # The rows are more if a file was skipped in one branch of the graph, but not in this.
            by_row = array["by_row"] and array["shape"][0] == len(files)
            path = f"{ARRAYS}/{array['path']}"
            arrays.append(array | {"path": path, "rank": rank, "by_row": by_row, "files": files})
    reasons = [{"file": name, "reason": reason} for name, reason in skipped.items()]
    return {"arrays": arrays, "skipped": reasons}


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
    images = others = 0
    with path.open("w") as listing:
        for name in walk(folder):
            if is_image(name):
                print(json.dumps(name), file=listing)
                images += 1
            else:
                others += 1
    if not images:
        raise ArgumentError(f"there is no {' or '.join(SUFFIXES)} file in or below {folder}")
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
