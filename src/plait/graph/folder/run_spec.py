"""What the ranks of a run over a folder share with their parent. Long lists stay in files."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plait.graph.graph_plan import CompileOptions
from plait.graph.interface import Array
from plait.graph.loading import GraphFile


class RunSpec(NamedTuple):
    """The description of a run that the parent gives to every rank."""

    source: GraphFile
    folder: Path
    ranks: int
    options: CompileOptions
    images: int
    scratch: Path
    arrays: Path | None  # where the outputs go

    def names(self) -> Iterator[str]:
        with (self.scratch / "names").open() as lines:
            yield from map(json.loads, lines)

    def counters(self) -> Array:
        """How many files each rank has finished."""
        return np.memmap(self.scratch / "counters", np.int64, "r+", shape=self.ranks)

    def journal(self, rank: int) -> Path:
        """A line for each batch: the rank's `files`, those `skipped`, and the `arrays` saved."""
        return self.scratch / f"journal{rank}"

    def batches(self) -> Iterator[list[dict[str, Any]]]:
        """Every rank's line for each batch."""
        with ExitStack() as files:
            journals = [files.enter_context(self.journal(r).open()) for r in range(self.ranks)]
            for lines in zip(*journals, strict=True):
                yield list(map(json.loads, lines))
